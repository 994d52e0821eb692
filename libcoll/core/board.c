#include "libcoll/core/board.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define WAKE_TRIES 2

void board_wake(struct board *board, unsigned news)
{
    uint32_t seen = atomic_load_explicit(&board->sleep, memory_order_relaxed);

    /* The carry clears the bits and outdates every ticket. One exchange may fail because a sleeper
     * set the other bit. If a second does, someone else has woken them. */
    for (int tries = 0; (seen & news) && tries < WAKE_TRIES; tries++)
        if (atomic_compare_exchange_strong(&board->sleep, &seen, (seen | NEWS_ANY) + 1)) {
            syscall(SYS_futex, &board->sleep, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
            return;
        }
}

uint32_t board_prepare_sleep(struct board *board, unsigned news)
{
    uint32_t ticket = atomic_fetch_or(&board->sleep, news) | news;

    atomic_thread_fence(memory_order_seq_cst);
    return ticket;
}

void board_sleep(struct board *board, uint32_t ticket, uint64_t timeout_ns)
{
    struct timespec timeout = {(time_t)(timeout_ns / SECOND), (long)(timeout_ns % SECOND)};

    syscall(SYS_futex, &board->sleep, FUTEX_WAIT, ticket, &timeout, nullptr, 0);
}
