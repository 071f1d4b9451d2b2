! expect: leak work
! help: !$omp target exit data map(delete: work)
! Nothing takes the work array off the device.
module state
  implicit none
  real, allocatable :: work(:)
end module

program main
  use state
  implicit none
  allocate(work(100))
  work = 0
  !$omp target enter data map(to: work) ! <- here
  !$omp target
  work(1) = 1
  !$omp end target
#ifdef FIXED
  !$omp target exit data map(delete: work)
#endif
end program
