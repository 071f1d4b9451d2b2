/* A whole program in plain C, on offsim's own header. `-DOFFLOAD_SINK` builds its sink. */
#include <liboffloadmic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef OFFLOAD_SINK
static void twice(OFFLOAD offload) {
    int x;
    VarDesc var = {.type = {{c_data, c_data}}, .ptr = &x};
    __offload_target_enter(offload, 1, &var, NULL);
    x *= 2;
    __offload_target_leave(offload);
}

int main(void) {
    static const OffloadFuncEntry entries[] = {{"twice", (void *)twice}, {.name = (const char *)-1}};
    static const OffloadVarEntry statics[] = {{.name = (const char *)-1}};
    static OffloadFuncNode entry_node = {.entries = entries}, function_node = {.entries = entries + 1};
    static OffloadVarNode static_node = {.entries = statics};
    __offload_register_tables(&entry_node, &function_node, &static_node);
    __offload_target_main();
}
#else
int main(int argc, char **argv) {
    static struct { int64_t size; char name[5], file[1 << 20]; } image = {.name = "sink"};
    FILE *sink = fopen(argv[argc - 1], "rb");
    image.size = (int64_t)fread(image.file, 1, sizeof image.file, sink);
    __offload_register_image(&image);

    int x = 21;
    VarDesc var = {.type = {{c_data, c_data}}, .direction = {{1, 1}}, .size = sizeof x, .count = 1, .ptr = &x};
    OFFLOAD offload = __offload_target_acquire(TARGET_MIC, 0, 0, NULL, __FILE__, __LINE__);
    __offload_offload1(offload, "twice", 0, 1, &var, NULL, 0, NULL, NULL);
    printf("%d\n", x);
}
#endif
