! expect: not-present rhs
! help: !$omp target data map(rhs)
! The kernel counts on a data region that is not there.
program main
  implicit none
  real :: rhs(16), total
  rhs = 1
#ifdef FIXED
  !$omp target data map(to: rhs)
#endif
  !$omp target map(present, to: rhs) map(from: total) ! <- here
  total = rhs(3)
  !$omp end target
#ifdef FIXED
  !$omp end target data
#endif
  if (total /= 1) stop 1
end program
