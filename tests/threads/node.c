/* A whole node in one process, for ThreadSanitizer: the daemon is a thread, and so is each rank.
 *
 *     node FIRST_RANK RANKS SIZE DAEMON_OPTION...
 *
 * The sanitizer knows memory by its address, so a board or an arena that the daemon and each rank
 * mapped for themselves would hide every race. The linker's --wrap gives them all one mapping. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/serve/server.h"
#include "tests/programs/support/expect.h"
#include "tests/programs/support/trial.h"

#define THREADS_MAX 8
#define MAPPINGS_MAX 64

static struct options options;
static int size;

static pthread_mutex_t mappings_lock = PTHREAD_MUTEX_INITIALIZER;
static struct mapping {
    ino_t file;
    off_t offset;
    void *start;
} mappings[MAPPINGS_MAX], *mappings_end = mappings;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
void *__real_mmap(void *at, size_t bytes, int protection, int flags, int fd, off_t offset);
int __real_munmap(void *start, size_t bytes);

void *__wrap_mmap(void *at, size_t bytes, int protection, int flags, int fd, off_t offset)
{
    struct mapping *known = mappings;
    struct stat file;

    if (!(flags & MAP_SHARED) || fstat(fd, &file) < 0)
        return __real_mmap(at, bytes, protection, flags, fd, offset);
    pthread_mutex_lock(&mappings_lock);
    while (known < mappings_end && (known->file != file.st_ino || known->offset != offset))
        known++;
    EXPECT(known < mappings + MAPPINGS_MAX);
    if (known == mappings_end)
        *mappings_end++ = (struct mapping){file.st_ino, offset,
                                           __real_mmap(at, bytes, protection, flags, fd, offset)};
    pthread_mutex_unlock(&mappings_lock);
    return known->start;
}

int __wrap_munmap(void *start, size_t bytes)
{
    bool shared = false;

    pthread_mutex_lock(&mappings_lock);
    for (const struct mapping *known = mappings; known < mappings_end; known++)
        shared |= known->start == start;
    pthread_mutex_unlock(&mappings_lock);
    return shared ? 0 : __real_munmap(start, bytes);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void *serve(void *unused)
{
    struct error err;

    EXPECT(server_run(&options, &err) == 0);
    return unused;
}

/* Each collective with a small, a medium and a windowed count. The ranks differ in the kind of
 * memory and in whether they block. */
static void *be_rank(void *number)
{
    static const size_t counts[] = {3, 3000, 80000};
    int rank = *(int *)number;
    coll_comm *comm;

    EXPECT_OK(coll_comm_create(&(coll_id){{1}}, rank, size, &comm));
    for (unsigned i = 0; i < 3 * COLLECTIVES * LENGTH(counts); i++) {
        uint64_t choice = hash_mix(i, rank);
        struct recipe recipe = {.collective = i % COLLECTIVES,
                                .how = {.type = COLL_I64, .op = COLL_SUM},
                                .root = (int)(i / 7 % size),
                                .seed = i,
                                .count = counts[i / COLLECTIVES % LENGTH(counts)],
                                .in_memory = choice & 1,
                                .out_memory = choice >> 1 & 1};
        struct trial *trial = trial_prepare(comm, &recipe);
        coll_request *request = nullptr;

        EXPECT_OK(trial_call(trial, choice & 4 ? &request : nullptr));
        if (request)
            EXPECT_OK(coll_wait(request));
        EXPECT(!trial_finish(trial, COLL_OK));
    }
    EXPECT_OK(coll_comm_free(comm));
    return nullptr;
}

static int number(const char *text)
{
    return (int)strtol(text, nullptr, 10);
}

int main(int argc, char **argv)
{
    pthread_t daemon, threads[THREADS_MAX];
    int ranks[THREADS_MAX];
    struct error err;

    EXPECT(argc > 4 && options_read(argc - 3, argv + 3, &options, &err) == OPTIONS_RUN);

    int first = number(argv[1]), n = number(argv[2]);

    size = number(argv[3]);
    EXPECT(n <= THREADS_MAX && setenv("COLL_SOCKET", options.socket, 1) == 0);
    EXPECT(pthread_create(&daemon, nullptr, serve, nullptr) == 0);
    while (coll_connect() != COLL_OK)
        usleep(10000);
    for (int i = 0; i < n; i++) {
        ranks[i] = first + i;
        EXPECT(pthread_create(&threads[i], nullptr, be_rank, &ranks[i]) == 0);
    }
    for (int i = 0; i < n; i++)
        pthread_join(threads[i], nullptr);

    /* The other node may still need this daemon, so the test says when to stop. */
    puts("done");
    fflush(stdout);
    pthread_join(daemon, nullptr);
    return 0;
}
