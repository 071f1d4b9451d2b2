! The stencil of check-bench.cpp, in Fortran. It prints the seconds of one sweep.
program stencil
  use omp_lib
  implicit none
  integer, parameter :: w = 1024, steps = 100
  real(8), allocatable :: u(:, :), v(:, :)
  real(8) :: start, seconds
  integer :: step

  allocate(u(w, w), v(w, w), source=0d0)
  u(:, 1) = 1
  v(:, 1) = 1
  start = omp_get_wtime()
  !$omp target data map(tofrom: u, v)
  do step = 1, steps / 2
    call sweep(u, v)
    call sweep(v, u)
  end do
  !$omp end target data
  seconds = (omp_get_wtime() - start) / steps
  if (u(w / 2, 2) < 0.5) error stop
  print '(es9.3)', seconds

contains

  subroutine sweep(from, to)
    real(8), intent(in) :: from(w, w)
    real(8), intent(inout) :: to(w, w)
    integer :: i, j
    !$omp target teams distribute parallel do private(i)
    do j = 2, w - 1
      do i = 2, w - 1
        to(i, j) = (from(i, j - 1) + from(i, j + 1) + from(i - 1, j) + from(i + 1, j)) / 4
      end do
    end do
  end subroutine
end program
