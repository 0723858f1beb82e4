// The program of eztrace-pthread, which EZTrace 2.0 recorded with its module pthread.
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

pthread_mutex_t m = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t c = PTHREAD_COND_INITIALIZER;
pthread_barrier_t b;
sem_t s;
int go;

void *f(void *x) {
    usleep(10000);
    pthread_mutex_lock(&m);
    go = 1;
    pthread_cond_signal(&c);
    usleep(1000);
    pthread_mutex_unlock(&m);
    pthread_barrier_wait(&b);
    sem_post(&s);
    usleep(5000);
    return 0;
}

int main() {
    pthread_t t;
    sem_init(&s, 0, 0);
    pthread_barrier_init(&b, 0, 2);
    pthread_create(&t, 0, f, 0);
    pthread_mutex_lock(&m);
    while (!go) pthread_cond_wait(&c, &m);
    pthread_mutex_unlock(&m);
    pthread_barrier_wait(&b);
    sem_wait(&s);
    pthread_join(t, 0);
}
