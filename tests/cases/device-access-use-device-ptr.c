// expect: device-access vector
// The host's code follows a pointer inside the region in which that holds the device's address.
int main(void) {
  int storage[16] = {3}, *vector = storage, first;
#pragma omp target data map(to : vector[0:16])
#ifndef FIXED
#pragma omp target data use_device_ptr(vector)
#endif
  first = vector[0]; // <- here
  return first != 3;
}
