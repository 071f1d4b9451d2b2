! expect: stale-host u
! needs: instrumented build
! help: add `!$acc update self(b%u)`
! stdout: 1.0
program main
  type block
    real, allocatable :: u(:,:)
  end type
  type(block) :: b
  allocate(b%u(4,-1:1), source=0.0)
  !$acc enter data copyin(b)
  !$acc enter data copyin(b%u)
  !$acc kernels
  b%u = 1
  !$acc end kernels
#ifdef FIXED
  !$acc update self(b%u)
#endif
  print '(f3.1)', b%u(3,-1) ! <- here
  !$acc exit data delete(b%u)
  !$acc exit data delete(b)
end program
