! expect: clean
! The host's copy is stale, and libgfortran refills it with the very values that it had.
module steps
contains
  subroutine spoil(a)
    real :: a(4,4)
    !$acc kernels present(a)
    a = -1
    !$acc end kernels
  end subroutine
  subroutine fill(row)
    real, intent(out) :: row(4)
    row = 4
  end subroutine
  subroutine fill_any(row)
    real, intent(out) :: row(:)
    call fill(row)
  end subroutine
end module
program main
  use steps
  implicit none
  real :: a(4,4), ones(4,4), fours(4,4)
  character(80) :: line
  integer :: i, j
  ones = 1
  fours = 4
  a = 4
  line = repeat('4 ', 16)
  !$acc data copyin(a)
  call spoil(a)
  read(line, *) a
  call verify()
  read(line, *) ((a(i,j), i = 1, 4), j = 1, 4)
  call verify()
  a = matmul(ones, ones)
  call verify()
  a = cshift(fours, 1)
  call verify()
  a = spread(sum(ones, dim=2), 1, 4)
  call verify()
  do i = 1, 4
    call fill_any(a(i,:))
  end do
  call verify()
  !$acc end data
contains
  subroutine verify()
    if (any(a /= 4)) stop 1
    !$acc update device(a)
    call spoil(a)
  end subroutine
end program
