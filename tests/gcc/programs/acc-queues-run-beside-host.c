// A queue's kernel waits for the host, so this ends only if the queue is really asynchronous.
#include "check.h"
#include <openacc.h>

int main(void) {
  int go = 0, a[4] = {1}, copied = 0;
#pragma acc enter data copyin(go)
#pragma acc serial async(1) present(go) copy(a)
  {
    while (!*(volatile int *)&go) {}
    a[0] *= 5;
  }
  // This queue has nothing to do until the first is done.
#pragma acc serial async(2) wait(1) copyin(a) copyout(copied)
  copied = a[0];
  CHECK(!acc_async_test(1) && !acc_async_test(2) && a[0] == 1 && !acc_is_present(a, sizeof a));
  go = 1;
#pragma acc update device(go)
#pragma acc wait(2)
  CHECK(acc_async_test_all() && a[0] == 5 && copied == 5);
#pragma acc exit data delete(go)
}
