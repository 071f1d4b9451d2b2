! A kernel stops the program.
program main
  !$omp target
  stop 7
  !$omp end target
  print *, 'went on'
end program
