#include "libcoll/mpi/report.h"

#include <coll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "coll: "
#define CODES_KEPT 64
#define CLASSES_MAX 16 /* more than the adapter uses */

/* MPI has few error codes to give and takes none back, so the oldest of a class are used again. */
static struct {
    pthread_mutex_t lock;
    struct ring {
        int class, codes[CODES_KEPT];
        unsigned next;
    } made[CLASSES_MAX];
    int own_class;
} codes = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void compose(char sentence[SENTENCE_MAX], const char *format, va_list arguments)
{
    char *rest = stpcpy(sentence, PREFIX);

    vsnprintf(rest, SENTENCE_MAX - strlen(PREFIX), format, arguments);
}

#define COMPOSE(sentence, format)                                                                  \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        compose(sentence, format, arguments);                                                      \
        va_end(arguments);                                                                         \
    } while (0)

/* One write, so that the lines of different ranks do not mix. */
static void print_line(const char *sentence)
{
    dprintf(STDERR_FILENO, "%s\n", sentence);
}

void say(const char *format, ...)
{
    char sentence[SENTENCE_MAX];

    COMPOSE(sentence, format);
    print_line(sentence);
}

void die(const char *format, ...)
{
    char sentence[SENTENCE_MAX];

    COMPOSE(sentence, format);
    print_line(sentence);
    /* Exit handlers may call MPI, which another thread may be stuck in. */
    _exit(EXIT_FAILURE);
}

/* MPICH 4.0 loses the text of a code that is added to a predefined class. The sentence matters
 * more, so there all errors share a class of our own. */
static void try_predefined_class(void)
{
    char text[MPI_MAX_ERROR_STRING];
    int code, length;

    PMPI(Add_error_code)(MPI_ERR_OTHER, &code);
    PMPI(Add_error_string)(code, PREFIX);
    PMPI(Error_string)(code, text, &length);
    if (strcmp(text, PREFIX) != 0) {
        PMPI(Add_error_class)(&codes.own_class);
        PMPI(Add_error_string)(codes.own_class, PREFIX "a collective failed");
    }
}

static int take_code(int class)
{
    if (!codes.made[0].class)
        try_predefined_class();
    if (codes.own_class)
        class = codes.own_class;

    struct ring *ring = codes.made;

    while (ring->class && ring->class != class && ring < &codes.made[CLASSES_MAX - 1])
        ring++;
    ring->class = class;

    int *code = &ring->codes[ring->next++ % CODES_KEPT];

    if (!*code)
        PMPI(Add_error_code)(class, code);
    return *code;
}

int error_make(int class, const char *format, ...)
{
    char sentence[SENTENCE_MAX];

    COMPOSE(sentence, format);
    if (strlen(sentence) >= MPI_MAX_ERROR_STRING) {
        print_line(sentence);
        memcpy(sentence + MPI_MAX_ERROR_STRING - sizeof("..."), "...", sizeof("..."));
    }
    pthread_mutex_lock(&codes.lock);

    int code = take_code(class);

    PMPI(Add_error_string)(code, sentence);
    pthread_mutex_unlock(&codes.lock);
    return code;
}

int error_from_coll(int result)
{
    int class = result == COLL_EINVAL      ? MPI_ERR_ARG
                : result == COLL_ENOMEM    ? MPI_ERR_NO_MEM
                : result == COLL_EMISMATCH ? MPI_ERR_NOT_SAME
                                           : MPI_ERR_OTHER;

    return error_make(class, "%s", coll_last_error());
}

/* Open MPI's fatal handler sends its message to mpirun, which often loses it as the job ends. */
static void print_if_fatal(MPI_Comm comm, int code)
{
    char sentence[MPI_MAX_ERROR_STRING];
    MPI_Errhandler handler;
    int length;

    PMPI(Comm_get_errhandler)(comm, &handler);
    if (handler == MPI_ERRORS_ARE_FATAL && PMPI(Error_string)(code, sentence, &length) == 0)
        print_line(sentence);
    PMPI(Errhandler_free)(&handler);
}

int error_raise(MPI_Comm comm, int code)
{
    print_if_fatal(comm, code);
    PMPI(Comm_call_errhandler)(comm, code);
    return code;
}
