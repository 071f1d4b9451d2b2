! Reductions over teams, over threads and over both.
program reductions
  implicit none
  integer, parameter :: n = 1000
  integer :: i, total, largest
  real(8) :: x(n), squares
  logical :: all_positive

  x = [(i, i = 1, n)]
  total = 5
  !$omp target teams distribute parallel do reduction(+: total)
  do i = 1, n
    total = total + i
  end do
  if (total /= 500505) error stop 1

  total = 0
  !$omp target teams distribute reduction(+: total)
  do i = 1, n
    total = total + i
  end do
  if (total /= 500500) error stop 2

  squares = 0
  largest = 0
  all_positive = .true.
  !$omp target parallel do num_threads(3) map(to: x) map(tofrom: squares, largest, all_positive) &
  !$omp reduction(+: squares) reduction(max: largest) reduction(.and.: all_positive)
  do i = 1, n
    squares = squares + x(i)**2
    largest = max(largest, mod(i, 37))
    all_positive = all_positive .and. x(i) > 0
  end do
  if (squares /= 333833500d0 .or. largest /= 36 .or. .not. all_positive) error stop 3

  total = 0
  !$omp target teams distribute parallel do map(tofrom: total)
  do i = 1, n
    !$omp atomic
    total = total + 1
  end do
  if (total /= n) error stop 4
end program
