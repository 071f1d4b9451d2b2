// build: --check
#include "mpi-case.h"

static double *on_device(double *u) {
  double *found;
#pragma omp target data use_device_ptr(u)
  found = u;
  return found;
}

static void pass(double *from, double *to, int count) {
  MPI_Request request;
  MPI_Irecv(to, count, MPI_DOUBLE, 0, 0, WORLD, &request);
  MPI_Send(from, count, MPI_DOUBLE, 0, 0, WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// case send_to_an_mpi_that_cannot_reach_it: device-access u
// fixed options: --gpu-aware-mpi
// message: MPI read `u[0]`
// help: `--gpu-aware-mpi`
// plain: seen
MPI_CASE(send_to_an_mpi_that_cannot_reach_it) {
  static double u[1 << 16] = {7}, got[1 << 16];
#pragma omp target data map(to : u)
  MPI_Sendrecv(on_device(u), 1 << 16, MPI_DOUBLE, 0, 0, got, 1 << 16, MPI_DOUBLE, 0, 0, WORLD, MPI_STATUS_IGNORE); // <- here
  EXPECT(got[0] == 7);
}

// case the_host_still_cannot: device-access u
// options: --gpu-aware-mpi
// plain: seen
MPI_CASE(the_host_still_cannot) {
  double u[N] = {7}, got[N];
#pragma omp target data map(to : u)
  {
    pass(on_device(u), got, N);
    BUG(*(volatile double *)on_device(u) = 1;) // <- here
  }
}

// case send_of_old_values: stale-device u
// options: --gpu-aware-mpi
// help: before the call
MPI_CASE(send_of_old_values) {
  double u[N] = {0}, sum[N];
#pragma omp target data map(to : u)
  {
    u[2] = 5;
    FIX(PRAGMA(omp target update to(u)))
    MPI_Allreduce(on_device(u), sum, N, MPI_DOUBLE, MPI_SUM, WORLD); // <- here
  }
  EXPECT(sum[2] == 5);
}

// case host_misses_what_was_received: stale-host halo
// options: --gpu-aware-mpi
// note: changed by this call
MPI_CASE(host_misses_what_was_received) {
  double halo[N] = {0}, sent[N] = {3};
#pragma omp target data map(to : halo)
  {
    pass(sent, on_device(halo), N);
    FIX(PRAGMA(omp target update from(halo)))
    volatile double seen = halo[0]; // <- here
    EXPECT(seen == 3);
  }
}

// case only_a_part_is_received: uninitialized halo
// options: --gpu-aware-mpi
MPI_CASE(only_a_part_is_received) {
  double halo[N], sent[N] = {3, 4}, sum = 0;
#pragma omp target data map(alloc : halo)
  {
    pass(sent, on_device(halo), N BUG(-1));
#pragma omp target map(sum)
    for (int i = 0; i < N; i++) sum += halo[i]; // <- here
  }
  EXPECT(sum == 7);
}

// case send_of_nothing: uninitialized u
// options: --gpu-aware-mpi
MPI_CASE(send_of_nothing) {
  double u[N] = {0};
#pragma omp target data map(BUG(alloc) FIX(to) : u)
  MPI_Bcast(on_device(u), N, MPI_DOUBLE, 0, WORLD); // <- here
}

// case send_past_the_section: out-of-bounds u
// options: --gpu-aware-mpi
// plain: seen
MPI_CASE(send_past_the_section) {
  double u[N] = {0}, got[N];
#pragma omp target data map(to : u[0:N BUG(-1)])
  MPI_Allreduce(on_device(u), got, N, MPI_DOUBLE, MPI_SUM, WORLD); // <- here
}

// case send_after_the_region: use-after-unmap u
// options: --gpu-aware-mpi
// plain: seen
MPI_CASE(send_after_the_region) {
  double u[N] = {0}, got[N];
#pragma omp target enter data map(to : u)
  double *saved = on_device(u);
  BUG(PRAGMA(omp target exit data map(delete : u)))
  MPI_Allreduce(saved, got, N, MPI_DOUBLE, MPI_SUM, WORLD); // <- here
  FIX(PRAGMA(omp target exit data map(delete : u)))
}

// case send_before_the_kernel_is_over: missing-wait u
// options: --gpu-aware-mpi
// help: add `#pragma omp taskwait` before this line
MPI_CASE(send_before_the_kernel_is_over) {
  double u[N] = {0}, got[N];
#pragma omp target data map(to : u)
  {
    double *there = on_device(u);
#pragma omp target nowait
    u[1] = 2;
    FIX(PRAGMA(omp taskwait))
    MPI_Allreduce(there, got, N, MPI_DOUBLE, MPI_SUM, WORLD); // <- here
#pragma omp taskwait
  }
  EXPECT(got[1] == 2);
}

// case kernel_before_the_receive_is_over: missing-wait halo
// options: --gpu-aware-mpi
// help: `MPI_Wait`
MPI_CASE(kernel_before_the_receive_is_over) {
  double halo[N] = {0}, sent[N] = {3}, seen;
  MPI_Request request;
#pragma omp target data map(to : halo)
  {
    MPI_Irecv(on_device(halo), N, MPI_DOUBLE, 0, 0, WORLD, &request);
    MPI_Send(sent, N, MPI_DOUBLE, 0, 0, WORLD);
    FIX(MPI_Wait(&request, MPI_STATUS_IGNORE);)
#pragma omp target map(from : seen)
    seen = 2 * halo[0]; // <- here
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  EXPECT(seen == 6);
}

// case a_column_and_a_window: clean
// options: --gpu-aware-mpi
MPI_CASE(a_column_and_a_window) {
  double u[N] = {1, 2, 3, 4, 5, 6, 7, 8}, exposed[N] = {0};
  MPI_Datatype column;
  MPI_Win window;
  MPI_Type_vector(2, 1, 4, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);
#pragma omp target data map(to : u) map(tofrom : exposed)
  if (MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN),
      MPI_Win_create(on_device(exposed), sizeof exposed, sizeof *u, MPI_INFO_NULL, WORLD, &window) == MPI_SUCCESS) {
    MPI_Win_fence(0, window);
    MPI_Put(on_device(u) + 1, 1, column, 0, 0, 2, MPI_DOUBLE, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
  } else {
    // Open MPI makes no window for a process that no launcher has started.
    MPI_Sendrecv(on_device(u) + 1, 1, column, 0, 0, on_device(exposed), 2, MPI_DOUBLE, 0, 0, WORLD, MPI_STATUS_IGNORE);
  }
  EXPECT(exposed[0] == 2 && exposed[1] == 6);
}
