! A deferred region's descriptors and private values outlive the subroutine that has started it.
module steps
contains
  subroutine add(a, amount)
    real :: a(-1:, :)
    real, value :: amount
    !$omp target nowait depend(inout: a) map(a) firstprivate(amount)
    a(-1, 2) = a(-1, 2) + amount * size(a)
    !$omp end target
  end subroutine
  subroutine overwrite_stack()
    integer, volatile :: junk(4096)
    junk = -1
  end subroutine
end module
program main
  use steps
  real, allocatable :: a(:, :)
  allocate(a(3, 2), source=0.0)
  call add(a, 1.0)
  call add(a, 10.0)
  call overwrite_stack()
  !$omp taskwait
  if (a(1, 2) /= 66) stop 1
end program
