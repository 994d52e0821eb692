/* collctl top: a live view of the links' load, the jobs and their habitual stragglers. */
#include <math.h>

#include "admin/collctl/glance.h"
#include "admin/collctl/load.h"
#include "admin/collctl/option.h"
#include "daemon/fabric/units.h"
#include "libcoll/core/clock.h"

#define INTERVAL_SECONDS 2.0
#define INTERVAL_MIN_SECONDS 0.1
#define INTERVAL_MAX_SECONDS 3600.0
#define FIRST_SECONDS 1.0 /* rates need two looks */
#define BUSIEST_SHOWN 10
#define FIXED_LINES 3 /* the heading's, and the cursor's */
#define TABLE_LINES 3 /* of each table, besides its rows */

static void print_job(const json_t *job)
{
    const json_t *rate = json_object_get(job, "calls_per_second");
    double seconds = real_of(job, "seconds");

    printf("  %-20s %-10s %6lld ", text_of(job, "label").text, text_of(job, "user").text,
           number_of(job, "ranks"));
    if (json_is_number(rate))
        printf("%9.*f", json_number_value(rate) < 100, json_number_value(rate));
    else
        printf("%9s", "-");
    printf(" %8.0f%%  %s", 100 * real_of(job, "inside"),
           names_in(json_object_get(job, "nodes")).text);
    if (seconds >= 1)
        paint(YELLOW, "  waiting for %.0f s", floor(seconds));
}

static void print_straggler(const json_t *rank)
{
    printf("  %-20s %6lld %-10s %8lld ", text_of(rank, "label").text, number_of(rank, "rank"),
           text_of(rank, "node").text, number_of(rank, "pid"));
    paint(YELLOW, "%8.0f%%", 100 * real_of(rank, "inside"));
    printf(" %6.0f%%", 100 * real_of(rank, "others"));
}

static void print_link(const json_t *link)
{
    printf("  %-10s %-12s", text_of(link, "from").text, text_of(link, "to").text);
    print_load(real_of(link, "sending"), real_of(link, "capacity"));
}

static void print_node(const json_t *node)
{
    printf("  %-10s %12s", text_of(node, "node").text,
           format_rate(real_of(node, "receiving")).text);
    print_load(real_of(node, "sending"), real_of(node, "capacity"));
}

static const struct table_kind {
    const char *key, *heading;
    void (*print_row)(const json_t *row);
    bool is_whole; /* otherwise only the busiest are known */
} tables[] = {
    {"jobs", "JOB                  USER        RANKS   CALLS/S  IN CALLS  NODES", print_job, true},
    {"stragglers", "STRAGGLER IN JOB       RANK NODE            PID  IN CALLS  OTHERS",
     print_straggler, true},
    {"links", "LINK FROM  TO                   LOAD", print_link, false},
    {"nodes", "NODE          RECEIVING      SENDING", print_node, false},
};

static size_t rows_wanted(const json_t *frame, const struct table_kind *table)
{
    return min_u64(count_of(frame, table->key), table->is_whole ? ROWS_MAX : BUSIEST_SHOWN);
}

/* The most rows of one table with which all fit the lines. */
static size_t rows_that_fit(const json_t *frame, size_t lines)
{
    size_t rows = ROWS_MAX;

    for (; rows > 1; rows--) {
        size_t used = FIXED_LINES;

        for (size_t i = 0; i < ARRAY_LEN(tables); i++)
            if (count_of(frame, tables[i].key))
                used += TABLE_LINES + min_u64(rows_wanted(frame, &tables[i]), rows);
        if (used <= lines)
            break;
    }
    return rows;
}

static void print_table(const json_t *frame, const struct table_kind *table, size_t most)
{
    const json_t *rows = json_object_get(frame, table->key);

    if (json_array_size(rows))
        paint(FAINT, "\n  %s\n", table->heading);
    for (size_t i = 0; i < json_array_size(rows) && i < most; i++) {
        table->print_row(json_array_get(rows, i));
        putchar('\n');
    }
    if (table->is_whole)
        print_more(json_array_size(rows), most);
}

static void print_frame(const json_t *frame)
{
    size_t silent = count_of(frame, "silent"), jobs = count_of(frame, "jobs");
    size_t rows = rows_that_fit(frame, terminal_height());
    long long nodes = number_of(frame, "answered");
    time_t now = time(nullptr);
    char clock[16];

    strftime(clock, sizeof(clock), "%T", localtime(&now));
    terminal_clear();
    printf("%s, seen from %s: %zu job%s, %lld node%s up", clock, text_of(frame, "node").text, jobs,
           plural(jobs), nodes, plural(nodes));
    if (silent)
        paint(RED, ", %zu silent: %s", silent, names_in(json_object_get(frame, "silent")).text);
    putchar('\n');
    print_totals(json_object_get(frame, "totals"));
    for (size_t i = 0; i < ARRAY_LEN(tables); i++)
        print_table(frame, &tables[i], min_u64(rows_wanted(frame, &tables[i]), rows));
}

static enum status read_interval(const struct command *command, double *seconds)
{
    if (time_option(command, "interval", seconds) != STATUS_OK)
        return STATUS_USAGE;
    if (*seconds < INTERVAL_MIN_SECONDS || *seconds > INTERVAL_MAX_SECONDS)
        return complain(STATUS_USAGE, "--interval is '%s'; give from %gs to %gs",
                        command_option(command, "interval"), INTERVAL_MIN_SECONDS,
                        INTERVAL_MAX_SECONDS);
    return STATUS_OK;
}

static enum status run_top(const struct command *command)
{
    uint32_t count = terminal_is_live() && !command->json ? UINT32_MAX : 1;
    double interval = INTERVAL_SECONDS;

    if (read_interval(command, &interval) || number_option(command, "count", 1, UINT32_MAX, &count))
        return STATUS_USAGE;

    uint64_t then = clock_ns();
    json_t *frame = glance_take(command, nullptr, 0);

    for (uint32_t shown = 0; frame && shown < count && !ferror(stdout); shown++) {
        pause_for(shown ? interval : fmin(interval, FIRST_SECONDS));

        uint64_t now = clock_ns();
        json_t *last = frame;

        frame = glance_take(command, last, (double)(now - then) / SECOND);
        then = now;
        json_decref(last);
        if (frame && command->json)
            print_json(json_incref(frame));
        else if (frame)
            print_frame(frame);
        fflush(stdout);
    }

    enum status status = frame ? STATUS_OK : STATUS_PROBLEM;

    json_decref(frame);
    return status;
}

const struct verb verb_top = {
    .name = "top",
    .summary = "watch the links' load, the jobs and their habitual stragglers",
    .options = {{"interval", "TIME", "between frames; 2s by default"},
                {"count", "N", "frames to show; by default one, or on a terminal until Ctrl-C"}},
    .run = run_top,
};
