"""Two ranks swap a buffer whose tag is its length in ints, and then use pickled objects."""
import ctypes
from array import array

from mpi4py import MPI

comm = MPI.COMM_WORLD.Dup()
peer = 1 - comm.rank
recorder = ctypes.CDLL(None)
recorder.longpole_v1_begin(b"swap")
comm.Sendrecv_replace(array("i", [1, 2, 3]), peer, 3)
recorder.longpole_v1_end(b"swap")
request = comm.isend({"from": comm.rank}, peer, tag=0)
assert comm.recv() == {"from": peer}
request.wait()
assert comm.allgather(comm.rank) == [0, 1]
if comm.rank == 0:
    print("4 messages")
