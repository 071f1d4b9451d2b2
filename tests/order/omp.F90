! build: --check=races
#ifdef FIXED
#define FIX(x) x
#else
#define FIX(x)
#endif
program main
  implicit none
  integer, parameter :: n = 32
  character(40) :: name
  real(8) :: u(n, n), v(n, n), total
  real(8), allocatable :: work(:)
  integer :: i, j
  call get_command_argument(1, name)
  u = 1
  v = 0
  total = 0
  select case (name)
! case accumulation: race total
! help: `reduction(OP: total)`
  case ("accumulation")
    !$omp target teams distribute parallel do map(total) FIX(reduction(+:total))
    do i = 1, n
      total = total + u(i, 1) ! <- here
    end do
! case collapsed: race u
! message: iteration (1, 2) wrote to `u(2,1)` and iteration (1, 3) read it
  case ("collapsed")
    !$omp target teams distribute parallel do simd collapse(2)
    do j = 1, n
      do i = 2, n
        u(i, j) = u(i - 1 FIX(+1), j) + 1 ! <- here
      end do
    end do
! case scalar_that_is_never_loaded: race total
! help: `private(total)`
  case ("scalar_that_is_never_loaded")
    !$omp target teams distribute parallel do FIX(private(total))
    do i = 1, n
      total = u(i, 1) + i ! <- here
      v(i, 1) = 2 * u(i, 2)
    end do
! case allocatable_scratch: race work
! help: `private(work)`
  case ("allocatable_scratch")
    allocate (work(n))
    work = 0
    !$omp target teams distribute parallel do FIX(private(work))
    do j = 1, n
      work(:) = u(:, j) + j ! <- here
      v(:, j) = work(n:1:-1)
    end do
! case update_after_kernel: missing-wait u
! help: add `!$omp taskwait` before this directive
  case ("update_after_kernel")
    !$omp target data map(to: u)
    !$omp target teams distribute parallel do nowait
    do j = 1, n
      u(:, j) = j
    end do
    FIX(!$omp taskwait)
    !$omp target update from(u) ! <- here
    !$omp taskwait
    !$omp end target data
! case kernel_after_kernel: missing-wait u
  case ("kernel_after_kernel")
    !$omp target data map(u, v)
    !$omp target nowait depend(out: u)
    u = 2
    !$omp end target
    !$omp target nowait FIX(depend(in: u))
    v = u ! <- here
    !$omp end target
    !$omp taskwait
    !$omp end target data
! case scalar_result: missing-wait total
  case ("scalar_result")
    !$omp target teams distribute parallel do reduction(+:total) map(total) nowait
    do i = 1, n
      total = total + i
    end do
    FIX(!$omp taskwait)
    if (total < 0) stop 1 ! <- here
    !$omp taskwait
! case dropped_depend: clean
! remark: gfortran drops the `depend` clauses
  case ("dropped_depend")
    !$omp target data map(u)
    call double(u, n)
    call double(u, n)
    call by_way_of_host_association
    !$omp taskwait
    !$omp end target data
    if (u(n, n) /= 4) stop 1
  case default
    stop 2
  end select
end program

subroutine double(u, n)
  implicit none
  integer :: n, i, j
  real(8) :: u(n, n)
  !$omp target teams distribute parallel do simd collapse(2) nowait depend(inout: u)
  do j = 1, n
    do i = 1, n
      u(i, j) = 2 * u(i, j)
    end do
  end do
end subroutine

subroutine by_way_of_host_association
  implicit none
  real(8), allocatable :: w(:)
  allocate (w(8), source=1d0)
  !$omp target data map(w)
  call scale(2d0)
  call scale(3d0)
  !$omp taskwait
  !$omp end target data
contains
  subroutine scale(factor)
    real(8) :: factor
    integer :: i
    !$omp target teams distribute parallel do simd nowait depend(inout: w)
    do i = 1, 8
      w(i) = factor * w(i)
    end do
  end subroutine
end subroutine
