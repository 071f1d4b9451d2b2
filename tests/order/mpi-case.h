#include "case.h"
#include <mpi.h>

// Each program is its own only peer.
enum { N = 8 };
#define WORLD MPI_COMM_WORLD
#define MPI_CASE(id)                                           \
  static void with_mpi_##id(void);                             \
  CASE(id) { MPI_Init(0, 0), with_mpi_##id(), MPI_Finalize(); } \
  static void with_mpi_##id(void)
