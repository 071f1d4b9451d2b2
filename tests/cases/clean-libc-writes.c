// expect: clean
// The C library fills device memory, and refills a stale host copy with the very bytes that it had.
#include <stdio.h>
#include <unistd.h>
int main(void) {
  char text[32];
  int zeros[64] = {0}, data[64] = {0}, ends[2], sum = 0;
#pragma omp target map(alloc : text) map(to : data) map(tofrom : sum)
  {
    snprintf(text, sizeof text, "%d", 42);
    sum = text[0] + text[1] + text[2];
    for (int i = 0; i < 64; i++) data[i] = i + 1;
  }
  if (pipe(ends) || write(ends[1], zeros, sizeof zeros) < 0 || read(ends[0], data, sizeof data) < 0) return 2;
  for (int i = 0; i < 64; i++) sum += data[i];
  return sum != '4' + '2';
}
