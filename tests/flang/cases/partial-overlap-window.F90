! expect: partial-overlap a
! The kernel's section goes past the end of the one that is mapped already.
program main
  implicit none
  real :: a(20)
  a = 0
#ifdef FIXED
  !$omp target data map(tofrom: a(1:15))
#else
  !$omp target data map(tofrom: a(1:10))
#endif
  !$omp target map(tofrom: a(6:15)) ! <- here
  a(7) = 1
  !$omp end target
  !$omp end target data
  if (a(7) /= 1) stop 1
end program
