! Data of every sort is left on the device, so that each item is named in a finding.
! says: `grid`, `local`, `shared` and `table` are still mapped
! says: `!$acc exit data delete(grid(:,0:1),
! says: local(3:5),
! says: shared, table) finalize`
! says: delete(cell%u)
! says: delete(column(2:3))
! says: delete(hosts)
! says: `cells(2)%u` is still mapped
module store
  implicit none
  type block
    integer :: n
    real(8), allocatable :: u(:,:)
  end type
  real :: table(0:9)
  real, allocatable :: grid(:,:)
contains
  subroutine send(column)
    real :: column(:)
    !$acc enter data copyin(column(2:3)) ! <- here
    column(1) = column(4)
  end subroutine
end module
program leaks
  use store
  implicit none
  real :: local(8), hosts(3)
  real(8) :: shared(6)
  integer :: count
  common /work/ count, shared
  type(block) :: cell
  type(block), allocatable, save :: cells(:)
  allocate(grid(4,-1:3), cell%u(5,-1:1), cells(3))
  allocate(cells(1)%u(2,2), cells(2)%u(2,2))
  grid = 1
  !$acc enter data create(table, grid(:,0:1), local(3:5), shared) ! <- here
  !$acc enter data create(cell%u) ! <- here
  !$acc enter data create(cells(2)%u) ! <- here
  call send(grid(:,3))
  call contained
contains
  subroutine contained
    !$acc enter data create(hosts) ! <- here
  end subroutine
end program
