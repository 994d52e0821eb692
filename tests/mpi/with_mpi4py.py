"""Buffers, pickled objects, requests and an error, through mpi4py."""
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size

values = array("d", [rank + 1, 0.5])
world.Allreduce(MPI.IN_PLACE, values)
assert list(values) == [size * (size + 1) / 2, size / 2]

assert world.bcast({"from": rank}, root=1) == {"from": 1}
assert world.allgather("x" * rank) == ["x" * r for r in range(size)]
assert world.alltoall([(rank, r) for r in range(size)]) == [(r, rank) for r in range(size)]

top, heard = array("i", [rank]), array("i", [-1])
MPI.Request.Waitall([
    world.Irecv(heard, (rank - 1) % size),
    world.Iallreduce(MPI.IN_PLACE, top, MPI.MAX),
    world.Isend(array("i", [rank]), (rank + 1) % size),
])
assert (top[0], heard[0]) == (size - 1, (rank - 1) % size)

copy = world.Dup()
try:
    copy.Allreduce(MPI.IN_PLACE, array("i", [0] * (2 if rank == 1 else 1)))
except MPI.Exception as error:
    assert "count 2" in error.Get_error_string(), error
else:
    raise AssertionError("ranks that disagree got no error")
world.Barrier()
