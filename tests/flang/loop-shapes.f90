! Each worksharing construct runs each iteration exactly once.
program loop_shapes
  implicit none
  integer, parameter :: n = 103
  integer :: visits(n), i, j, grid(7, 9)

  visits = 0
  !$omp target teams distribute parallel do map(tofrom: visits)
  do i = 1, n
    visits(i) = visits(i) + 1
  end do
  call expect(1)

  !$omp target teams distribute map(tofrom: visits)
  do i = 1, n
    visits(i) = visits(i) + 1
  end do
  call expect(2)

  !$omp target parallel do map(tofrom: visits)
  do i = 1, n
    visits(i) = visits(i) + 1
  end do
  call expect(3)

  !$omp target teams distribute parallel do simd num_teams(3) thread_limit(2) map(tofrom: visits)
  do i = n, 1, -1
    visits(i) = visits(i) + 1
  end do
  call expect(4)

  !$omp target teams loop map(tofrom: visits)
  do i = 1, n
    visits(i) = visits(i) + 1
  end do
  call expect(5)

  !$omp target parallel do num_threads(3) schedule(static, 4) map(tofrom: visits)
  do i = 1, n
    visits(i) = visits(i) + 1
  end do
  call expect(6)

  !$omp target parallel do num_threads(3) schedule(dynamic) map(tofrom: visits)
  do i = 1, n
    visits(i) = visits(i) + 1
  end do
  call expect(7)

  ! A loop with no parallel region around it belongs to the one thread that meets it.
  !$omp target map(tofrom: visits)
  !$omp do
  do i = 1, n
    visits(i) = visits(i) + 1
  end do
  !$omp end target
  call expect(8)

  grid = 0
  !$omp target teams distribute map(tofrom: grid)
  do j = 1, 9
    !$omp parallel do
    do i = 1, 7
      grid(i, j) = grid(i, j) + 10 * j + i
    end do
  end do
  if (any(grid /= reshape([((10 * j + i, i = 1, 7), j = 1, 9)], [7, 9]))) error stop 9

contains
  subroutine expect(count)
    integer, intent(in) :: count
    if (any(visits /= count)) error stop count
  end subroutine
end program
