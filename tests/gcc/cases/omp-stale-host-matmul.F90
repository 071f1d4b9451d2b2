! expect: stale-host a
! needs: instrumented build
! A matrix is assembled on the device, and multiplied on the host.
program main
  implicit none
  real(8), allocatable :: a(:,:), x(:), y(:)
  integer :: i, j
  allocate(a(8,8), x(8), y(8))
  a = 0
  x = 1
  !$omp target data map(to: a)
  !$omp target teams distribute parallel do collapse(2)
  do j = 1, 8
    do i = 1, 8
      a(i,j) = i
    end do
  end do
#ifdef FIXED
  !$omp target update from(a)
#endif
  y = matmul(a, x) ! <- here
  !$omp end target data
  if (y(3) /= 24) stop 1
end program
