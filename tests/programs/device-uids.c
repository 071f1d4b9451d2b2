// Each device and the host have an identifier of their own, which leads back to their number.
#include "check.h"
#include <dlfcn.h>

int main(void) {
  // Headers before release 22 do not declare these routines.
  const char *(*uid_of)(int) = dlsym(NULL, "omp_get_uid_from_device");
  int (*device_of)(const char *) = dlsym(NULL, "omp_get_device_from_uid");
  CHECK(uid_of && device_of);
  int host = omp_get_initial_device();
  for (int device = 0; device <= host; device++) CHECK(device_of(uid_of(device)) == device);
  CHECK(!strcmp(uid_of(-1), uid_of(host)));
  CHECK(!uid_of(host + 1) && !uid_of(-2) && device_of("nothing") == -2 && device_of(NULL) == -2);
#pragma omp target
  ;
}
