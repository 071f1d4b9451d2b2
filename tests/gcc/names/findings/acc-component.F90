! An element of a component has the subscripts that the component was allocated with.
! says: host-access: the kernel read `b%u(3,-1)`
! says: `!$acc enter data copyin(b%u)`
! says: in this compute region
program component
  implicit none
  type block
    integer :: n
    real(8), allocatable :: u(:,:)
  end type
  type(block) :: b
  real(8) :: got(1)
  allocate(b%u(5,-1:1))
  b%u = 1
  !$acc serial copyin(b) copyout(got)
  got(1) = b%u(3,-1) ! <- here
  !$acc end serial
  print *, got
end program
