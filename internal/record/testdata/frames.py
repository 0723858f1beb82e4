"""Needs nothing but Open MPI's library, so that any Python can run it. The tests find lines by the words in their comments."""
import ctypes
import os
import select
import time
import zlib

library = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
world = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.in_dll(library, "ompi_mpi_comm_world")))


def logged(function):
    def wrapper(*arguments):
        return function(*arguments)
    return wrapper


@logged
def spin(depth: int = 3) -> None:
    if depth > 0:
        return spin(depth - 1)
    end = time.thread_time() + 0.2
    while time.thread_time() < end: sum([i * i for i in range(5000)])  # spins


def squeeze() -> None:
    data, end = os.urandom(1 << 18), time.thread_time() + 0.4
    while time.thread_time() < end:
        zlib.compress(data)  # compresses


def größe() -> None:
    select.epoll().poll(0.3)  # blocks


@logged
def meet() -> None:
    library.MPI_Barrier(world)  # first
    spin()
    for _ in range(2):
        library.MPI_Barrier(world)  # second


library.MPI_Init(None, None)
meet()
squeeze()
größe()
library.MPI_Finalize()
