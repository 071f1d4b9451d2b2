// Heat spreads through a plate. Each MPI rank has a band of its rows, and keeps that on its device.
#include <mpi.h>

#include <cstdio>
#include <vector>

constexpr int WIDTH = 16, ROWS = 6, STEPS = 20;
// A band has a halo row above it and another below, which are copies of its neighbours' rows.
constexpr int SIZE = (ROWS + 2) * WIDTH;

// Gives the neighbours the band's first and last rows, and gets theirs.
static void exchange(double *u, double *edges, double *halos, int above, int below) {
#pragma omp target teams distribute parallel for nowait depend(inout: u[0])
  for (int x = 0; x < WIDTH; x++) {
    edges[x] = u[WIDTH + x];
    edges[WIDTH + x] = u[ROWS * WIDTH + x];
  }
#pragma omp taskwait
#pragma omp target update from(edges[0:2 * WIDTH])
  MPI_Request requests[4];
  for (int side = 0; side < 2; side++) {
    int peer = side == 0 ? above : below;
    MPI_Irecv(&halos[side * WIDTH], WIDTH, MPI_DOUBLE, peer, side, MPI_COMM_WORLD, &requests[side]);
    MPI_Isend(&edges[side * WIDTH], WIDTH, MPI_DOUBLE, peer, 1 - side, MPI_COMM_WORLD, &requests[2 + side]);
  }
  MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
#pragma omp target update to(halos[0:2 * WIDTH])
#pragma omp target teams distribute parallel for nowait depend(inout: u[0])
  for (int x = 0; x < WIDTH; x++) {
    u[x] = halos[x];
    u[(ROWS + 1) * WIDTH + x] = halos[WIDTH + x];
  }
}

// Moves each cell towards the mean of its four neighbours.
static void relax(double *u, double *next) {
  double mean;
#pragma omp target teams distribute parallel for collapse(2) private(mean) nowait depend(inout: u[0])
  for (int y = 1; y <= ROWS; y++) {
    for (int x = 1; x < WIDTH - 1; x++) {
      int at = y * WIDTH + x;
      mean = (u[at - 1] + u[at + 1] + u[at - WIDTH] + u[at + WIDTH]) / 4;
      next[at] = (u[at] + mean) / 2;
    }
  }
#pragma omp target teams distribute parallel for collapse(2) nowait depend(inout: u[0])
  for (int y = 1; y <= ROWS; y++) {
    for (int x = 1; x < WIDTH - 1; x++) u[y * WIDTH + x] = next[y * WIDTH + x];
  }
}

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  std::vector<double> band(SIZE), scratch(SIZE), sent(2 * WIDTH), received(2 * WIDTH);
  double *u = band.data(), *next = scratch.data(), *edges = sent.data(), *halos = received.data();
  if (rank == 0) u[2 * WIDTH + WIDTH / 2] = 1000;

  double own = 0, total;
#pragma omp target data map(to: u[0:SIZE]) map(alloc: next[0:SIZE], edges[0:2 * WIDTH], halos[0:2 * WIDTH])
  {
    for (int step = 0; step < STEPS; step++) {
      exchange(u, edges, halos, (rank + ranks - 1) % ranks, (rank + 1) % ranks);
      relax(u, next);
    }
#pragma omp taskwait
#pragma omp target teams distribute parallel for reduction(+: own)
    for (int at = WIDTH; at < SIZE - WIDTH; at++) own += u[at];
  }
  MPI_Reduce(&own, &total, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) std::printf("heat: %.3f\n", total);
  MPI_Finalize();
}
