// Heat in a rod that the ranks share. Each keeps its part on its device, and swaps its end cells with
// its neighbours. Given "forgetful", the odd ranks do not send what they receive to their devices.
// Given "wild", rank 2's first kernel follows a host pointer.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 64, STEPS = 6 };

static double initial(int cell) { return cell * cell % 17; }

static double serial(int cells, int wanted, int steps) {
  if (wanted < 0 || wanted >= cells) return 0;
  if (steps == 0) return initial(wanted);
  return (serial(cells, wanted - 1, steps - 1) + serial(cells, wanted + 1, steps - 1)) / 2;
}

int main(int argc, char **argv) {
  int rank, size, wrong = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int left = rank > 0 ? rank - 1 : MPI_PROC_NULL, right = rank + 1 < size ? rank + 1 : MPI_PROC_NULL;
  int forgets = argc > 1 && !strcmp(argv[1], "forgetful") && rank % 2;
  double *u = calloc(N + 2, sizeof *u), *next = calloc(N + 2, sizeof *next);
  for (int i = 1; i <= N; i++) u[i] = initial(rank * N + i - 1);
  if (argc > 1 && !strcmp(argv[1], "wild") && rank == 2) {
#pragma omp target
    u[1] = 0; // @wild
  }

#pragma omp target data map(tofrom : u[0:N + 2]) map(alloc : next[0:N + 2])
  for (int step = 0; step < STEPS; step++) {
    double ends[2], halo[2] = {0, 0};
#pragma omp target update from(u[1:1])
#pragma omp target update from(u[N:1])
    ends[0] = u[1], ends[1] = u[N];
    MPI_Sendrecv(&ends[0], 1, MPI_DOUBLE, left, 0, &halo[1], 1, MPI_DOUBLE, right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(&ends[1], 1, MPI_DOUBLE, right, 1, &halo[0], 1, MPI_DOUBLE, left, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    u[0] = halo[0], u[N + 1] = halo[1];
#pragma omp target update to(u[0:1]) if (!forgets)
#pragma omp target update to(u[N + 1:1]) if (!forgets)
#pragma omp target
    {
      for (int i = 1; i <= N; i++) next[i] = (u[i - 1] + u[i + 1]) / 2; // @read
      for (int i = 1; i <= N; i++) u[i] = next[i];
    }
  }

  for (int i = 1; i <= N; i++) wrong += u[i] != serial(size * N, rank * N + i - 1, STEPS);
  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) puts(wrong ? "wrong" : "right");
  MPI_Finalize();
}
