// expect: host-access calls
// needs: instrumented build
// help: `declare create`
// A function that was never meant for the device writes to a global that only the host has.
int calls[2];
#ifdef FIXED
#pragma acc declare create(calls)
#pragma acc routine seq
#endif
__attribute__((noinline)) void count(void) {
  calls[1] = 7; // <- here
}
int main(void) {
#pragma acc serial
  count();
#ifdef FIXED
#pragma acc update self(calls[0:2])
#endif
  return calls[1] != 7;
}
