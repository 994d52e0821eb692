/* A rank that does what its standard input says, so that a test can order the steps of many ranks.
 *
 * A command is a verb and NAME=NUMBER settings, on one line; unnamed settings are 0. Its answer is
 * one line: the library's code, a value, what is wrong with the buffers, and the library's
 * sentence, with tabs between them. tests/cluster.py is the other end. */
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "tests/programs/support/expect.h"
#include "tests/programs/support/trial.h"

#define SLOTS 64
#define VALUE_BYTES 4096

static char line[2 * VALUE_BYTES + 512], value[2 * VALUE_BYTES + 1];
static const char *fault;
static coll_comm *comms[SLOTS];
static struct {
    struct trial *trial;
    coll_request *request;
} started[SLOTS];

static const char *text_of(const char *name)
{
    char key[32];
    int length = snprintf(key, sizeof(key), " %s=", name);
    const char *at = strstr(line, key);

    return at ? at + length : "";
}

static long long setting(const char *name)
{
    return strtoll(text_of(name), nullptr, 10);
}

static coll_comm *comm(void)
{
    return comms[setting("comm")];
}

static struct trial *prepare(void)
{
    struct recipe recipe = {
        .collective = setting("collective"),
        .how = {setting("type"), setting("op"), setting("rounds")},
        .root = setting("root"),
        .seed = setting("seed"),
        .count = setting("count"),
        .ring = setting("ring"),
        .in_place = setting("in_place"),
        .bad_input = setting("bad_input"),
        .odd_counts = setting("odd_counts"),
        .in_memory = setting("memory"),
        .out_memory = setting("memory"),
    };

    return trial_prepare(comm(), &recipe);
}

static int finish(struct trial *trial, int code)
{
    if (setting("digest"))
        snprintf(value, sizeof(value), "%" PRIx64, trial_digest(trial));
    fault = trial_finish(trial, code);
    return code;
}

static int do_init(void)
{
    return coll_init(&comms[0]);
}

static int do_connect(void)
{
    return coll_connect();
}

static int do_split(void)
{
    return coll_split(comm(), setting("color"), 0, &comms[setting("into")]);
}

static int do_free(void)
{
    return coll_comm_free(comm());
}

static int do_abort(void)
{
    return coll_abort(comm());
}

/* With together=1, ranks that are slow to fill their buffers still call at about the same time. */
static int do_call(void)
{
    struct trial *trial = prepare();

    if (setting("together"))
        coll_barrier(comm());
    return finish(trial, trial_call(trial, nullptr));
}

/* Repeats a call until it fails. */
static int do_loop(void)
{
    int code;

    while ((code = do_call()) == COLL_OK && !fault)
        ;
    return code;
}

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

/* Whether a signal came within that time. */
static bool take_signal(int number, long long ms)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, number);
    return sigtimedwait(&set, nullptr, &(struct timespec){ms / 1000, ms % 1000 * 1000000}) ==
           number;
}

/* Repeats a call, with rest_ms between, until any rank gets SIGUSR1. The value is the longest
 * round, in seconds. */
static int do_persist(void)
{
    double longest = 0;
    int code = COLL_OK;

    for (int32_t stop = 0; !stop && !code && !fault;) {
        stop = take_signal(SIGUSR1, setting("rest_ms"));

        double start = now();

        if ((code = do_call()) == COLL_OK)
            code = coll_allreduce(comm(), &stop, &stop, 1, COLL_I32, COLL_MAX);
        if (now() - start > longest)
            longest = now() - start;
    }
    snprintf(value, sizeof(value), "%f", longest);
    return code;
}

static void *abort_on_signal(void *communicator)
{
    while (!take_signal(SIGUSR2, 1000))
        ;
    EXPECT_OK(coll_abort(communicator));
    return nullptr;
}

/* Starts a thread that calls coll_abort() at SIGUSR2. */
static int do_arm_abort(void)
{
    pthread_t thread;

    EXPECT(pthread_create(&thread, nullptr, abort_on_signal, comm()) == 0);
    pthread_detach(thread);
    return COLL_OK;
}

/* The value is two numbers, and then the failed ranks. */
static void list_failed(long long first, long long second)
{
    int failed[SLOTS], n = coll_failed_ranks(comm(), failed, SLOTS);
    int used = snprintf(value, sizeof(value), "%lld %lld", first, second);

    for (int i = 0; i < n && i < SLOTS; i++)
        used += snprintf(value + used, sizeof(value) - used, " %d", failed[i]);
}

static int do_shrink(void)
{
    coll_comm **alive = &comms[setting("into")];
    int code = coll_shrink(comm(), alive);

    if (code == COLL_OK)
        list_failed(coll_rank(*alive), coll_size(*alive));
    return code;
}

static int do_agree(void)
{
    uint64_t flags = setting("flags");
    int code = coll_agree(comm(), &flags);

    list_failed(flags, coll_size(comm()));
    return code;
}

