// Uses a device, and then does what the argument says.
#include "check.h"
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static int increment(int value) {
#pragma omp target map(value)
  value++;
  return value;
}

int main(int argc, char **argv) {
  const char *what = argv[1];
  CHECK(increment(1) == 2);
  if (!strcmp(what, "exec")) {
    execl(argv[0], argv[0], "idle", NULL);
  } else if (!strcmp(what, "fork-exec")) {
    int status;
    if (fork() == 0) execl(argv[0], argv[0], "nothing", NULL);
    CHECK(wait(&status) > 0 && status == 0 && system("exit 3") == 3 << 8);
  } else if (!strcmp(what, "signals")) {
    // What a child inherits.
    fflush(stdout), system("grep -E 'Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd");
  } else if (!strcmp(what, "idle")) {
    puts("idle"), fflush(stdout), getchar();
  } else if (!strcmp(what, "idle-after-much")) {
    char *much = calloc(64 << 20, 1);
#pragma omp target map(to : much[0:64 << 20])
    memset(much, 1, 64 << 20);
    puts("idle"), fflush(stdout), getchar();
  } else if (!strcmp(what, "busy")) {
#pragma omp target // endless
    for (puts("busy");;) pause();
  }
  CHECK(increment(2) == 3);
}
