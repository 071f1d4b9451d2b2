// A library image in the form that GCC gives one: a table of its functions and its variables.
extern "C" void target_register_lib(const void *table);

static int step = 5;
static void kernel(int *x) { *x += step; }

static void *functions[] = {(void *)kernel}, *variables[] = {&step, (void *)sizeof step};
static void *table[] = {functions, functions + 1, variables, variables + 2};

__attribute__((constructor)) static void announce(void) { target_register_lib(table); }
