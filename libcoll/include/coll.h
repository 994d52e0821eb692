/* libcoll: collective communication through the node's colld.
 *
 * Results.   Calls return COLL_OK or a negative COLL_E*. The library never prints or exits.
 * Order.     All ranks of a communicator make the same collective calls in the same order. Blocking
 *            and non-blocking calls match each other.
 * Threads.   Any thread may make any call. The program decides the order of the collectives on
 *            one communicator, and lets one thread at a time test or wait for a given request.
 * Failure.   COLL_EMISMATCH, COLL_EPEER, COLL_ETIMEOUT and COLL_EABORTED end a communicator: that
 *            call and all later ones fail, and earlier ones still finish. After COLL_EMISMATCH no
 *            output holds data from the call. After the others, outputs are undefined.
 * Bad input. A collective that returns COLL_EINVAL still takes its place in the order. If every
 *            rank's call was invalid, the communicator goes on; otherwise the other ranks get
 *            COLL_EMISMATCH.
 * Fork.      A child inherits no communicator, and gets a copy-on-write view of coll_mem_alloc()
 *            memory. */
#ifndef COLL_H
#define COLL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define COLL_VERSION "0.1.0"

typedef struct coll_comm coll_comm;
typedef struct coll_request coll_request;

enum {
    COLL_OK = 0,
    COLL_EINVAL = -1,    /* a bad argument or setting */
    COLL_ENODAEMON = -2, /* no daemon listens, or its node takes no ranks */
    COLL_EMISMATCH = -3, /* ranks disagree about a call */
    COLL_EPEER = -4,     /* a rank or node that the call needs is gone */
    COLL_ETIMEOUT = -5,  /* COLL_TIMEOUT ran out */
    COLL_ENOMEM = -6,    /* memory, descriptors or a quota ran out */
    COLL_EABORTED = -7,  /* by coll_abort() or collctl abort */
    COLL_EVERSION = -8,  /* the library and the daemon cannot talk */
};

typedef enum coll_type {
    COLL_I8 = 0,
    COLL_I16 = 1,
    COLL_I32 = 2,
    COLL_I64 = 3,
    COLL_U8 = 4,
    COLL_U16 = 5,
    COLL_U32 = 6,
    COLL_U64 = 7,
    COLL_F16 = 8,  /* accumulates in fp32 and rounds once */
    COLL_BF16 = 9, /* likewise */
    COLL_F32 = 10,
    COLL_F64 = 11,
    /* For COLL_MINLOC and COLL_MAXLOC: struct { T value; int32_t index; }, with C's padding. */
    COLL_I32_LOC = 12,
    COLL_I64_LOC = 13,
    COLL_F32_LOC = 14,
    COLL_F64_LOC = 15,
} coll_type;

typedef enum coll_op {
    COLL_SUM = 0, /* integers wrap */
    COLL_PROD = 1,
    COLL_MIN = 2, /* a NaN anywhere gives NaN; -0 is below +0 */
    COLL_MAX = 3,
    COLL_AVG = 4,  /* for integers, the exact mean rounded toward zero */
    COLL_BAND = 5, /* the bitwise and logical operations take integers only */
    COLL_BOR = 6,
    COLL_BXOR = 7,
    COLL_LAND = 8, /* logical results are 0 or 1 */
    COLL_LOR = 9,
    COLL_LXOR = 10,
    COLL_SUM_REPRODUCIBLE = 11, /* the bits depend only on the set of values summed */
    COLL_MINLOC = 12,           /* ties go to the lowest index */
    COLL_MAXLOC = 13,
} coll_op;

/* The full sentence for this thread's last failure. Valid until its next one. */
const char *coll_last_error(void);
const char *coll_strerror(int code);

/* ---- Communicators ---- */

/* Joins the job that the launcher started; with no launcher, this process is rank 0 of 1. Waits for
 * all ranks, for COLL_TIMEOUT seconds or else 300.
 *
 * With COLL_PROFILE=FILE, the traffic of 'world' and of all that is made from it goes into FILE,
 * for collctl map. COLL_EINVAL if FILE cannot be written. A rank adds its lines when it frees
 * 'world', which gives COLL_ENOMEM if they do not fit, and when it exits. */
int coll_init(coll_comm **world);

/* Checks that a daemon serves this process. Local: involves no other rank. */
int coll_connect(void);