/* Every rank gives the same id=, and its own rank=. */
static int do_create(void)
{
    coll_id id = {{setting("id")}};

    return coll_comm_create(&id, setting("rank"), setting("size"), &comms[setting("into")]);
}

static int do_start(void)
{
    long long slot = setting("slot");
    int code = trial_call(started[slot].trial = prepare(), &started[slot].request);

    EXPECT((code == COLL_OK) == (started[slot].request != nullptr));
    return code ? finish(started[slot].trial, code) : code;
}

static int do_wait(void)
{
    return finish(started[setting("slot")].trial, coll_wait(started[setting("slot")].request));
}

static int do_test(void)
{
    bool done = false;
    int code = coll_test(started[setting("slot")].request, &done);

    snprintf(value, sizeof(value), "%s", done ? "done" : "running");
    return done || code ? finish(started[setting("slot")].trial, code) : code;
}

static int do_listen(void)
{
    int fd;

    return coll_comm_fd(comm(), &fd);
}

/* Starts a barrier on each of so many new communicators, once SIGUSR1 has come, and waits for the
 * last. */
static int do_swarm(void)
{
    long long n = setting("communicators");
    coll_comm *parts[n];
    coll_request *request = nullptr;

    for (long long i = 0; i < n; i++)
        EXPECT_OK(coll_split(comm(), 0, 0, &parts[i]));
    puts("0\t\t\t");
    fflush(stdout);
    while (!take_signal(SIGUSR1, 1000))
        ;
    for (long long i = 0; i < n; i++) {
        double start = now();

        EXPECT_OK(coll_ibarrier(parts[i], &request));
        if (now() - start > setting("held_up_s"))
            break;
    }
    return coll_wait(request);
}

/* Completes a request as an event loop does. The value is the number of wake-ups. */
static int do_poll(void)
{
    struct pollfd events = {.events = POLLIN};
    int code, wakeups = 0;
    char bytes[64];

    EXPECT_OK(coll_comm_fd(comm(), &events.fd));
    while ((code = do_test()) == COLL_OK && strcmp(value, "done") != 0) {
        EXPECT(poll(&events, 1, -1) == 1);
        while (read(events.fd, bytes, sizeof(bytes)) > 0)
            ;
        wakeups++;
    }
    snprintf(value, sizeof(value), "%d", wakeups);
    return code;
}

/* An allreduce of the bytes in hex=. The value is the result, in hex. */
static int do_reduce_bytes(void)
{
    unsigned char bytes[VALUE_BYTES];
    const char *hex = text_of("hex");
    size_t n = strspn(hex, "0123456789abcdef") / 2;

    EXPECT(n <= sizeof(bytes));
    for (size_t i = 0; i < n; i++)
        bytes[i] = strtoul((char[]){hex[2 * i], hex[2 * i + 1], 0}, nullptr, 16);

    int code = coll_allreduce(comm(), bytes, bytes, n / element_size(setting("type")),
                              setting("type"), setting("op"));

    for (size_t i = 0; i < n; i++)
        snprintf(value + 2 * i, 3, "%02x", bytes[i]);
    return code;
}

/* The child lives until the standard input is closed. */
static int do_fork(void)
{
    pid_t child = fork();

    EXPECT(child >= 0);
    if (child == 0) {
        poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, -1);
        _exit(0);
    }
    return COLL_OK;
}

static int perform(void)
{
    static const struct {
        const char *name;
        int (*run)(void);
    } verbs[] = {
        {"init ", do_init},     {"connect ", do_connect}, {"split ", do_split},
        {"free ", do_free},     {"abort ", do_abort},     {"call ", do_call},
        {"loop ", do_loop},     {"start ", do_start},     {"wait ", do_wait},
        {"test ", do_test},     {"poll ", do_poll},       {"reduce_bytes ", do_reduce_bytes},
        {"fork ", do_fork},     {"persist ", do_persist}, {"arm_abort ", do_arm_abort},
        {"shrink ", do_shrink}, {"agree ", do_agree},     {"create ", do_create},
        {"listen ", do_listen}, {"swarm ", do_swarm},
    };

    for (size_t i = 0; i < LENGTH(verbs); i++)
        if (strncmp(line, verbs[i].name, strlen(verbs[i].name)) == 0)
            return verbs[i].run();
    expect_failed(__FILE__, __LINE__, "a known verb");
}

int main(void)
{
    sigset_t awaited;

    sigemptyset(&awaited);
    sigaddset(&awaited, SIGUSR1);
    sigaddset(&awaited, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &awaited, nullptr);
    while (fgets(line, sizeof(line), stdin)) {
        value[0] = 0;
        fault = nullptr;

        int code = perform();

        printf("%d\t%s\t%s\t%s\n", code, value, fault ? fault : "", code ? coll_last_error() : "");
        fflush(stdout);
    }
    return 0;
}
