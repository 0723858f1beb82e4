// Uses files in every way that is recorded, each from a function of its own and with sizes of its own.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static char data[1 << 16], path[32];
static int rank;

static void require(int holds) {
    if (!holds) MPI_Abort(MPI_COMM_WORLD, 1);
}

__attribute__((noinline)) void descriptors(void) {
    struct stat status;
    int file = open(path, O_CREAT | O_RDWR, 0600);
    require(write(file, data, 100) == 100 && pwrite(file, data, 20, 100) == 20 && fsync(file) == 0);
    require(pread(file, data, 1000, 0) == 120 && fstat(file, &status) == 0 && (status.st_mode & 0777) == 0600 && close(file) == 0);
    require(open("missing/file", O_RDONLY) == -1 && errno == ENOENT);
}

// The pipe gets the number that the file had.
__attribute__((noinline)) void pipes(void) {
    int ends[2];
    require(pipe(ends) == 0 && write(ends[1], data, 7) == 7 && read(ends[0], data, 7) == 7);
}

__attribute__((noinline)) void streams(void) {
    FILE *file = fopen(path, "w");
    for (int i = 0; i < 10000; i++) fwrite(data, 4, 2, file);
    for (int i = 0; i < 1000; i++) fprintf(file, "%9d\n", i);
    require(fclose(file) == 0 && (file = fopen(path, "r")) && fread(data, 1, 40000, file) == 40000 && fread(data, 1, 40000, file) == 40000);
    while (fgets(data, 100, file)) {}
    require(fclose(file) == 0 && unlink(path) == 0);
}

__attribute__((noinline)) void mpi_io(void) {
    MPI_File file;
    MPI_Request request;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, "shared.tmp", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_write_at(file, rank * 4, data, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_write_at_all(file, rank * 40, data, 10, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_iwrite_at_all(file, rank * 400, data, 100, MPI_INT, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_write_at_all_begin(file, rank * 4000, data, 1000, MPI_INT);
    MPI_File_write_at_all_end(file, data, MPI_STATUS_IGNORE);
    MPI_File_read_all(file, data, 3, MPI_INT, MPI_STATUS_IGNORE);
#if MPI_VERSION >= 4
    MPI_File_read_at_all_c(file, 0, data, 30, MPI_INT, MPI_STATUS_IGNORE);
#else
    MPI_File_read_at_all(file, 0, data, 30, MPI_INT, MPI_STATUS_IGNORE);
#endif
    require(MPI_File_close(&file) == MPI_SUCCESS);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    snprintf(path, sizeof path, "%d.tmp", rank);
    descriptors();
    pipes();
    streams();
    mpi_io();
    MPI_Finalize();
}