typedef struct coll_id {
    uint8_t bytes[16];
} coll_id;

/* Makes a random id, which the caller passes to the other ranks by any means. Local. */
int coll_id_create(coll_id *id);

/* Joins the 'size' processes of this user that give the same id. Waits as coll_init() does. */
int coll_comm_create(const coll_id *id, int rank, int size, coll_comm **comm);

/* Collective. Ranks of one color form a communicator, ordered by key and then by rank. A negative
 * color joins none, and gets NULL. */
int coll_split(coll_comm *comm, int color, int key, coll_comm **part);

/* Local. Refuses while requests are unfinished, unless the communicator failed. Accepts NULL. */
int coll_comm_free(coll_comm *comm);

/* Fails every rank's unfinished and later calls with COLL_EABORTED. Any thread may call it. It also
 * ends a wait of this process in coll_shrink() or coll_agree() on 'comm', but no later one. */
int coll_abort(coll_comm *comm);

int coll_rank(const coll_comm *comm);
int coll_size(const coll_comm *comm);

/* ---- Surviving failures ----
 *
 * A call that fails on one rank may have succeeded on another. These three work on a communicator
 * that has failed, and on one that has not. The first two are collective over the survivors: the
 * ranks that are alive, within reach and have not freed 'comm'. They wait for all of those, through
 * any further failure, and all get the same answer. After a split of the network, each side has its
 * own survivors, so compare their number with the old size before going on. */

/* A new communicator of the survivors, in their old order. 'comm' remains to be freed. */
int coll_shrink(coll_comm *comm, coll_comm **alive);

/* Replaces *flags with the bitwise AND of the survivors' flags. */
int coll_agree(coll_comm *comm, uint64_t *flags);

/* The ranks that the last coll_shrink() or coll_agree() on 'comm' found missing, ascending. Stores
 * the first 'max', and returns how many there are. Local. */
int coll_failed_ranks(const coll_comm *comm, int *ranks, int max);

/* ---- Collectives ----
 *
 * Buffers need no alignment. One that a rank does not use, or that holds no elements, may be NULL.
 * in == out means in place for reduce, allreduce, scan, exscan and alltoall. Where one buffer is a
 * block of the other, in place means that it points at this rank's block. Any other overlap is
 * invalid. A rank that receives nothing may return before the others have called. */

int coll_barrier(coll_comm *comm);
int coll_bcast(coll_comm *comm, void *buf, size_t count, coll_type type, int root);
int coll_reduce(coll_comm *comm, const void *in, void *out, size_t count, coll_type type,
                coll_op op, int root);
int coll_allreduce(coll_comm *comm, const void *in, void *out, size_t count, coll_type type,
                   coll_op op);
/* Rank r gets the reduction of ranks 0 to r. */
int coll_scan(coll_comm *comm, const void *in, void *out, size_t count, coll_type type, coll_op op);
/* Rank r gets the reduction of ranks 0 to r - 1. Rank 0's output is left alone. */
int coll_exscan(coll_comm *comm, const void *in, void *out, size_t count, coll_type type,
                coll_op op);

/* Here count is the elements in one rank's block. */
int coll_gather(coll_comm *comm, const void *in, void *out, size_t count, coll_type type, int root);
int coll_scatter(coll_comm *comm, const void *in, void *out, size_t count, coll_type type,
                 int root);
int coll_allgather(coll_comm *comm, const void *in, void *out, size_t count, coll_type type);
int coll_alltoall(coll_comm *comm, const void *in, void *out, size_t count, coll_type type);
int coll_reduce_scatter(coll_comm *comm, const void *in, void *out, size_t count, coll_type type,
                        coll_op op);

/* Variable counts. Rank r's block has counts[r] elements and starts displs[r] elements into the
 * buffer; NULL displs packs the blocks in rank order. Only the root's arrays matter in gatherv and
 * scatterv. The arrays are copied before the call returns. Empty blocks send nothing. In place,
 * alltoallv needs the same counts and displacements on both sides. */
int coll_gatherv(coll_comm *comm, const void *in, size_t count, void *out, const size_t *counts,
                 const size_t *displs, coll_type type, int root);
int coll_scatterv(coll_comm *comm, const void *in, const size_t *counts, const size_t *displs,
                  void *out, size_t count, coll_type type, int root);
