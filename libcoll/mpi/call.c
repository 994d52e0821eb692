#include "libcoll/mpi/call.h"

const struct shape shapes[KINDS] = {
    [BARRIER] = {"Barrier"},
    [BCAST] = {"Bcast", .root_sends = true},
    [REDUCE] = {"Reduce", .reduces = true, .root_receives = true},
    [ALLREDUCE] = {"Allreduce", .reduces = true},
    [SCAN] = {"Scan", .reduces = true},
    [EXSCAN] = {"Exscan", .reduces = true},
    [GATHER] = {"Gather", .recv = EQUAL_BLOCKS, .root_receives = true},
    [SCATTER] = {"Scatter", .send = EQUAL_BLOCKS, .root_sends = true},
    [ALLGATHER] = {"Allgather", .recv = EQUAL_BLOCKS},
    [ALLTOALL] = {"Alltoall", .send = EQUAL_BLOCKS, .recv = EQUAL_BLOCKS},
    [REDUCE_SCATTER_BLOCK] = {"Reduce_scatter_block", .send = EQUAL_BLOCKS, .reduces = true},
    [GATHERV] = {"Gatherv", .recv = VARIED_BLOCKS, .root_receives = true},
    [SCATTERV] = {"Scatterv", .send = VARIED_BLOCKS, .root_sends = true},
    [ALLGATHERV] = {"Allgatherv", .recv = VARIED_BLOCKS},
    [ALLTOALLV] = {"Alltoallv", .send = VARIED_BLOCKS, .recv = VARIED_BLOCKS},
    [REDUCE_SCATTER] = {"Reduce_scatter", .send = VARIED_BLOCKS, .reduces = true},
    [ALLTOALLW] = {"Alltoallw"},
};
