! expect: stale-host u
! needs: instrumented build
! stdout: new
! A row goes to a library that is not instrumented, as a halo goes to MPI, by way of a temporary.
module output
  use iso_c_binding
  interface
    subroutine c_write(file, bytes, count) bind(c, name='write')
      import
      integer(c_int), value :: file
      integer(c_int8_t) :: bytes(*)
      integer(c_size_t), value :: count
    end subroutine
  end interface
contains
  subroutine send(row)
    integer(c_int8_t) :: row(:)
    call c_write(1, row, size(row, kind=c_size_t)) ! <- here
  end subroutine
end module
program main
  use output
  implicit none
  integer(c_int8_t) :: u(2,3), word(3)
  u = ichar('-', c_int8_t)
  word = transfer('new', word)
  !$omp target data map(to: u)
  !$omp target
  u(1,:) = word
  !$omp end target
#ifdef FIXED
  !$omp target update from(u)
#endif
  call send(u(1,:))
  !$omp end target data
end program