int coll_allgatherv(coll_comm *comm, const void *in, void *out, const size_t *counts,
                    const size_t *displs, coll_type type);
int coll_alltoallv(coll_comm *comm, const void *in, const size_t *in_counts,
                   const size_t *in_displs, void *out, const size_t *out_counts,
                   const size_t *out_displs, coll_type type);
int coll_reduce_scatterv(coll_comm *comm, const void *in, void *out, const size_t *counts,
                         coll_type type, coll_op op);

/* ---- Virtual topologies ----
 *
 * A communicator in which each rank has a list of sources and a list of destinations. It takes
 * every other collective too. Making one is collective over 'comm'. With 'reorder', the daemon
 * numbers the processes anew so that neighbours lie close in the fabric, and never farther in sum
 * than before; ask coll_rank() afterwards. Reordering takes up to 1,048,576 edges. Arguments that
 * differ between ranks, and edges that one end does not list, give COLL_EINVAL on all ranks. */

#define COLL_NO_RANK (-1) /* the neighbour beyond a border */
#define COLL_DIMS_MAX 32
#define COLL_NEIGHBORS_MAX 4096 /* sources of a rank, and likewise destinations */

/* Fills in the sides that are 0, descending and as even as can be, for a grid of 'size'. Local. */
int coll_cart_dims(int size, int n_dims, int *dims);

/* A grid, whose ranks count with the last dimension fastest. NULL 'periodic' means that no
 * dimension wraps. If the grid is smaller than 'comm', the processes that are left over get NULL.
 * Sources and destinations alike are, for each dimension, the rank below and then the rank above.
 */
int coll_cart_create(coll_comm *comm, int n_dims, const int *dims, const bool *periodic,
                     bool reorder, coll_comm **cart);

/* These three are local. Coordinates wrap in periodic dimensions. A shift gives the ranks 'steps'
 * below and above this one, or COLL_NO_RANK. */
int coll_cart_coords(const coll_comm *cart, int rank, int *coords);
int coll_cart_rank(const coll_comm *cart, const int *coords, int *rank);
int coll_cart_shift(const coll_comm *cart, int dim, int steps, int *source, int *destination);

/* Rank r of 'comm' describes rank r of the graph, whichever process that turns out to be. A list
 * may hold the rank itself, repeats and COLL_NO_RANK. 'weights' is the traffic to each destination,
 * in any unit, or NULL for the same to all. */
int coll_graph_create(coll_comm *comm, int n_sources, const int *sources, int n_destinations,
                      const int *destinations, const size_t *weights, bool reorder,
                      coll_comm **graph);

typedef enum coll_direction {
    COLL_SOURCES = 0,
    COLL_DESTINATIONS = 1,
} coll_direction;

/* This rank's list. Stores the first 'max', and returns how many there are. Local. */
int coll_neighbors(const coll_comm *comm, coll_direction direction, int *ranks, int max);

/* Neighbour collectives. The output has a block for each source. The input has one for each
 * destination, or in the allgathers one for all of them. Blocks of COLL_NO_RANK keep their place,
 * and are neither read nor written. In a grid, what goes down arrives as the block from above, even
 * in a periodic dimension of 1 or 2 ranks. In a graph, repeated edges pair up in order. The buffers
 * may lie in one array, but no output block may overlap an input block.
 *
 * All ranks make the call, but each waits only for the ranks of its own node and of its neighbours'
 * nodes. So when ranks disagree, one that is farther away may finish this call and fail a later
 * one, and an output may hold the data of sources that agree with its rank. */
int coll_neighbor_allgather(coll_comm *comm, const void *in, void *out, size_t count,
                            coll_type type);
int coll_neighbor_alltoall(coll_comm *comm, const void *in, void *out, size_t count,
                           coll_type type);
int coll_neighbor_allgatherv(coll_comm *comm, const void *in, size_t count, void *out,
                             const size_t *counts, const size_t *displs, coll_type type);
int coll_neighbor_alltoallv(coll_comm *comm, const void *in, const size_t *in_counts,
                            const size_t *in_displs, void *out, const size_t *out_counts,
                            const size_t *out_displs, coll_type type);

