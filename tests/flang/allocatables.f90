! Allocatable and assumed-shape arrays, and a module's variable, have copies of their own on the device.
module state
  implicit none
  real :: factor = 1
  !$omp declare target(factor)
contains
  subroutine scale(x)
    real :: x(:)
    integer :: i
    !$omp target teams distribute parallel do map(tofrom: x)
    do i = 1, size(x)
      x(i) = x(i) * factor
    end do
  end subroutine
end module

program allocatables
  use state
  implicit none
  real, allocatable :: u(:, :)
  integer :: i, j

  allocate(u(-1:4, 3))
  u = 1
  !$omp target enter data map(to: u)
  !$omp target teams distribute parallel do collapse(2)
  do j = 1, 3
    do i = lbound(u, 1), ubound(u, 1)
      u(i, j) = i * j
    end do
  end do
  if (any(u /= 1)) error stop 1
  !$omp target update from(u(:, 2))
  if (any(u(:, 2) /= [-2, 0, 2, 4, 6, 8]) .or. any(u(:, 3) /= 1)) error stop 2

  factor = 2
  !$omp target update to(factor)
  factor = 100
  call scale(u(:, 3))
  !$omp target exit data map(from: u)
  if (any(u(:, 3) /= [-6, 0, 6, 12, 18, 24]) .or. u(4, 1) /= 4) error stop 3
  deallocate(u)
end program
