! A parallel region has the threads that it asks for, and they wait for each other after a loop.
program threads
  use omp_lib
  implicit none
  integer, parameter :: n = 3000
  integer :: i, team(0:3), a(n), b(n)
  logical :: is_parallel, on_host

  team = 0
  !$omp target parallel num_threads(3) map(tofrom: team)
  team(omp_get_thread_num()) = omp_get_num_threads()
  !$omp end target parallel
  if (any(team /= [3, 3, 3, 0])) error stop 1

  team = 0
  is_parallel = .false.
  !$omp target map(tofrom: team) map(from: on_host)
  on_host = omp_is_initial_device()
  !$omp parallel num_threads(3) if(is_parallel)
  team(omp_get_thread_num()) = omp_get_num_threads()
  !$omp end parallel
  !$omp end target
  if (any(team /= [1, 0, 0, 0]) .or. on_host) error stop 2

  a = 0
  !$omp target parallel num_threads(3) map(to: a) map(from: b)
  !$omp do
  do i = 1, n
    a(i) = i
  end do
  !$omp do
  do i = 1, n
    b(i) = a(n + 1 - i)
  end do
  !$omp end target parallel
  if (any(b /= [(n + 1 - i, i = 1, n)])) error stop 3
end program
