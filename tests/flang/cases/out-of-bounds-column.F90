! expect: out-of-bounds grid
! The loop goes over one column more than the map has.
subroutine fill(grid, n)
  implicit none
  integer :: n, i, j
  real :: grid(4, n)
#ifdef FIXED
  !$omp target parallel do map(from: grid(:, 1:n))
#else
  !$omp target parallel do map(from: grid(:, 1:n - 1))
#endif
  do j = 1, n
    do i = 1, 4
      grid(i, j) = j ! <- here
    end do
  end do
end subroutine

program main
  implicit none
  real :: field(4, 6)
  call fill(field, 6)
  if (field(4, 6) /= 6) stop 1
end program
