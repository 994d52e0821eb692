#include "libcoll/core/board.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

void board_wake(struct board *board)
{
    uint32_t seen = atomic_load_explicit(&board->sleep, memory_order_relaxed);

    /* Adding one clears the bit and outdates every ticket. */
    if ((seen & 1) && atomic_compare_exchange_strong(&board->sleep, &seen, seen + 1))
        syscall(SYS_futex, &board->sleep, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

uint32_t board_prepare_sleep(struct board *board)
{
    uint32_t ticket = atomic_fetch_or(&board->sleep, 1) | 1;

    atomic_thread_fence(memory_order_seq_cst);
    return ticket;
}

void board_sleep(struct board *board, uint32_t ticket, uint64_t timeout_ns)
{
    struct timespec timeout = {(time_t)(timeout_ns / SECOND), (long)(timeout_ns % SECOND)};

    syscall(SYS_futex, &board->sleep, FUTEX_WAIT, ticket, &timeout, NULL, 0);
}
