! The help has the name that the data has beside the kernel, and waits for the kernel's queue.
! says: stale-host: the host read `field(0,2)`
! says: add `!$acc update self(values) wait` after the kernel
module steps
contains
  subroutine fill(values, n)
    integer :: n, i
    real(8) :: values(n,2)
    !$acc parallel loop present(values) async
    do i = 1, n
      values(i,2) = 0.1d0
    end do
    !$acc wait
  end subroutine
  subroutine run(got)
    real(8) :: field(0:7,2), got
    field = 0
    !$acc data copyin(field)
    call fill(field, 8)
    got = field(0,2) ! <- here
    !$acc end data
  end subroutine
end module
program dummy
  use steps
  real(8) :: got
  call run(got)
  print *, got
end program
