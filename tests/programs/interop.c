// An interop object has its device's properties, and its directives wait for their dependences.
#include "check.h"
#include <unistd.h>

int main(void) {
  omp_interop_t object = omp_interop_none;
  int device = 2, code, done = 0;
  CHECK(!omp_get_interop_int(object, omp_ipr_device_num, &code) && code == omp_irc_empty);
#pragma omp interop init(targetsync : object) device(device)
  CHECK(omp_get_interop_int(object, omp_ipr_device_num, &code) == 2 && code == omp_irc_success);
  CHECK(!strcmp(omp_get_interop_str(object, omp_ipr_fr_name, NULL), "offsim"));
  CHECK(omp_get_interop_ptr(object, omp_ipr_targetsync, &code) && code == omp_irc_success);
  CHECK(!omp_get_interop_ptr(object, omp_ipr_device_num, &code) && code == omp_irc_type_int);
  CHECK(!omp_get_interop_int(object, (omp_interop_property_t)3, &code) && code == omp_irc_out_of_range);
  CHECK(!strcmp(omp_get_interop_name(object, omp_ipr_device_num), "device_num"));
  CHECK(!strcmp(omp_get_interop_type_desc(object, omp_ipr_device_num), "int"));
#pragma omp parallel num_threads(2)
#pragma omp single
  {
#pragma omp task depend(out : done) shared(done)
    usleep(20000), done = 1;
#pragma omp interop use(object) depend(in : done)
    CHECK(done);
  }
#pragma omp interop destroy(object)
  CHECK(object == omp_interop_none);
#pragma omp interop init(target : object)
  CHECK(!omp_get_interop_ptr(object, omp_ipr_targetsync, &code) && code == omp_irc_no_value);
}
