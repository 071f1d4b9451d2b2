! A library with one kernel. The host's copy of the field is stale afterwards, unless FIXED is set.
module field
  implicit none
contains
  real function filled_sum(count)
    integer, intent(in) :: count
    real, allocatable :: values(:)
    integer :: i
    allocate(values(count))
    values = 0
    !$omp target data map(to: values)
    !$omp target teams distribute parallel do
    do i = 1, count
      values(i) = i
    end do
#ifdef FIXED
    !$omp target update from(values)
#endif
    filled_sum = sum(values)
    !$omp end target data
  end function
end module
