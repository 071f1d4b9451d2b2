// A few constructs of each kind, for those who watch. With -DTOOL it has an OMPT tool.
#include "check.h"

void __tgt_set_info_flag(unsigned), ompx_dump_mapping_tables(void);
int __tgt_print_device_info(long);

int global = 1;
#pragma omp declare target to(global)

#ifdef TOOL
#include <dlfcn.h>
#include <omp-tools.h>

static void on_initialize(int device) { printf("initialize %d\n", device); }
static void on_finalize(int device) { printf("finalize %d\n", device); }

static void on_target(ompt_target_t kind, ompt_scope_endpoint_t end, int device, ompt_data_t *task,
                      ompt_id_t id, const void *caller) {
  Dl_info theirs, ours;
  CHECK(id && dladdr(caller, &theirs) && dladdr(on_target, &ours) && theirs.dli_fbase == ours.dli_fbase);
  if (end == ompt_scope_begin) printf("target %d\n", kind);
}

static void on_data(ompt_id_t target, ompt_id_t id, ompt_target_data_op_t kind, void *from, int source,
                    void *to, int destination, size_t bytes) {
  printf("data %d: %zu from %d to %d\n", kind, bytes, source, destination);
}

static int start(ompt_function_lookup_t lookup, int host, ompt_data_t *data) {
  ompt_set_callback_t set = (ompt_set_callback_t)lookup("ompt_set_callback");
  set(ompt_callback_device_initialize, (ompt_callback_t)on_initialize);
  set(ompt_callback_device_finalize, (ompt_callback_t)on_finalize);
  set(ompt_callback_target, (ompt_callback_t)on_target);
  set(ompt_callback_target_data_op, (ompt_callback_t)on_data);
  return 1;
}

static void stop(ompt_data_t *data) { puts("stop"); }

static int join(ompt_function_lookup_t lookup, int host, ompt_data_t *data) {
  return printf("component %d\n", lookup("ompt_callback_target") == (ompt_interface_fn_t)on_target);
}

__attribute__((constructor)) static void connect_component(void) {
  void ompt_libomptarget_connect(ompt_start_tool_result_t *);
  static ompt_start_tool_result_t component = {join};
  ompt_libomptarget_connect(&component);
}

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
  static ompt_start_tool_result_t tool = {start, stop};
  return &tool;
}
#endif

int main(int argc, char **argv) {
  int a[4] = {0}, *stray = &argc;
  omp_set_default_device(1);
#pragma omp target data map(tofrom : a)
  {
#pragma omp target teams num_teams(2) map(to : a[1:2])
    a[1] = global + !stray;
    if (argc > 1) CHECK(__tgt_print_device_info(1)), ompx_dump_mapping_tables();
  }
  __tgt_set_info_flag(0);
#pragma omp target update from(global)
}
