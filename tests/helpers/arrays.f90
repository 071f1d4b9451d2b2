! Serial target regions on a fixed and an allocatable array.
program arrays
  use omp_lib
  implicit none
  integer :: i
  real, allocatable :: a(:)
  real :: b(100)
  logical :: on_host = .true.
  allocate(a(100))
  a = 1
  b = 2
  !$omp target data map(to: b)
  !$omp target map(tofrom: a, on_host)
  on_host = omp_is_initial_device()
  do i = 1, 100
    a(i) = a(i) + b(i)
  end do
  b(1) = 9
  !$omp end target
  if (on_host .or. any(a /= 3) .or. b(1) /= 2) error stop
  !$omp target update from(b)
  !$omp end target data
  if (b(1) /= 9) error stop
end program
