/* MPI's calls that send from one rank to another. They stay with MPI, and are here only to be
 * counted for the profile. Without one, each is a test and a jump. */

/* Headers differ on whether this call's buffer is const, so theirs is put aside. */
#define MPI_Psend_init header_MPI_Psend_init
#define PMPI_Psend_init header_PMPI_Psend_init
#include "libcoll/mpi/traffic.h"
#undef MPI_Psend_init
#undef PMPI_Psend_init

int PMPI_Psend_init(const void *, int, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Info,
                    MPI_Request *);

/* MPI makes some of these calls out of others, through their PMPI_ names. */
#define COUNTED(name, parameters, arguments, counting)                                             \
    int MPI_##name(LIST parameters)                                                                \
    {                                                                                              \
        if (__builtin_expect(!profile_on, 1))                                                      \
            return PMPI(name)(LIST arguments);                                                     \
                                                                                                   \
        int error = PMPI(name)(LIST arguments);                                                    \
                                                                                                   \
        if (error == MPI_SUCCESS)                                                                  \
            (counting);                                                                            \
        return error;                                                                              \
    }                                                                                              \
    int PMPI_##name(LIST parameters)                                                               \
    {                                                                                              \
        return profile_on && bind_is_fortran(__builtin_return_address(0))                          \
                   ? MPI_##name(LIST arguments)                                                    \
                   : PMPI(name)(LIST arguments);                                                   \
    }

static void restart_all(int count, const MPI_Request *requests)
{
    for (int i = 0; i < count; i++)
        traffic_restart(requests[i]);
}

static void fetch_and_update(MPI_Win window, int target, MPI_Count count, MPI_Datatype type,
                             MPI_Op op)
{
    if (op != MPI_NO_OP)
        traffic_put(window, target, count, type);
    traffic_get(window, target, count, type);
}

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists */

/* A call, and its non-blocking twin. */
#define TWINS(name, iname, parameters, arguments, counting) \
    COUNTED(name, parameters, arguments, counting) \
    COUNTED(iname, (LIST parameters, MPI_Request *request), (LIST arguments, request), counting)

#define MESSAGE(Count) const void *in, Count count, MPI_Datatype type, int to, int tag
#define MESSAGE_ARGS in, count, type, to, tag
#define SENT(persistent) traffic_send(comm, to, count, type, persistent)

#define SEND_MODE(name, iname, c, Count) \
    TWINS(name##c, iname##c, (MESSAGE(Count), MPI_Comm comm), (MESSAGE_ARGS, comm), SENT(nullptr)) \
    COUNTED(name##_init##c, (MESSAGE(Count), MPI_Comm comm, MPI_Request *request), \
            (MESSAGE_ARGS, comm, request), SENT(request))

#define EXCHANGES(name, c, Count, Outcome) \
    COUNTED(name##c, (MESSAGE(Count), void *out, Count out_count, MPI_Datatype out_type, int from, \
                      int out_tag, MPI_Comm comm, Outcome *outcome), \
            (MESSAGE_ARGS, out, out_count, out_type, from, out_tag, comm, outcome), SENT(nullptr)) \
    COUNTED(name##_replace##c, (void *in, Count count, MPI_Datatype type, int to, int tag, int from, \
                                int out_tag, MPI_Comm comm, Outcome *outcome), \
            (MESSAGE_ARGS, from, out_tag, comm, outcome), SENT(nullptr))

#define BUFFER(name, Count) void *name, Count name##_count, MPI_Datatype name##_type
#define BUFFER_ARGS(name) name, name##_count, name##_type
#define TARGET(Count) int target, MPI_Aint displ, Count count, MPI_Datatype type
#define TARGET_ARGS target, displ, count, type

#define ONE_SIDED(c, Count) \
    TWINS(Put##c, Rput##c, (const BUFFER(in, Count), TARGET(Count), MPI_Win window), \
          (BUFFER_ARGS(in), TARGET_ARGS, window), traffic_put(window, target, count, type)) \
    TWINS(Get##c, Rget##c, (BUFFER(out, Count), TARGET(Count), MPI_Win window), \
          (BUFFER_ARGS(out), TARGET_ARGS, window), traffic_get(window, target, count, type)) \
    TWINS(Accumulate##c, Raccumulate##c, \
          (const BUFFER(in, Count), TARGET(Count), MPI_Op op, MPI_Win window), \
          (BUFFER_ARGS(in), TARGET_ARGS, op, window), traffic_put(window, target, count, type)) \
    TWINS(Get_accumulate##c, Rget_accumulate##c, \
          (const BUFFER(in, Count), BUFFER(out, Count), TARGET(Count), MPI_Op op, MPI_Win window), \
          (BUFFER_ARGS(in), BUFFER_ARGS(out), TARGET_ARGS, op, window), \
          fetch_and_update(window, target, count, type, op))

