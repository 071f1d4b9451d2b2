! Counters of each integer kind, steps, empty loops and collapsed nests.
program loop_bounds
  implicit none
  integer(1) :: i1
  integer(2) :: i2
  integer(4) :: i, j, k, last
  integer(8) :: i8, first
  integer :: a(100), cube(3, -2:2, 4)

  a = 0
  !$omp target teams distribute parallel do map(tofrom: a)
  do i1 = 1, 100
    a(i1) = a(i1) + 1
  end do
  !$omp target teams distribute parallel do map(tofrom: a)
  do i2 = 100, 1, -1
    a(i2) = a(i2) + 1
  end do
  if (any(a /= 2)) error stop 1

  first = 2_8**40
  !$omp target teams distribute parallel do map(tofrom: a)
  do i8 = first + 1, first + 100
    a(i8 - first) = a(i8 - first) + 1
  end do
  !$omp target teams distribute map(tofrom: a)
  do i8 = first + 1, first + 100
    a(i8 - first) = a(i8 - first) + 1
  end do
  !$omp target parallel do map(tofrom: a)
  do i8 = first + 1, first + 100
    a(i8 - first) = a(i8 - first) + 1
  end do
  if (any(a /= 5)) error stop 2

  a = 0
  !$omp target teams distribute parallel do map(tofrom: a)
  do i = 2, 100, 7
    a(i) = a(i) + 1
  end do
  if (any(a(2::7) /= 1) .or. sum(a) /= 15) error stop 3

  do last = 0, 2
    a = 0
    !$omp target teams distribute parallel do map(tofrom: a)
    do i = 1, last
      a(i) = a(i) + 1
    end do
    if (any(a(:last) /= 1) .or. sum(a) /= last) error stop 4
  end do

  cube = 0
  !$omp target teams distribute parallel do collapse(3) map(tofrom: cube)
  do k = 1, 4
    do j = -2, 2
      do i = 1, 3
        cube(i, j, k) = cube(i, j, k) + i + 10 * j + 100 * k
      end do
    end do
  end do
  if (any([cube] /= [(((i + 10 * j + 100 * k, i = 1, 3), j = -2, 2), k = 1, 4)])) error stop 5
end program
