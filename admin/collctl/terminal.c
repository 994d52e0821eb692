#include "admin/collctl/terminal.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "daemon/fabric/hostlist.h"

bool terminal_is_live(void)
{
    const char *term = getenv("TERM");

    return isatty(STDOUT_FILENO) && !(term && strcmp(term, "dumb") == 0);
}

static bool in_colour(void)
{
    const char *off = getenv("NO_COLOR");

    return terminal_is_live() && !(off && *off);
}

int paint(enum colour colour, const char *format, ...)
{
    bool coloured = colour != PLAIN && in_colour();
    va_list args;

    if (coloured)
        printf("\033[%dm", colour);
    va_start(args, format);
    int length = vprintf(format, args);
    va_end(args);
    if (coloured)
        fputs("\033[0m", stdout);
    return length;
}

unsigned terminal_width(void)
{
    struct winsize size;

    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 100;
}

unsigned terminal_height(void)
{
    struct winsize size;

    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row ? size.ws_row : 60;
}

void terminal_clear(void)
{
    if (terminal_is_live())
        fputs("\033[H\033[J", stdout);
}

void pause_for(double seconds)
{
    uint64_t ns = (uint64_t)(seconds * SECOND);

    nanosleep(&(struct timespec){(time_t)(ns / SECOND), (long)(ns % SECOND)}, nullptr);
}

struct error printable(const char *text)
{
    struct error clean;

    error_set(&clean, "%s", text ? text : "");
    return clean;
}

const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

struct name_list name_list(const char *const *names, size_t count)
{
    struct name_list list = {""};
    char *text = hostlist_text(names, count);
    bool cut = text && strlen(text) >= sizeof(list.text);

    snprintf(list.text, sizeof(list.text), "%.*s%s", (int)sizeof(list.text) - (cut ? 4 : 1),
             printable(text).text, cut ? "..." : "");
    free(text);
    return list;
}

void print_more(size_t total, size_t shown)
{
    if (total > shown)
        paint(FAINT, "  ... and %zu more; --json lists them all\n", total - shown);
}

void print_hidden_rows(size_t total)
{
    print_more(total, ROWS_MAX);
}
