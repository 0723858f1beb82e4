/* Recorded with: eztrace_cc gcc -fopenmp sleeps.c -o sleeps && eztrace -t openmp ./sleeps */
#include <omp.h>
#include <unistd.h>

int main(void) {
  omp_lock_t lock;
  omp_init_lock(&lock);
  for (int step = 0; step < 3; step++) {
    usleep(50000);
#pragma omp parallel num_threads(3)
    {
#pragma omp for schedule(static)
      for (int i = 0; i < 3; i++) usleep(i == 2 ? 100000 : 10000);
      usleep(omp_get_thread_num() * 10000);
#pragma omp barrier
#pragma omp critical
      usleep(10000);
      omp_set_lock(&lock);
      usleep(5000);
      omp_unset_lock(&lock);
    }
  }
}
