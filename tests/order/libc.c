// build: --check
#include "case.h"
#include <unistd.h>

enum { N = 64 };

// Leaves the host with an old value of the last byte, and with a new one in the correct programs.
#define CHANGE(text)                               \
  char text[N];                                    \
  memset(text, 'a', N - 1), text[N - 1] = 0;       \
  PRAGMA(omp target BUG(map(to : text)))           \
  text[N - 2] = 'b'

static volatile size_t result;

// case written_to_a_stream: stale-host text
CASE(written_to_a_stream) {
  CHANGE(text);
  fwrite(text, 2, N / 2, tmpfile()); // <- here
}

// case written_to_a_file: stale-host text
CASE(written_to_a_file) {
  CHANGE(text);
  int file = fileno(tmpfile());
  result = write(file, text, N - 2);
  result = write(file, text, N - 1); // <- here
}

// case measured: stale-host text
CASE(measured) {
  CHANGE(text);
  result = strnlen(text, N - 2);
  result = strlen(text); // <- here
}

// case compared: stale-host text
CASE(compared) {
  char other[N];
  CHANGE(text);
  memset(other, 'c', N);
  result = memcmp(text, other, N);
  memset(other, 'a', N);
  result = memcmp(text, other, N); // <- here
}

static int by_value(const void *one, const void *other) { return *(char *)one - *(char *)other; }

// case sorted: stale-host text
CASE(sorted) {
  CHANGE(text);
  qsort(text, N, 1, by_value); // <- here
}
