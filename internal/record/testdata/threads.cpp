// On each of two ranks, waves of threads post receives that the first thread completes.
#include <mpi.h>

#include <cstdio>
#include <stdexcept>
#include <thread>
#include <vector>

#include "longpole.h"

namespace mesh {
struct Halo {
    int peer, size, in[16] = {}, out[16] = {};
    MPI_Request last = MPI_REQUEST_NULL;

    template <int Rounds> void swap() {
        longpole::Region swapping("swapping");
        for (int round = 0; round < Rounds; round++) {
            MPI_Wait(&last, MPI_STATUS_IGNORE);
            MPI_Irecv(in, size, MPI_INT, peer, size, MPI_COMM_WORLD, &last);
            MPI_Send(out, size, MPI_INT, peer, size, MPI_COMM_WORLD);
        }
        throw std::runtime_error("done");
    }
};
}  // namespace mesh

int main(int argc, char **argv) {
    int rank, provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int wave = 0; wave < 4; wave++) {
        std::vector<mesh::Halo> halos{{1 - rank, 1}, {1 - rank, 2}, {1 - rank, 3}};
        std::vector<std::thread> threads;
        for (auto &halo : halos) {
            threads.emplace_back([&halo] {
                try {
                    halo.swap<5>();
                } catch (const std::runtime_error &) {
                }
            });
        }
        for (auto &thread : threads) thread.join();
        for (auto &halo : halos) MPI_Wait(&halo.last, MPI_STATUS_IGNORE);
        longpole_probe("wave", wave * -0.5, wave - 1);
    }
    if (rank == 0) std::printf("%d messages\n", 2 * 4 * 3 * 5);
    MPI_Finalize();
}
