! expect: clean
! A local array is stale when its routine returns, and later routines have their locals there.
subroutine with_scratch(total)
  real :: total, scratch(256)
  integer :: i
  scratch = 0
  !$acc parallel loop copyin(scratch) reduction(+: total)
  do i = 1, 256
    scratch(i) = 1
    total = total + scratch(i)
  end do
end subroutine
subroutine with_namelist(total)
  real :: total, values(256)
  character(40) :: line
  namelist /input/ values
  line = '&input values = 256*0 /'
  read(line, nml=input)
  total = total + sum(values)
end subroutine
program main
  real :: total
  total = 0
  call with_scratch(total)
  call with_namelist(total)
  if (total /= 256) stop 1
end program
