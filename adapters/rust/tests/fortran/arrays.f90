! Passes arrays of every sort to `visit`, which doubles the elements of those that it accepts.
! The result is the number of arrays that are not then as Fortran's own doubling leaves them.
function pass_arrays(visit) result(wrong) bind(c)
  use iso_c_binding, only: c_int, c_long, c_signed_char
  implicit none
  interface
    subroutine visit(array) bind(c)
      type(*), optional :: array(..)
    end subroutine
  end interface
  type, bind(c) :: pair
    integer(c_signed_char) :: tag(12)
    integer(c_long) :: value
  end type
  integer(c_int) :: wrong
  integer(c_long), target :: a(10, -2:3), expected(10, -2:3), deep(2,1,1,1,1,1,1,3,1,1,1,1,1,1,2)
  integer(c_long), pointer :: part(:)
  type(pair), target :: pairs(3)
  integer :: i

  wrong = 0
  a = reshape([(i, i = 1, 60)], shape(a))
  expected = a
  call visit(a(9:1:-2, 0:3:3))
  expected(9:1:-2, 0:3:3) = 2 * expected(9:1:-2, 0:3:3)
  call visit(a(2, -2))
  expected(2, -2) = 2 * expected(2, -2)
  call visit(a(5:4, :))
  if (any(a /= expected)) wrong = wrong + 1

  deep = reshape([(i, i = 1, 12)], shape(deep))
  call visit(deep(2:1:-1, :, :, :, :, :, :, 1:3:2, :, :, :, :, :, :, 2:2))
  if (sum(deep) /= 78 + 7 + 8 + 11 + 12) wrong = wrong + 1

  pairs = [(pair(1, i), i = 1, 3)]
  part => pairs%value
  call visit(part)
  if (any(pairs%value /= [2, 4, 6]) .or. any(pairs(2)%tag /= 1)) wrong = wrong + 1

  call visit([1.0, 2.0])
  call visit()
  call pass_assumed_size(a)
  call visit(a(9:wrong, :))
  call visit([integer(c_long) ::])
contains
  subroutine pass_assumed_size(array)
    integer(c_long) :: array(10, *)
    call visit(array)
  end subroutine
end function

! Passes an allocatable array to `inspect`, before and after it is allocated.
subroutine pass_allocatable(inspect) bind(c)
  use iso_c_binding, only: c_long
  implicit none
  interface
    subroutine inspect(array) bind(c)
      import :: c_long
      integer(c_long), allocatable :: array(:, :)
    end subroutine
  end interface
  integer(c_long), allocatable :: a(:, :)

  call inspect(a)
  allocate(a(-7:-6, 100:101), source=5_c_long)
  call inspect(a)
end subroutine
