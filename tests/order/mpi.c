// build: --check
#include "mpi-case.h"

static void fill_on_device(double *u, int first, int count) {
#pragma omp target map(alloc : u[first:count])
  for (int i = first; i < first + count; i++) u[i] = i + 1;
}

// case send_of_old_values: stale-host u
MPI_CASE(send_of_old_values) {
  double u[N] = {0}, got[N];
#pragma omp target data map(to : u)
  {
    fill_on_device(u, 0, N);
    FIX(PRAGMA(omp target update from(u)))
    MPI_Sendrecv(u, N, MPI_DOUBLE, 0, 0, got, N, MPI_DOUBLE, 0, 0, WORLD, MPI_STATUS_IGNORE); // <- here
  }
  EXPECT(got[N - 1] == N);
}

// case column_to_the_byte: stale-host u
// message: `u[5]`
MPI_CASE(column_to_the_byte) {
  double u[N] = {0}, got[2];
  MPI_Datatype column;
  MPI_Type_vector(2, 1, 4, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);
#pragma omp target data map(to : u)
  {
    fill_on_device(u, 2, 3 BUG(+1));
    MPI_Sendrecv(u + 1, 1, column, 0, 0, got, 2, MPI_DOUBLE, 0, 0, WORLD, MPI_STATUS_IGNORE); // <- here
  }
  MPI_Type_free(&column);
}

// case reduction_in_place: stale-host u
MPI_CASE(reduction_in_place) {
  double u[N] = {0};
#pragma omp target data map(to : u)
  {
    fill_on_device(u, 0, N);
    FIX(PRAGMA(omp target update from(u)))
    MPI_Allreduce(MPI_IN_PLACE, u, N, MPI_DOUBLE, MPI_SUM, WORLD); // <- here
  }
}

// case persistent_send: stale-host u
MPI_CASE(persistent_send) {
  double u[N] = {0}, got[N];
  MPI_Request requests[2];
  MPI_Recv_init(got, N, MPI_DOUBLE, 0, 0, WORLD, &requests[0]);
  MPI_Send_init(u, N, MPI_DOUBLE, 0, 0, WORLD, &requests[1]);
#pragma omp target data map(to : u)
  for (int round = 0; round < 2; round++) {
    MPI_Startall(2, requests); // <- here
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    if (round == 0) fill_on_device(u, 0, N);
    FIX(PRAGMA(omp target update from(u)))
  }
  for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);
}

// case put_of_old_values: stale-host u
MPI_CASE(put_of_old_values) {
  double u[N] = {0}, *exposed;
  MPI_Win window;
  MPI_Win_allocate(sizeof u, sizeof *u, MPI_INFO_NULL, WORLD, &exposed, &window);
#pragma omp target data map(to : u)
  {
    fill_on_device(u, 0, N);
    FIX(PRAGMA(omp target update from(u)))
    MPI_Win_fence(0, window);
    MPI_Put(u, N, MPI_DOUBLE, 0, 0, N, MPI_DOUBLE, window); // <- here
    MPI_Win_fence(0, window);
#pragma omp target update from(u)
  }
  MPI_Win_free(&window);
}

// case kernel_misses_what_was_received: stale-device halo
MPI_CASE(kernel_misses_what_was_received) {
  static double halo[1 << 14];
  double sent = 3, seen;
#pragma omp target data map(to : halo)
  {
    fill_on_device(halo, 0, 1);
    MPI_Gather(&sent, 1, MPI_DOUBLE, &halo[9000], 1, MPI_DOUBLE, 0, WORLD);
    FIX(PRAGMA(omp target update to(halo[9000:1])))
#pragma omp target map(from : seen)
    seen = halo[9000]; // <- here
  }
  EXPECT(seen == 3);
}

// case update_before_the_wait: missing-wait halo
// message: nothing waits for an earlier operation of MPI's that receives it
// help: `MPI_Wait`
// note: the earlier call of MPI
MPI_CASE(update_before_the_wait) {
  double halo[N] = {0}, sent[N] = {1};
  MPI_Request request;
#pragma omp target data map(to : halo)
  {
    MPI_Irecv(halo, N, MPI_DOUBLE, 0, 0, WORLD, &request);
    MPI_Send(sent, N, MPI_DOUBLE, 0, 0, WORLD);
    FIX(for (int is_done = 0; !is_done;) MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);)
#pragma omp target update to(halo) // <- here
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
}