#define VARIED(name, Count, Displ, Type) \
    void *name, const Count name##_counts[], const Displ name##_displs[], Type name##_type
#define VARIED_ARGS(name) name, name##_counts, name##_displs, name##_type
#define EQUAL_SIDE .send = &(struct side){in, in_type, in_count, nullptr, nullptr}
#define VARIED_SIDE(type, is_wide) .wide = is_wide, .send = &(struct side){in, type, 0, in_counts, nullptr}

#if MPI_VERSION >= 4
#define PERSISTENT(name, parameters, arguments, counting) \
    COUNTED(name, (LIST parameters, MPI_Comm comm, MPI_Info info, MPI_Request *request), \
            (LIST arguments, comm, info, request), counting)
#else
#define PERSISTENT(...)
#endif

#define NEIGHBOR(name, c, parameters, arguments, ...) \
    TWINS(Neighbor_##name##c, Ineighbor_##name##c, (LIST parameters, MPI_Comm comm), \
          (LIST arguments, comm), (traffic_to_neighbours(comm, &(struct call){__VA_ARGS__}, nullptr))) \
    PERSISTENT(Neighbor_##name##_init##c, parameters, arguments, \
               (traffic_to_neighbours(comm, &(struct call){__VA_ARGS__}, request)))

#define NEIGHBORS(c, Count, Displ, is_wide) \
    NEIGHBOR(allgather, c, (const BUFFER(in, Count), BUFFER(out, Count)), \
             (BUFFER_ARGS(in), BUFFER_ARGS(out)), EQUAL_SIDE) \
    NEIGHBOR(alltoall, c, (const BUFFER(in, Count), BUFFER(out, Count)), \
             (BUFFER_ARGS(in), BUFFER_ARGS(out)), EQUAL_SIDE) \
    NEIGHBOR(allgatherv, c, (const BUFFER(in, Count), VARIED(out, Count, Displ, MPI_Datatype)), \
             (BUFFER_ARGS(in), VARIED_ARGS(out)), EQUAL_SIDE) \
    NEIGHBOR(alltoallv, c, \
             (const VARIED(in, Count, Displ, MPI_Datatype), VARIED(out, Count, Displ, MPI_Datatype)), \
             (VARIED_ARGS(in), VARIED_ARGS(out)), VARIED_SIDE(in_type, is_wide)) \
    NEIGHBOR(alltoallw, c, (const VARIED(in, Count, MPI_Aint, const MPI_Datatype *), \
                            VARIED(out, Count, MPI_Aint, const MPI_Datatype *)), \
             (VARIED_ARGS(in), VARIED_ARGS(out)), VARIED_SIDE(MPI_DATATYPE_NULL, is_wide), \
             .types = {in_type})

#define MESSAGES(c, Count, Displ, is_wide) \
    SEND_MODE(Send, Isend, c, Count) \
    SEND_MODE(Bsend, Ibsend, c, Count) \
    SEND_MODE(Ssend, Issend, c, Count) \
    SEND_MODE(Rsend, Irsend, c, Count) \
    EXCHANGES(Sendrecv, c, Count, MPI_Status) \
    ONE_SIDED(c, Count) \
    NEIGHBORS(c, Count, Displ, is_wide)

/* NOLINTEND(bugprone-macro-parentheses) */

MESSAGES(, int, int, false)
COUNTED(Start, (MPI_Request *request), (request), restart_all(1, request))
COUNTED(Startall, (int count, MPI_Request requests[]), (count, requests), restart_all(count, requests))
COUNTED(Fetch_and_op, (const void *in, void *out, MPI_Datatype type, int target, MPI_Aint displ,
                       MPI_Op op, MPI_Win window),
        (in, out, type, target, displ, op, window), fetch_and_update(window, target, 1, type, op))
COUNTED(Compare_and_swap, (const void *in, const void *old, void *out, MPI_Datatype type, int target,
                           MPI_Aint displ, MPI_Win window),
        (in, old, out, type, target, displ, window),
        fetch_and_update(window, target, 1, type, MPI_REPLACE))
COUNTED(Psend_init, (const void *in, int parts, MPI_Count count, MPI_Datatype type, int to, int tag,
                     MPI_Comm comm, MPI_Info info, MPI_Request *request),
        (in, parts, count, type, to, tag, comm, info, request),
        traffic_send(comm, to, parts * count, type, request))
#if MPI_VERSION >= 4
EXCHANGES(Isendrecv, , int, MPI_Request)
#endif
#ifdef HAS_LARGE_COUNTS
MESSAGES(_c, MPI_Count, MPI_Aint, true)
EXCHANGES(Isendrecv, _c, MPI_Count, MPI_Request)
#endif
