// A shared library whose device global has a constructor and a destructor. -DSTART=n varies it.
#include <stdio.h>

#pragma omp begin declare target
namespace {
struct Counter {
  int value;
  Counter() : value(START) {}
  ~Counter() { value > START && printf("%d ends at %d\n", START, value) && fflush(NULL); }
} counter;
}
#pragma omp end declare target

extern "C" int next() {
  int value;
#pragma omp target map(from : value)
  value = ++counter.value;
  return value;
}