/* ---- Non-blocking twins ----
 *
 * They never wait for a peer, and advance in the daemon while the caller computes. The buffers
 * belong to the library until the request completes. On an error, *request is NULL.
 *
 * Up to 128 calls of one communicator advance without the application, counted from the oldest that
 * some rank of the node has not completed. Later ones start only inside a call to the library, such
 * as coll_wait(), coll_test() or coll_progress(). */

int coll_ibarrier(coll_comm *comm, coll_request **request);
int coll_ibcast(coll_comm *comm, void *buf, size_t count, coll_type type, int root,
                coll_request **request);
int coll_ireduce(coll_comm *comm, const void *in, void *out, size_t count, coll_type type,
                 coll_op op, int root, coll_request **request);
int coll_iallreduce(coll_comm *comm, const void *in, void *out, size_t count, coll_type type,
                    coll_op op, coll_request **request);
int coll_iscan(coll_comm *comm, const void *in, void *out, size_t count, coll_type type, coll_op op,
               coll_request **request);
int coll_iexscan(coll_comm *comm, const void *in, void *out, size_t count, coll_type type,
                 coll_op op, coll_request **request);
int coll_igather(coll_comm *comm, const void *in, void *out, size_t count, coll_type type, int root,
                 coll_request **request);
int coll_iscatter(coll_comm *comm, const void *in, void *out, size_t count, coll_type type,
                  int root, coll_request **request);
int coll_iallgather(coll_comm *comm, const void *in, void *out, size_t count, coll_type type,
                    coll_request **request);
int coll_ialltoall(coll_comm *comm, const void *in, void *out, size_t count, coll_type type,
                   coll_request **request);
int coll_ireduce_scatter(coll_comm *comm, const void *in, void *out, size_t count, coll_type type,
                         coll_op op, coll_request **request);
int coll_igatherv(coll_comm *comm, const void *in, size_t count, void *out, const size_t *counts,
                  const size_t *displs, coll_type type, int root, coll_request **request);
int coll_iscatterv(coll_comm *comm, const void *in, const size_t *counts, const size_t *displs,
                   void *out, size_t count, coll_type type, int root, coll_request **request);
int coll_iallgatherv(coll_comm *comm, const void *in, void *out, const size_t *counts,
                     const size_t *displs, coll_type type, coll_request **request);
int coll_ialltoallv(coll_comm *comm, const void *in, const size_t *in_counts,
                    const size_t *in_displs, void *out, const size_t *out_counts,
                    const size_t *out_displs, coll_type type, coll_request **request);
int coll_ireduce_scatterv(coll_comm *comm, const void *in, void *out, const size_t *counts,
                          coll_type type, coll_op op, coll_request **request);
int coll_ineighbor_allgather(coll_comm *comm, const void *in, void *out, size_t count,
                             coll_type type, coll_request **request);
int coll_ineighbor_alltoall(coll_comm *comm, const void *in, void *out, size_t count,
                            coll_type type, coll_request **request);
int coll_ineighbor_allgatherv(coll_comm *comm, const void *in, size_t count, void *out,
                              const size_t *counts, const size_t *displs, coll_type type,
                              coll_request **request);
int coll_ineighbor_alltoallv(coll_comm *comm, const void *in, const size_t *in_counts,
                             const size_t *in_displs, void *out, const size_t *out_counts,
                             const size_t *out_displs, coll_type type, coll_request **request);

/* Completion frees the request, on error too. Requests may complete in any order. */
int coll_wait(coll_request *request);
int coll_test(coll_request *request, bool *done);

/* Does this process's share of all unfinished requests, and completes none. Never waits. */
void coll_progress(void);

/* A non-blocking descriptor for event loops, readable when a request of 'comm' may have advanced.
 * Test a request once after starting it. On each wake-up, read the descriptor until it is empty and
 * then test the unfinished requests. The communicator owns the descriptor. */
int coll_comm_fd(coll_comm *comm, int *fd);

/* Has waiting calls run 'hook', with no lock held, to keep another library moving: after 1 ms, and
 * less often as a wait grows, down to every 4 ms. NULL removes it. */
void coll_set_wait_hook(void (*hook)(void));

/* ---- Memory ---- */

/* Page-aligned memory that moves without a copy, in any communicator of the job. Local; valid until
 * freed, even after 'comm' is. */
int coll_mem_alloc(coll_comm *comm, size_t bytes, void **buf);
int coll_mem_free(void *buf);

#ifdef __cplusplus
}
#endif
#endif
