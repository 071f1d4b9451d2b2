! expect: host-access mesh
! A map of a derived type leaves the target of its pointer component on the host.
program main
  implicit none
  type grid
    integer :: cells
    real, pointer :: heights(:)
  end type
  type(grid) :: mesh
  integer :: i
  mesh%cells = 8
  allocate(mesh%heights(8))
#ifdef FIXED
  !$omp target teams distribute parallel do map(from: mesh%heights)
#else
  !$omp target teams distribute parallel do map(tofrom: mesh)
#endif
  do i = 1, 8
    mesh%heights(i) = i ! <- here
  end do
  if (mesh%heights(8) /= 8) stop 1
end program
