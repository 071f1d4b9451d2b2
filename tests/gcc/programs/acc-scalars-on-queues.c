// A private scalar has the value of the moment at which its region is queued. One that is copied in
// has the value that the queue's earlier work leaves.
#include "check.h"

int main(void) {
  int go = 0, first = 0, second = 0, squares[4];
#pragma acc data copyin(go) copyout(squares)
  {
#pragma acc serial async present(go) copyout(first)
    for (first = 6; !*(volatile int *)&go;) {}
#pragma acc serial async copyin(first) copyout(second)
    second = first + 1;
    for (int i = 0; i < 4; i++) {
#pragma acc parallel num_gangs(1) async
      squares[i] = i * i;
    }
    go = 1;
#pragma acc update device(go)
#pragma acc wait
  }
  CHECK(second == 7 && squares[1] == 1 && squares[2] == 4 && squares[3] == 9);
}
