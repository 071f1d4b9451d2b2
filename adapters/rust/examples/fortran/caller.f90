! Passes every other row of two columns, backwards, to a procedure that is written in Rust.
subroutine caller(running_total) bind(c)
  use iso_c_binding, only: c_double
  implicit none
  interface
    subroutine running_total(section) bind(c)
      import :: c_double
      real(c_double), intent(inout) :: section(:, :)
    end subroutine
  end interface
  real(c_double) :: a(6, -1:2)
  integer :: row

  a = 1
  call running_total(a(5:1:-2, 0:2:2))
  if (any(a(5:1:-2, 2) /= [1, 2, 3]) .or. sum(a) /= 30) error stop "wrong result"
  do row = 1, 6
    print '(4f5.1)', a(row, :)
  end do
end subroutine
