! stdout: host 1|kernel 2|host 3
program main
  integer :: n = 2
  print '(a, i0)', 'host ', 1
  !$acc serial copy(n)
  print '(a, i0)', 'kernel ', n
  n = n + 1
  !$acc end serial
  print '(a, i0)', 'host ', n
end program
