! A scalar of 16 bytes is loaded by an instruction that needs it to be aligned, wherever it is listed.
program main
  real(16) :: a(4), s, t
  integer :: k
  a = 1; s = 2; t = 3; k = 4
  !$acc parallel loop copy(a)
  do i = 1, 4
    a(i) = a(i) * s + k
  end do
  !$acc parallel loop copy(a)
  do i = 1, 4
    a(i) = a(i) * s
  end do
  !$acc parallel loop copy(a) firstprivate(s, k, t)
  do i = 1, 4
    a(i) = a(i) * s + k + t
  end do
  if (any(a /= 31)) stop 1
end program
