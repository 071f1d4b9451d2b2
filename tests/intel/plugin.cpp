// Drives GCC's own plug-in for libgomp, a real client of the host library, as libgomp would.
#include "libgomp-plugin-intelmic.cpp"

#include <atomic>
#include <fstream>
#include <iterator>
#include <string>

static std::atomic<void *> completed;
extern "C" void GOMP_PLUGIN_target_task_completion(void *task) { completed = task; }

extern "C" void GOMP_PLUGIN_error(const char *message, ...) { puts(message); }

// Its argument is the library that plugin-kernel.cpp builds.
int main(int, char **argv) {
    std::ifstream file(argv[1]);
    std::string elf{std::istreambuf_iterator<char>(file), {}};
    const void *image[] = {elf.data(), elf.data() + elf.size()};
    int count = GOMP_OFFLOAD_get_num_devices();
    for (int device = 0; device < count; device++) {
        addr_pair *table;
        GOMP_OFFLOAD_init_device(device);
        int entries = GOMP_OFFLOAD_load_image(device, GOMP_VERSION_PACK(GOMP_VERSION, 0), image, &table);
        int x = device;
        void *remote = GOMP_OFFLOAD_alloc(device, sizeof x), *kernel = (void *)table[0].start;
        GOMP_OFFLOAD_host2dev(device, remote, &x, sizeof x);
        GOMP_OFFLOAD_run(device, kernel, remote, nullptr);
        GOMP_OFFLOAD_async_run(device, kernel, remote, nullptr, &x);
        while (completed.exchange(nullptr) != &x) {}
        GOMP_OFFLOAD_dev2host(device, &x, remote, sizeof x);
        printf("%d entries, %d\n", entries, x);
    }
    for (int device = 0; device < count; device++) GOMP_OFFLOAD_fini_device(device);
}
