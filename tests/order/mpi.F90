! build: --check -fopenacc
#ifdef FIXED
#define FIX(x) x
#else
#define FIX(x)
#endif
program main
  use mpi
  implicit none
  character(40) :: name
  real(8) :: u(8), got(8)
  integer :: request, status
  call get_command_argument(1, name)
  call MPI_Init(status)
  u = 0
  !$acc data copyin(u)
  select case (name)
! case reduction_of_old_values: stale-host u
  case ("reduction_of_old_values")
    !$acc kernels
    u = 1
    !$acc end kernels
    FIX(!$acc update self(u))
    call MPI_Allreduce(u, got, 8, MPI_REAL8, MPI_SUM, MPI_COMM_WORLD, status) ! <- here
! case update_before_the_wait: missing-wait u
  case ("update_before_the_wait")
    got = 2
    call MPI_Irecv(u, 8, MPI_REAL8, 0, 0, MPI_COMM_WORLD, request, status)
    call MPI_Send(got, 8, MPI_REAL8, 0, 0, MPI_COMM_WORLD, status)
#ifdef FIXED
    call MPI_Wait(request, MPI_STATUS_IGNORE, status)
#endif
    !$acc update device(u) ! <- here
    call MPI_Wait(request, MPI_STATUS_IGNORE, status)
  end select
  !$acc end data
  call MPI_Finalize(status)
end program
