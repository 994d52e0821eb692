#include "libcoll/core/patience.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SLOW_YIELD_NS MILLISECOND
/* No other process can have run in less than this. */
#define VAIN_YIELD_NS 1500
/* After so many of those, or so many of any kind in one wait, and at most this often, a waiter
 * looks whether the machine is crowded. */
#define VAIN_YIELDS 8
#define FRUITLESS_YIELDS 32
/* But not early in a wait: the awaited process may be running, and would then have to wake us. */
#define SHORT_WAIT_NS (MILLISECOND / 4)
#define LOOK_NS (MILLISECOND / 5)
#define SHORTEST_REST_NS (MILLISECOND / 2)
#define REST_PER_SLEEP_NS (4 * MILLISECOND)
#define LONGEST_REST_NS (128 * MILLISECOND)
/* So many good yields make the next bad one count as the first. */
#define FORGIVING_YIELDS 32
#define GOOD_YIELDS_PER_WAIT 4
#define SHORTEST_STAY_NS (MILLISECOND / 4)
#define LONGEST_STAY_NS (64 * MILLISECOND)

/* Whether more processes could run now than there are processors. */
static bool is_crowded(void)
{
    static _Atomic long processors;
    char text[64] = "";
    int fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    char *end = fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 ? strchr(text, '/') : nullptr;

    if (fd >= 0)
        close(fd);
    if (!processors)
        processors = sysconf(_SC_NPROCESSORS_ONLN);
    end = end ? memrchr(text, ' ', (size_t)(end - text)) : nullptr;
    return end && strtol(end, nullptr, 10) > processors;
}

/* One bad yield may be chance, so the rest starts short. It grows while they go on, if many waits
 * gain by it: a few long waits lose little to a slow yield. */
static void rest(struct patience *patience, uint64_t lost_ns, uint64_t now_ns)
{
    bool again = patience->rest_ns && patience->good_yields < FORGIVING_YIELDS;
    uint64_t earned = min_u64(patience->sleeps * REST_PER_SLEEP_NS, LONGEST_REST_NS);

    patience->rest_ns = max_u64(
        again ? min_u64(4 * max_u64(patience->rest_ns, lost_ns), earned) : 0, SHORTEST_REST_NS);
    patience->sleeps = 0;
    patience->rest_until_ns = now_ns + patience->rest_ns;
    patience->good_yields = 0;
}

/* For a waiter that shares its processor. Tries grow rare for as long as that goes on. */
static void consider_moving(struct patience *patience, uint64_t now_ns)
{
    if (now_ns < patience->move_at_ns)
        return;
    patience->stay_ns = now_ns - patience->move_at_ns > LONGEST_STAY_NS
                            ? SHORTEST_STAY_NS
                            : min_u64(2 * patience->stay_ns, LONGEST_STAY_NS);
    patience->move_at_ns = now_ns + patience->stay_ns;
    patience->moves = true;
}

bool patience_yield(struct patience *patience, unsigned so_far)
{
    uint64_t before = clock_ns();

    if (before < patience->rest_until_ns) {
        patience->sleeps++;
        return false;
    }
    if (patience->moves)
        return patience->moves = false;
    if (!so_far)
        patience->began_ns = before;
    sched_yield();

    uint64_t after = clock_ns();

    bool vain = after - before < VAIN_YIELD_NS;

    patience->vain_yields = vain ? patience->vain_yields + 1 : 0;
    patience->good_yields += !vain && so_far < GOOD_YIELDS_PER_WAIT;
    if (!vain)
        consider_moving(patience, after);
    if (after - before >= SLOW_YIELD_NS) {
        rest(patience, after - before, after);
    } else if ((patience->vain_yields >= VAIN_YIELDS || so_far >= FRUITLESS_YIELDS) &&
               after - patience->began_ns >= SHORT_WAIT_NS &&
               after - patience->looked_ns >= LOOK_NS) {
        patience->looked_ns = after;
        if (is_crowded())
            rest(patience, 0, after);
        else
            patience->good_yields += FORGIVING_YIELDS / 4;
    }
    return true;
}
