! A derived type is mapped whole, by its components, and as an array's elements.
program derived_types
  implicit none
  type particle
    real :: position(3), mass
  end type
  type field
    integer :: cells
    real, allocatable :: values(:)
  end type
  type(particle) :: swarm(20)
  type(field) :: heat
  integer :: i

  swarm = particle([1, 2, 3], 2)
  !$omp target teams distribute parallel do map(tofrom: swarm)
  do i = 1, 20
    swarm(i)%position(2) = swarm(i)%mass * i
  end do
  if (any(swarm%position(2) /= [(2 * i, i = 1, 20)]) .or. any(swarm%position(3) /= 3)) error stop 1

  heat%cells = 50
  allocate(heat%values(0:49))
  heat%values = 1
  !$omp target teams distribute parallel do map(to: heat%cells) map(tofrom: heat%values)
  do i = 0, 49
    heat%values(i) = heat%values(i) + heat%cells + i
  end do
  if (any(heat%values /= [(51 + i, i = 0, 49)])) error stop 2
  deallocate(heat%values)
end program
