/* The calls that begin and end a program's use of MPI. */
#include "libcoll/mpi/channel.h"
#include "libcoll/mpi/datatype.h"
#include "libcoll/mpi/progress.h"
#include "libcoll/mpi/request.h"
#include "libcoll/mpi/roll_call.h"
#include "libcoll/mpi/stats.h"
#include "libcoll/mpi/traffic.h"

static void start_process(void)
{
    settings_read();
    datatypes_learn();
    coll_set_wait_hook(progress_mpi);
}

static int admit(MPI_Comm comm, bool is_world)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static atomic_bool admitted;
    int rank;

    pthread_once(&once, start_process);
    PMPI(Comm_rank)(comm, &rank);
    if (!atomic_exchange(&admitted, true) && rank == 0)
        stats_start();
    roll_call(comm);
    if (is_world) {
        channel_session_begins();
        traffic_start();
        pending_keep_spares(true);
    }
    return channel_admit(comm, is_world);
}

ENTRY(Init, (int *argc, char ***argv))
{
    int error = PMPI(Init)(argc, argv);

    return error ? error : admit(MPI_COMM_WORLD, true);
}

ENTRY(Init_thread, (int *argc, char ***argv, int required, int *provided))
{
    int error = PMPI(Init_thread)(argc, argv, required, provided);

    return error ? error : admit(MPI_COMM_WORLD, true);
}

/* The program's MPI may be newer than the header. */
#if MPI_VERSION < 4 && !(defined(OPEN_MPI) && OMPI_MAJOR_VERSION >= 5)
typedef void *MPI_Session;
int MPI_Session_init(MPI_Info, MPI_Errhandler, MPI_Session *);
int MPI_Session_finalize(MPI_Session *);
int MPI_Comm_create_from_group(MPI_Group, const char *, MPI_Info, MPI_Errhandler, MPI_Comm *);
#endif

ENTRY(Session_init, (MPI_Info info, MPI_Errhandler handler, MPI_Session *session))
{
    channel_session_begins();

    int error = PMPI(Session_init)(info, handler, session);

    if (error)
        channel_session_ended(false);
    return error;
}

ENTRY(Session_finalize, (MPI_Session * session))
{
    int error = PMPI(Session_finalize)(session);

    if (!error)
        channel_session_ended(false);
    return error;
}

ENTRY(Comm_create_from_group,
      (MPI_Group group, const char *tag, MPI_Info info, MPI_Errhandler handler, MPI_Comm *comm))
{
    int error = PMPI(Comm_create_from_group)(group, tag, info, handler, comm);

    return error || *comm == MPI_COMM_NULL ? error : admit(*comm, false);
}

/* MPI first runs the callbacks of MPI_COMM_SELF's attributes, and those may call collectives.
 * The profile is also written before, since some MPIs hang in there. */
ENTRY(Finalize, (void))
{
    pending_keep_spares(false);
    traffic_finish();

    int error = PMPI(Finalize)();

    traffic_finish();
    if (channel_session_ended(true))
        stats_print();
    return error;
}