// case send_before_the_update_is_over: missing-wait u
// help: add `#pragma omp taskwait` before this line
MPI_CASE(send_before_the_update_is_over) {
  double u[N] = {0};
#pragma omp target data map(to : u)
  {
    fill_on_device(u, 0, N);
#pragma omp target update from(u) nowait
    FIX(PRAGMA(omp taskwait))
    MPI_Bcast(u, N, MPI_DOUBLE, 0, WORLD); // <- here
#pragma omp taskwait
  }
}

// case short_message: stale-host u
// message: `u[2]`
MPI_CASE(short_message) {
  double u[N] = {0}, sent[2] = {0, 5}, sum = 0;
  MPI_Request request;
#pragma omp target data map(to : u)
  {
    fill_on_device(u, 0, N);
    MPI_Sendrecv(sent, 1, MPI_DOUBLE, 0, 0, u, N, MPI_DOUBLE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Irecv(u + 1, N - 1, MPI_DOUBLE, 0, 0, WORLD, &request);
    MPI_Send(sent + 1, 1, MPI_DOUBLE, 0, 0, WORLD);
    MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    volatile double seen = u[0] + u[1] BUG(+u[2]); // <- here
#pragma omp target update to(u[0:2])
#pragma omp target map(sum)
    for (int i = 0; i < N; i++) sum += u[i];
  }
  EXPECT(sum == 38);
}

// case unpacking_of_old_bytes: stale-host u
MPI_CASE(unpacking_of_old_bytes) {
  double u[N] = {0}, got[N];
  int position = 0;
#pragma omp target data map(to : u)
  {
    fill_on_device(u, 0, N);
    FIX(PRAGMA(omp target update from(u)))
    MPI_Unpack(u, sizeof u, &position, got, N, MPI_DOUBLE, WORLD); // <- here
  }
}

// case packing_of_unwritten_values: uninitialized u
// note: its copy is used here
MPI_CASE(packing_of_unwritten_values) {
  double u[N] = {0}, packed[N];
#pragma omp target teams distribute parallel for map(BUG(alloc) FIX(to) : u) map(from : packed)
  for (int i = 0; i < N; i++) packed[i] = u[i]; // <- here
  MPI_Bcast(packed, N, MPI_DOUBLE, 0, WORLD);
}

// case lock_within_the_allocator: clean
MPI_CASE(lock_within_the_allocator) {
  double u[N];
#pragma omp target map(from : u) nowait
  u[0] = 1;
#pragma omp taskwait
  // MPI's transport takes its locks whenever the heap grows.
  for (int i = 0; i < 1000; i++) *(char *volatile *)u = malloc(100000);
}

// case buffers_that_are_not_used: clean
MPI_CASE(buffers_that_are_not_used) {
  double u[N] = {0}, got[N], seen;
  int counts[] = {2}, places[] = {0}, index;
  MPI_Request requests[2];
#pragma omp target data map(to : u)
  {
    fill_on_device(u, 2, N - 2);
    MPI_Send(u, N, MPI_DOUBLE, MPI_PROC_NULL, 0, WORLD);
    MPI_Recv(u, N, MPI_DOUBLE, MPI_PROC_NULL, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, u, 2, MPI_DOUBLE, WORLD);
    MPI_Ialltoallv(u, counts, places, MPI_DOUBLE, got, counts, places, MPI_DOUBLE, WORLD, &requests[0]);
    MPI_Ibcast(u, 0, MPI_DOUBLE, 0, WORLD, &requests[1]);
    // The kernel has the device's copy, and MPI has the host's.
#pragma omp target map(from : seen)
    seen = u[N - 1];
    for (int i = 0; i < 2; i++) MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
#pragma omp target update from(u)
  }
  EXPECT(seen == N);
}

// case call_that_is_not_seen: clean
// remark: does not see MPI read and write the buffers of some of the program's calls
MPI_CASE(call_that_is_not_seen) {
  double u[N] = {0};
  fill_on_device(u, 0, N);
  if (getenv("NO_SUCH_VARIABLE")) MPI_File_write(MPI_FILE_NULL, u, N, MPI_DOUBLE, MPI_STATUS_IGNORE);
}
