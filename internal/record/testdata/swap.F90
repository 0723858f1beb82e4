! Two ranks swap messages on a communicator of their own, through the binding that BINDING selects.
module exchange
#if BINDING == 3
  use mpi_f08
#elif BINDING == 2
  use mpi
#endif
  implicit none
#if BINDING == 1
  include 'mpif.h'
#endif
#if BINDING == 3
  type(MPI_Comm) :: comm
  type(MPI_Request) :: requests(2)
#else
  integer :: comm, requests(2)
#endif
contains
  subroutine swap(rank)
    integer, intent(in) :: rank
    integer :: out(3), in(3), error
    out = rank + 1
    call MPI_Irecv(in, 3, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, requests(1), error)
    call MPI_Isend(out, 3, MPI_INTEGER, 1 - rank, 3, comm, requests(2), error)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
    call MPI_Allreduce(MPI_IN_PLACE, in, 3, MPI_INTEGER, MPI_SUM, comm, error)
    if (in(3) /= 3) stop 1
  end subroutine
end module

program pair
  use exchange
  integer :: rank, error
  call MPI_Init(error)
  call MPI_Comm_split(MPI_COMM_WORLD, 0, 0, comm, error)
  call MPI_Comm_rank(comm, rank, error)
  call swap(rank)
  call MPI_Barrier(comm, error)
  if (rank == 0) print '(a)', '2 messages'
  call MPI_Finalize(error)
end program
