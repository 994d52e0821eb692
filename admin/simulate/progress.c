#include "admin/simulate/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "libcoll/core/clock.h"

#define QUIET_NS (500 * MILLISECOND)
#define REDRAW_NS (100 * MILLISECOND)
#define BAR_COLUMNS 30
#define CLEAR_LINE "\r\033[K"

struct progress progress_start(void)
{
    return (struct progress){.due_ns = isatty(STDERR_FILENO) ? clock_ns() + QUIET_NS : UINT64_MAX};
}

void progress_show(struct progress *progress, const char *phase, double share)
{
    char bar[BAR_COLUMNS + 1] = "";

    if (!progress || clock_ns() < progress->due_ns)
        return;
    for (int i = 0; i < BAR_COLUMNS; i++)
        bar[i] = i + 0.5 < share * BAR_COLUMNS ? '#' : '.';
    fprintf(stderr, CLEAR_LINE "%-10s [%s] %3.0f%%", phase, bar, 100 * share);
    *progress = (struct progress){clock_ns() + REDRAW_NS, true};
}

void progress_end(struct progress *progress)
{
    if (progress->shown)
        fputs(CLEAR_LINE, stderr);
}
