! expect: clean
! The first row is stale on the host, and each of these leaves that row out.
program main
  implicit none
  real :: a(4,4), b(4,4), column(4), few(2,1)
  logical :: is_inner(4,4)
  character(200) :: line
  integer :: j
  a = 1
  is_inner = .true.
  is_inner(1,:) = .false.
  !$omp target data map(to: a)
  !$omp target
  do j = 1, 4
    a(1,j) = 9
  end do
  !$omp end target
  write(line, '(12f4.1)') a(2:4,:)
  write(line, '(8f4.1)') a(4:2:-2,:)
  write(line, '(12f4.1)') a(1:0,:)
  if (size(pack(a, is_inner)) /= 12) stop 1
  column = maxval(a, dim=1, mask=is_inner)
  if (any(column /= 1)) stop 2
  if (any(minloc(a, mask=is_inner) /= [2, 1])) stop 3
  b = eoshift(a, 1)
  if (sum(b) /= 12) stop 4
  few = reshape(a(4:1:-1,2), [2, 1])
  column(1:3) = matmul(a(2:4,:), b(1,:))
  if (any(few /= 1) .or. any(column(1:3) /= 4)) stop 5
  !$omp end target data
end program
