/* Unusual ways for a program to start. The one argument names a way. */
#include <locale.h>

#include "tests/mpi/check.h"

static void check_count(MPI_Comm comm)
{
    int size, count = 0;

    MPI_Comm_size(comm, &size);
    MPI_Allreduce(&(int){1}, &count, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQUAL(count, size);
}

static int in_own_locale(void)
{
    CHECK(setlocale(LC_ALL, ""), "the locale is missing");
    MPI_Init(nullptr, nullptr);
    check_count(WORLD);
    return MPI_Finalize();
}

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
static MPI_Comm comm_of(MPI_Session session, const char *set)
{
    MPI_Group group;
    MPI_Comm comm;

    MPI_Group_from_session_pset(session, set, &group);
    MPI_Comm_create_from_group(group, set, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    return comm;
}

static int in_a_session(const char *way)
{
    MPI_Session session;
    MPI_Comm copy;

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);

    MPI_Comm comm = comm_of(session, "mpi://WORLD");

    MPI_Comm_dup(comm, &copy);
    check_count(comm);
    MPI_Comm_free(&comm);
    /* An unused duplicate is all that is left, and only one rank makes another communicator. */
    if (strcmp(way, "uneven") == 0 && rank_in(copy) == 0) {
        comm = comm_of(session, "mpi://SELF");
        MPI_Comm_free(&comm);
    }
    if (strcmp(way, "outlives-world") == 0) {
        MPI_Init(nullptr, nullptr);
        MPI_Finalize();
    }
    check_count(copy);
    MPI_Comm_free(&copy);
    return MPI_Session_finalize(&session);
}
#else
static int in_a_session(const char *way)
{
    printf("this MPI has no sessions, to try '%s' in\n", way);
    return EXIT_SUCCESS;
}
#endif

int main(int argc, char **argv)
{
    if (argc != 2)
        return EXIT_FAILURE;
    return strcmp(argv[1], "locale") == 0 ? in_own_locale() : in_a_session(argv[1]);
}
