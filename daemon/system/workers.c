#include "daemon/system/workers.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcoll/core/patience.h"

/* A worker outlasts the gap between two chunks awake, and yields meanwhile. */
#define AWAKE_NS (MILLISECOND / 10)
#define SPINS 64

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): keeps the threads' cache lines apart */
struct workers {
    struct crew crew;
    unsigned n_threads;
    pthread_t threads[CREW_MAX];

    /* Whoever takes 'unclaimed' down has that task, and may read the next two until it is done. */
    alignas(128) atomic_uint unclaimed;
    crew_task *task;
    void *context;
    atomic_bool stopping;
    alignas(128) atomic_uint unfinished;
    alignas(128) atomic_uint asleep; /* a futex: 1 if any may be */
};

static bool do_one(struct workers *workers)
{
    unsigned left = atomic_load_explicit(&workers->unclaimed, memory_order_relaxed);

    while (left && !atomic_compare_exchange_weak(&workers->unclaimed, &left, left - 1))
        continue;
    if (!left)
        return false;
    workers->task(workers->context, left - 1);
    atomic_fetch_sub(&workers->unfinished, 1);
    return true;
}

static void pause_briefly(unsigned *rounds)
{
    if (++*rounds % SPINS)
        relax();
    else
        sched_yield();
}

static void wake(struct workers *workers)
{
    if (workers->asleep && atomic_exchange(&workers->asleep, 0))
        syscall(SYS_futex, &workers->asleep, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

static void *work(void *context)
{
    struct workers *workers = context;
    uint64_t idle_since = 0;

    for (unsigned rounds = 0; !workers->stopping; pause_briefly(&rounds)) {
        while (do_one(workers))
            idle_since = 0;
        if (rounds % SPINS)
            continue;
        if (!idle_since)
            idle_since = clock_ns();
        if (clock_ns() - idle_since < AWAKE_NS)
            continue;
        workers->asleep = 1;
        if (!workers->unclaimed && !workers->stopping)
            syscall(SYS_futex, &workers->asleep, FUTEX_WAIT_PRIVATE, 1, nullptr, nullptr, 0);
        idle_since = 0;
    }
    /* This one may have set 'asleep' again after the last call, and so let another fall asleep. */
    wake(workers);
    return nullptr;
}

/* The caller takes whatever nobody has claimed, so it never waits for a worker to get a processor.
 */
static void run(struct crew *crew, unsigned n, crew_task *task, void *context)
{
    struct workers *workers = CONTAINER_OF(crew, struct workers, crew);

    workers->task = task;
    workers->context = context;
    atomic_store_explicit(&workers->unfinished, n, memory_order_relaxed);
    workers->unclaimed = n;
    wake(workers);
    while (do_one(workers))
        continue;
    for (unsigned rounds = 0; workers->unfinished;)
        pause_briefly(&rounds);
}

int workers_start(unsigned size, struct crew **crew, struct error *err)
{
    *crew = nullptr;
    if (size <= 1)
        return 0;

    struct workers *workers = aligned_alloc(alignof(struct workers), sizeof(*workers));
    sigset_t all, before;
    int code = 0;

    if (!workers)
        return fail(err, -ENOMEM, "out of memory");
    *workers = (struct workers){.crew = {size, run}};
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (workers->n_threads + 1 < size &&
           !(code = pthread_create(&workers->threads[workers->n_threads], nullptr, work, workers)))
        pthread_setname_np(workers->threads[workers->n_threads++], "colld-worker");
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (code) {
        workers_stop(&workers->crew);
        return fail(err, -code, "cannot start %u workers: %s; lower 'workers', or raise TasksMax",
                    size, strerror(code));
    }
    *crew = &workers->crew;
    return 0;
}

void workers_stop(struct crew *crew)
{
    if (!crew)
        return;

    struct workers *workers = CONTAINER_OF(crew, struct workers, crew);

    workers->stopping = true;
    wake(workers);
    for (unsigned i = 0; i < workers->n_threads; i++)
        pthread_join(workers->threads[i], nullptr);
    free(workers);
}

/* ---- Affinity ---- */

/* Empty if the file cannot be read. */
static struct error first_line(const char *directory, const char *name)
{
    char path[PATH_MAX];
    struct error line = {""};

    snprintf(path, sizeof(path), "%s/%s", directory, name);

    FILE *file = fopen(path, "re");

    if (file && !fgets(line.text, sizeof(line.text), file))
        *line.text = '\0';
    if (file)
        fclose(file);
    return line;
}

/* From a list such as "0-15,32-47". */
static void add_cpus(char *list, cpu_set_t *cpus)
{
    for (char *range; (range = strsep(&list, ","));) {
        unsigned long first = strtoul(range, &range, 10);
        unsigned long last = *range == '-' ? strtoul(range + 1, nullptr, 10) : first;

        for (; first <= last && first < CPU_SETSIZE; first++)
            CPU_SET(first, cpus);
    }
}

bool cpus_near_nic(const char *directory, unsigned least, cpu_set_t *cpus)
{
    char pattern[PATH_MAX];
    glob_t found = {};
    cpu_set_t near;
    long fastest = 1;

    CPU_ZERO(&near);
    snprintf(pattern, sizeof(pattern), "%s/*", directory);
    glob(pattern, 0, nullptr, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct error list = first_line(found.gl_pathv[i], "device/local_cpulist");
        long speed = strtol(first_line(found.gl_pathv[i], "speed").text, nullptr, 10);

        if (!*list.text || speed < fastest)
            continue;
        if (speed > fastest)
            CPU_ZERO(&near);
        fastest = speed;
        add_cpus(list.text, &near);
    }
    globfree(&found);
    CPU_AND(&near, &near, cpus);
    if (CPU_EQUAL(&near, cpus) || (unsigned)CPU_COUNT(&near) < least)
        return false;
    *cpus = near;
    return true;
}
