// stdout: exit handler
// The program ends with its last thread, although offsim has threads of its own.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static void say(void) { puts("exit handler"); }

int main(void) {
  atexit(say);
#pragma omp target
  ;
  pthread_exit(NULL);
}
