#include "libcoll/mpi/roster.h"

#include <pthread.h>
#include <stdlib.h>

#include "libcoll/mpi/report.h"

/* Keeps two threads from each setting an attribute, which would free the first one's. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int comm_key, window_key;

static int copy_nothing_of_comm(MPI_Comm comm, int key, void *state, void *in, void *out, int *copy)
{
    (void)comm, (void)key, (void)state, (void)in, (void)out;
    *copy = 0;
    return MPI_SUCCESS;
}

static int copy_nothing_of_window([[maybe_unused]] MPI_Win win, int key, void *state, void *in,
                                  void *out, int *copy)
{
    return copy_nothing_of_comm(MPI_COMM_NULL, key, state, in, out, copy);
}

static int free_with_comm(MPI_Comm comm, int key, void *roster, void *state)
{
    (void)comm, (void)key, (void)state;
    free(roster);
    return MPI_SUCCESS;
}

static int free_with_window([[maybe_unused]] MPI_Win window, int key, void *roster, void *state)
{
    return free_with_comm(MPI_COMM_NULL, key, roster, state);
}

void rosters_start(void)
{
    PMPI(Comm_create_keyval)(copy_nothing_of_comm, free_with_comm, &comm_key, nullptr);
    PMPI(Win_create_keyval)(copy_nothing_of_window, free_with_window, &window_key, nullptr);
}

struct roster *roster_create(MPI_Group group, int spare)
{
    MPI_Group world;
    int size;

    PMPI(Group_size)(group, &size);

    struct roster *roster = calloc(1, sizeof(*roster) + ((size_t)size + spare) * sizeof(int));
    int *own = calloc(size, sizeof(*own));

    if (!roster || !own)
        die("out of memory");
    for (int rank = 0; rank < size; rank++)
        own[rank] = rank;
    roster->size = size;
    PMPI(Comm_group)(MPI_COMM_WORLD, &world);
    PMPI(Group_translate_ranks)(group, size, own, world, roster->ranks);
    PMPI(Group_free)(&world);
    PMPI(Group_free)(&group);
    free(own);
    return roster;
}

static struct roster *list_cartesian(MPI_Comm comm, MPI_Group group)
{
    int dims;

    PMPI(Cartdim_get)(comm, &dims);

    struct roster *roster = roster_create(group, 2 * dims);
    int *next = roster->ranks + roster->size;

    roster->degree = 2 * dims;
    for (int dim = 0; dim < dims; dim++, next += 2)
        PMPI(Cart_shift)(comm, dim, 1, next, next + 1);
    return roster;
}

static struct roster *list_graph(MPI_Comm comm, MPI_Group group)
{
    int rank, degree;

    PMPI(Comm_rank)(comm, &rank);
    PMPI(Graph_neighbors_count)(comm, rank, &degree);

    struct roster *roster = roster_create(group, degree);

    roster->degree = degree;
    PMPI(Graph_neighbors)(comm, rank, degree, roster->ranks + roster->size);
    return roster;
}

static struct roster *list_distributed_graph(MPI_Comm comm, MPI_Group group)
{
    int in, out, weighted;

    PMPI(Dist_graph_neighbors_count)(comm, &in, &out, &weighted);

    /* MPI insists on room for the sources and the weights too. */
    struct roster *roster = roster_create(group, 2 * (in + out));
    int *destinations = roster->ranks + roster->size, *sources = destinations + out;

    roster->degree = out;
    PMPI(Dist_graph_neighbors)(comm, in, sources, sources + in, out, destinations,
                               sources + in + in);
    return roster;
}

static struct roster *list_comm(MPI_Comm comm)
{
    MPI_Group group;
    int inter, topology;

    PMPI(Comm_test_inter)(comm, &inter);
    if (inter) {
        PMPI(Comm_remote_group)(comm, &group);

        struct roster *roster = roster_create(group, 0);

        roster->inter = true;
        return roster;
    }
    PMPI(Comm_group)(comm, &group);
    PMPI(Topo_test)(comm, &topology);
    return topology == MPI_CART         ? list_cartesian(comm, group)
           : topology == MPI_GRAPH      ? list_graph(comm, group)
           : topology == MPI_DIST_GRAPH ? list_distributed_graph(comm, group)
                                        : roster_create(group, 0);
}

const struct roster *roster_of_comm(MPI_Comm comm)
{
    struct roster *roster;
    int found;

    pthread_mutex_lock(&lock);
    PMPI(Comm_get_attr)(comm, comm_key, &roster, &found);
    if (!found) {
        roster = list_comm(comm);
        PMPI(Comm_set_attr)(comm, comm_key, roster);
    }
    pthread_mutex_unlock(&lock);
    return roster;
}

const struct roster *roster_of_window(MPI_Win window)
{
    struct roster *roster;
    MPI_Group group;
    int found;

    pthread_mutex_lock(&lock);
    PMPI(Win_get_attr)(window, window_key, &roster, &found);
    if (!found) {
        PMPI(Win_get_group)(window, &group);
        roster = roster_create(group, 0);
        PMPI(Win_set_attr)(window, window_key, roster);
    }
    pthread_mutex_unlock(&lock);
    return roster;
}
