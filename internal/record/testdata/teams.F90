! A loop, a critical section and a lock, in a team of three.
program teams
  use mpi
  use omp_lib
  implicit none
  integer :: i, total, error
  integer(omp_lock_kind) :: lock
  call MPI_Init(error)
  call omp_init_lock(lock)
  total = 0
  !$omp parallel num_threads(3)
  !$omp do schedule(dynamic)
  do i = 1, 100
    !$omp critical
    total = total + i
    !$omp end critical
  end do
  !$omp end do
  call omp_set_lock(lock)
  total = 2 * total
  call omp_unset_lock(lock)
  !$omp end parallel
  print '(i0)', total
  call MPI_Finalize(error)
end program
