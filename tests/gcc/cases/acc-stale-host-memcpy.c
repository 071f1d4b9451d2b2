// expect: stale-host field
// needs: instrumented build
// A checkpoint is copied from the host's old values.
#include <string.h>

static double field[64], checkpoint[64];

int main(void) {
#pragma acc data copyin(field)
  {
#pragma acc parallel loop
    for (int i = 0; i < 64; i++) field[i] = i + 1;
#ifdef FIXED
#pragma acc update self(field)
#endif
    memcpy(checkpoint, field, sizeof field); // <- here
  }
  return checkpoint[63] != 64;
}
