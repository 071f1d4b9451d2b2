! Each pass sends `weights` again, and another column of `field`.
program loop
  implicit none
  real(8), allocatable :: weights(:), field(:,:)
  integer :: i, pass
  allocate(weights(1024), field(1024,8))
  weights = 2
  field = 1
  do pass = 1, 8
    !$acc parallel loop copyin(weights) copy(field(:,pass)) ! <- here
    do i = 1, 1024
      field(i,pass) = weights(i) * pass
    end do
  end do
end program
