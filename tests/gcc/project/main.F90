! Prints the library's sum, which is 10 on a device only if the library updates the host.
program main
#ifdef WITH_MPI
  use mpi
#endif
  use field
  implicit none
#ifdef WITH_MPI
  integer :: status
  call mpi_init(status)
#endif
  print '(i0)', nint(filled_sum(4))
#ifdef WITH_MPI
  call mpi_finalize(status)
#endif
end program
