#include "libcoll/core/profile.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "libcoll/core/table.h"

/* For each rank, so that the file never grows as their square. */
#define COLLECTIVE_PARTNERS_MAX 64

struct entry {
    uint32_t kind, source, destination;
    uint64_t bytes, messages;
};

bool profile_on;

static struct {
    pthread_mutex_t lock;
    char path[PATH_MAX];
    pid_t owner; /* a forked child inherits the counts, and must not write them */
    uint32_t rank, ranks;
    struct table entries;
    bool incomplete;
} profile = {.lock = PTHREAD_MUTEX_INITIALIZER};

const char *profile_wanted(void)
{
    const char *path = getenv("COLL_PROFILE");

    return path && *path ? path : nullptr;
}

const char *profile_path(void)
{
    return profile.path;
}

static bool cannot_write(const char *path, struct error *err)
{
    return fail(err, false,
                "rank %u cannot write the profile %.300s: %m; set COLL_PROFILE to a file that all "
                "nodes share and you may write",
                profile.rank, path);
}

bool profile_start(const char *path, uint32_t rank, uint32_t ranks, struct error *err)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC | (rank == 0 ? O_CREAT | O_TRUNC : 0), 0666);
    bool written = fd >= 0 && (rank > 0 ||
                               dprintf(fd, "# ranks %u\n# SOURCE DESTINATION BYTES MESSAGES KIND\n",
                                       ranks) > 0);

    profile.rank = rank;
    profile.ranks = ranks;
    profile.owner = getpid();
    if (fd >= 0 && close(fd) < 0)
        written = false;
    /* The program may change its directory before it ends. */
    profile_on = written && realpath(path, profile.path);
    return profile_on || cannot_write(path, err);
}

static struct entry *entry_for(enum profile_kind kind, uint32_t source, uint32_t destination)
{
    uint64_t key = (uint64_t)source << 33 | (uint64_t)destination << 1 | kind;
    struct entry *entry = table_get(&profile.entries, key);

    if (entry)
        return entry;
    entry = malloc(sizeof(*entry));
    if (entry && table_put(&profile.entries, key, entry)) {
        *entry = (struct entry){kind, source, destination, 0, 0};
        return entry;
    }
    free(entry);
    profile.incomplete = true;
    return nullptr;
}

void profile_add(enum profile_kind kind, uint32_t source, uint32_t destination, uint64_t bytes)
{
    pthread_mutex_lock(&profile.lock);

    struct entry *entry = entry_for(kind, source, destination);

    if (entry) {
        entry->bytes += bytes;
        entry->messages++;
    }
    pthread_mutex_unlock(&profile.lock);
}

/* Over the whole job, such a call costs the same in any order of the ranks, so it stays on the
 * diagonal. Over a part, it is cheaper the closer that part lies, and a ring says so. */
void profile_add_dense(uint32_t size, uint32_t next, uint64_t bytes)
{
    profile_add(PROFILE_COLLECTIVE, profile.rank, size == profile.ranks ? profile.rank : next,
                bytes);
}

static bool is_collective_pair(const struct entry *entry)
{
    return entry->kind == PROFILE_COLLECTIVE && entry->source != entry->destination;
}

/* Collective pairs come first, the heaviest in front. */
static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = *(struct entry *const *)left, *b = *(struct entry *const *)right;

    if (is_collective_pair(a) != is_collective_pair(b))
        return is_collective_pair(a) ? -1 : 1;
    if (is_collective_pair(a) && a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->destination > b->destination) - (a->destination < b->destination);
}

/* What a rank sends alike to all the others, or to very many, says nothing about where it belongs.
 * That share of each pair moves to the diagonal. */
static void fold_even_share(struct entry **sorted, size_t n, struct entry *diagonal)
{
    size_t kept = min_u64(COLLECTIVE_PARTNERS_MAX, profile.ranks - 2);

    if (profile.ranks <= 2 || kept >= n || !is_collective_pair(sorted[kept]))
        return;

    uint64_t even = sorted[kept]->bytes;

    for (size_t i = 0; i < n && is_collective_pair(sorted[i]); i++) {
        uint64_t share = min_u64(even, sorted[i]->bytes);

        diagonal->bytes += share;
        sorted[i]->bytes -= share;
        if (!sorted[i]->bytes) {
            diagonal->messages += sorted[i]->messages;
            sorted[i]->messages = 0;
        }
    }
}

static bool print_entries(FILE *file)
{
    struct entry *diagonal = entry_for(PROFILE_COLLECTIVE, profile.rank, profile.rank);
    size_t n = profile.entries.count, at = 0;
    struct entry **sorted = diagonal ? calloc(n, sizeof(struct entry *)) : nullptr;

    if (!sorted)
        return false;
    for (size_t i = 0; i < n; i++)
        sorted[i] = table_next(&profile.entries, &at);
    qsort(sorted, n, sizeof(struct entry *), compare_entries);
    fold_even_share(sorted, n, diagonal);
    for (size_t i = 0; i < n; i++)
        if (sorted[i]->bytes || sorted[i]->messages)
            fprintf(file, "%u %u %" PRIu64 " %" PRIu64 " %s\n", sorted[i]->source,
                    sorted[i]->destination, sorted[i]->bytes, sorted[i]->messages,
                    sorted[i]->kind == PROFILE_P2P ? "p2p" : "collective");
    free(sorted);
    return true;
}

static bool append_entries(struct error *err)
{
    FILE *file = fopen(profile.path, "ae");

    if (!file)
        return cannot_write(profile.path, err);
    /* Appending is atomic on NFS only under a lock, which closing releases. */
    while (fcntl(fileno(file), F_SETLKW, &(struct flock){.l_type = F_WRLCK}) < 0 && errno == EINTR)
        ;

    bool complete = print_entries(file) && !profile.incomplete, failed = ferror(file);

    if (fclose(file) != 0 || failed)
        return cannot_write(profile.path, err);
    return complete || fail(err, false, "rank %u ran out of memory, so the profile is incomplete",
                            profile.rank);
}

bool profile_flush(struct error *err)
{
    if (!profile_on || profile.owner != getpid())
        return true;
    pthread_mutex_lock(&profile.lock);

    bool written = !profile.entries.count || append_entries(err);
    struct entry *entry;

    for (size_t at = 0; (entry = table_next(&profile.entries, &at));)
        free(entry);
    table_clear(&profile.entries);
    pthread_mutex_unlock(&profile.lock);
    return written;
}

__attribute__((destructor)) static void flush_at_exit(void)
{
    struct error unheard;

    profile_flush(&unheard);
}
