! expect: stale-host rain
! needs: instrumented build
! A diagnostic reduces a field along one dimension, and only half of the field was updated.
program main
  implicit none
  real :: rain(4,6), peaks(6)
  integer :: i, j
  rain = 0
  !$omp target enter data map(to: rain)
  !$omp target teams distribute parallel do private(i)
  do j = 1, 6
    do i = 1, 4
      rain(i,j) = i * j
    end do
  end do
#ifdef FIXED
  !$omp target update from(rain)
#else
  !$omp target update from(rain(:,1:3))
#endif
  peaks = maxval(rain, dim=1) ! <- here
  !$omp target exit data map(delete: rain)
  if (peaks(6) /= 24) stop 1
end program
