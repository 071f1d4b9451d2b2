! Each region's temporaries go with its subroutine, and gfortran 12 drops one of the `depend` clauses.
module steps
contains
  subroutine add(a, amount)
    real :: a(-1:, :)
    real, value :: amount
    !$omp target nowait depend(inout: a) map(a) firstprivate(amount)
    a(-1, 2) = a(-1, 2) + amount * size(a)
    !$omp end target
  end subroutine
  subroutine double(a)
    real :: a(:, :)
    !$omp target teams distribute parallel do simd nowait depend(inout: a) map(a)
    do i = 1, 3
      a(i, 2) = 2 * a(i, 2)
    end do
  end subroutine
  subroutine wait_on_same_stack()
    integer, volatile :: junk(4096)
    junk = -1
    !$omp taskwait
    if (any(junk /= -1)) stop 2
  end subroutine
end module
program main
  use steps
  real, allocatable :: a(:, :)
  allocate(a(3, 2), source=0.0)
  call add(a, 1.0)
  call double(a)
  call add(a, 10.0)
  call wait_on_same_stack()
  if (a(1, 2) /= 72) stop 1
end program
