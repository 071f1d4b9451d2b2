! Heat spreads through a plate. Each MPI rank has a band of its rows, and keeps that on its device.
program heat
  use mpi
  implicit none
  integer, parameter :: width = 16, rows = 6, steps = 20
  ! Rows 0 and rows + 1 are the halo, which has copies of the neighbours' rows.
  real(8), allocatable :: u(:,:), next(:,:), edges(:,:), halos(:,:)
  real(8) :: own, total
  integer :: rank, ranks, status, step, x, y

  call MPI_Init(status)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, status)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, status)
  allocate(u(width, 0:rows + 1), next(width, rows), edges(width, 2), halos(width, 2), source=0d0)
  if (rank == 0) u(width / 2 + 1, 2) = 1000

  own = 0
  !$acc data copyin(u) create(next, edges, halos)
  do step = 1, steps
    call exchange(modulo(rank - 1, ranks), modulo(rank + 1, ranks))
    call relax()
  end do
  !$acc wait
  !$acc parallel loop collapse(2) reduction(+: own)
  do y = 1, rows
    do x = 1, width
      own = own + u(x, y)
    end do
  end do
  !$acc end data
  call MPI_Reduce(own, total, 1, MPI_REAL8, MPI_SUM, 0, MPI_COMM_WORLD, status)
  if (rank == 0) print '(a, f0.3)', 'heat: ', total
  call MPI_Finalize(status)

contains

  ! Gives the neighbours the band's first and last rows, and gets theirs.
  subroutine exchange(above, below)
    integer, intent(in) :: above, below
    integer :: requests(4), side, peer, x

    !$acc parallel loop async
    do x = 1, width
      edges(x, 1) = u(x, 1)
      edges(x, 2) = u(x, rows)
    end do
    !$acc update self(edges) async
    !$acc wait
    do side = 1, 2
      peer = merge(above, below, side == 1)
      call MPI_Irecv(halos(1, side), width, MPI_REAL8, peer, side, MPI_COMM_WORLD, requests(side), status)
      call MPI_Isend(edges(1, side), width, MPI_REAL8, peer, 3 - side, MPI_COMM_WORLD, requests(2 + side), status)
    end do
    call MPI_Waitall(4, requests, MPI_STATUSES_IGNORE, status)
    !$acc update device(halos) async
    !$acc parallel loop async
    do x = 1, width
      u(x, 0) = halos(x, 1)
      u(x, rows + 1) = halos(x, 2)
    end do
  end subroutine

  ! Moves each cell towards the mean of its four neighbours.
  subroutine relax()
    real(8) :: mean
    integer :: x, y

    !$acc parallel loop collapse(2) private(mean) async
    do y = 1, rows
      do x = 2, width - 1
        mean = (u(x - 1, y) + u(x + 1, y) + u(x, y - 1) + u(x, y + 1)) / 4
        next(x, y) = (u(x, y) + mean) / 2
      end do
    end do
    !$acc parallel loop collapse(2) async
    do y = 1, rows
      do x = 2, width - 1
        u(x, y) = next(x, y)
      end do
    end do
  end subroutine
end program
