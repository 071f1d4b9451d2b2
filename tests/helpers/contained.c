// One situation for each name that may be given as an argument. They happen in this file's order.
#include "check.h"
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static char **arguments;
static int is_asked(const char *name) {
  for (char **argument = arguments; *argument; argument++)
    if (!strcmp(*argument, name)) return 1;
  return 0;
}

// As the profile of many containers does. The device inherits the filter.
static void deny_process_vm(void) {
  struct sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_process_vm_readv, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_process_vm_writev, 1, 0),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
  };
  struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
  CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L));
  CHECK(!prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &filter));
}

static struct sigaction earlier;
static void pass_on(int signal, siginfo_t *info, void *context) { earlier.sa_sigaction(signal, info, context); }
static void step_back(int signal, siginfo_t *info, void *context) { sigaction(signal, &earlier, NULL); }

static int descend(volatile int depth) {
  volatile char frame[1024] = {0};
  return frame[0] = descend(depth + 1) + frame[1];
}

int global[4] = {1, 2, 3, 4};
#pragma omp declare target to(global)

int main(int argc, char **argv) {
  arguments = argv;
  if (is_asked("denied")) deny_process_vm();

  int *data = calloc(4, sizeof *data), *volatile null = NULL;
  global[0] = 10;
#pragma omp target update to(global)
#pragma omp target map(data[0:4])
  data[0] = global[1] += global[0];
#pragma omp target update from(global)
  CHECK(global[1] == 12 && data[0] == 12);

  if (is_asked("stale-host")) {
#pragma omp target map(to : data[0:4])
    data[1] = 1;
    printf("%d\n", data[1]);
  }
  if (is_asked("uninitialized")) {
#pragma omp target map(from : data[0:4])
    data[0] = data[1] + 1;
  }
  if (is_asked("device-pointer")) {
    uintptr_t address;
#pragma omp target map(from : address)
    address = (uintptr_t)calloc(1, 4);
    printf("%d\n", *(int *)address);
  }
  if (is_asked("null")) {
#pragma omp target firstprivate(null)
    *null = 1;
  }
  if (is_asked("worker-overflow")) {
#pragma omp target parallel num_threads(2)
    if (omp_get_thread_num() == 1) descend(0);
  }
  if (is_asked("pass-on") || is_asked("step-back")) {
    struct sigaction action = {.sa_sigaction = is_asked("pass-on") ? pass_on : step_back, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, &earlier);
#pragma omp target map(data[0:4])
    data[0]++;
    *null = 1;
  }
  if (is_asked("fork")) {
    int status;
    if (fork() == 0) {
#pragma omp target device(1) map(data[0:4])
      data[0]++;
      CHECK(data[0] == 13);
      exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
#pragma omp target map(data[0:4])
    data[0] += 2;
    CHECK(data[0] == 14);
  }
  free(data);
  puts("done");
}
