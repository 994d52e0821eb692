#include "admin/collctl/map_report.h"

#include <math.h>
#include <stdlib.h>

#include "admin/collctl/scenario.h"
#include "admin/collctl/terminal.h"
#include "admin/collctl/vacancy.h"
#include "daemon/map/load.h"

#define PICTURE_HOSTS_MAX 64
#define BAR_COLUMNS 30

struct outcome {
    const char *name;
    double hop_bytes;
    double *load;              /* by arc */
    const struct arc *busiest; /* NULL if no link is used */
    double busiest_bytes, busiest_seconds;
};

struct mapping {
    const struct command *command;
    const struct map_request *request;
    const uint32_t *hosts;
    enum draw_format format;
};

static struct outcome measure(struct arena *arena, const struct map_request *request,
                              const char *name, const uint32_t *hosts)
{
    const struct fabric *fabric = request->fabric;
    struct load load = load_create(arena, fabric, request->traffic, hosts);
    bool used = load.busiest != NO_ARC;

    return (struct outcome){
        .name = name,
        .hop_bytes = map_hop_bytes(fabric, request->traffic, hosts),
        .load = load.bytes,
        .busiest = used ? &fabric->arcs[load.busiest] : nullptr,
        .busiest_bytes = used ? load.bytes[load.busiest] : 0,
        .busiest_seconds = load.seconds,
    };
}

/* The hosts in use, as a hostlist that the caller frees. */
static char *used_hosts(const struct map_request *request, const uint32_t *hosts)
{
    uint32_t n_hosts = request->fabric->n_hosts;
    struct host_set set = {allocate(n_hosts, sizeof(uint32_t)), 0};

    for (uint32_t rank = 0; rank < request->traffic->n_ranks; rank++)
        set.hosts[hosts[rank]] = true;
    for (uint32_t host = 0; host < n_hosts; host++)
        if (set.hosts[host])
            set.hosts[set.count++] = host;

    char *text = host_set_text(request->fabric, set);
    free(set.hosts);
    return text;
}

static json_t *outcome_json(const struct fabric *fabric, const struct outcome *outcome)
{
    json_t *link = outcome->busiest ? arc_json(fabric, outcome->busiest) : json_null();

    json_object_set_new(link, "bytes", json_real(outcome->busiest_bytes));
    json_object_set_new(link, "seconds", json_real(outcome->busiest_seconds));
    return json_pack("{s:f, s:o}", "hop_bytes", outcome->hop_bytes, "busiest_link", link);
}

static json_t *mapping_json(const struct map_request *request, const uint32_t *hosts,
                            const char *hostlist, const struct outcome *outcomes)
{
    json_t *placement = json_array(), *names = json_array();

    for (uint32_t rank = 0; rank < request->traffic->n_ranks; rank++) {
        json_array_append_new(placement, json_integer(hosts[rank]));
        json_array_append_new(names, json_string(request->fabric->vertices[hosts[rank]].name));
    }
    return json_pack(
        "{s:I, s:s, s:o, s:o, s:o, s:o}", "ranks", (json_int_t)request->traffic->n_ranks,
        "hostlist", hostlist, "before", outcome_json(request->fabric, &outcomes[0]), "after",
        outcome_json(request->fabric, &outcomes[1]), "placement", placement, "hosts", names);
}

static enum status draw_outcomes(const struct fabric *fabric, const struct outcome *outcomes,
                                 enum draw_format format)
{
    struct drawing drawings[2];
    struct error titles[2];

    for (unsigned i = 0; i < 2; i++) {
        error_set(&titles[i], "%s: %s of hop-bytes, %s on the busiest link", outcomes[i].name,
                  format_load(outcomes[i].hop_bytes).text,
                  format_load(outcomes[i].busiest_bytes).text);
        drawings[i] =
            (struct drawing){fabric, titles[i].text, outcomes[i].load, .format_load = format_load};
    }
    drawings[0].beside = &drawings[1];
    return draw(drawings, format);
}

static void print_bar(const struct outcome *outcome, double bytes, double value, double before,
                      double most)
{
    unsigned length = most > 0 ? (unsigned)ceil(BAR_COLUMNS * value / most) : 0;

    printf("  %-13s %10s  ", outcome->name, format_load(bytes).text);
    for (unsigned i = 0; i < length; i++)
        paint(value < before ? GREEN : value > before ? RED : BLUE, "█");
    if (value != before && before > 0)
        printf("  %.*f%% %s", fabs(value / before - 1) < 0.1, 100 * fabs(value / before - 1),
               value < before ? "less" : "more");
}

static void print_outcomes(const struct fabric *fabric, const struct outcome *outcomes)
{
    double longest = fmax(outcomes[0].busiest_seconds, outcomes[1].busiest_seconds);

    puts("\nHop-bytes");
    for (const struct outcome *it = outcomes; it < outcomes + 2; it++) {
        print_bar(it, it->hop_bytes, it->hop_bytes, outcomes->hop_bytes, outcomes->hop_bytes);
        putchar('\n');
    }
    puts("Busiest link");
    for (const struct outcome *it = outcomes; it < outcomes + 2; it++) {
        print_bar(it, it->busiest_bytes, it->busiest_seconds, outcomes->busiest_seconds, longest);
        if (it->busiest)
            paint(FAINT, "  %s -> %s", fabric->vertices[it->busiest->from].name,
                  fabric->vertices[it->busiest->to].name);
        putchar('\n');
    }
    if (outcomes[1].busiest_seconds > outcomes[0].busiest_seconds)
        puts("A job that waits for that one link may lose by this placement, so time both.");
    putchar('\n');
}

static enum status report(const struct command *command, const struct map_request *request,
                          const uint32_t *hosts, const struct outcome *outcomes,
                          enum draw_format format)
{
    const struct fabric *fabric = request->fabric;
    uint32_t n_ranks = request->traffic->n_ranks;

    if (format != DRAW_TEXT)
        return draw_outcomes(fabric, outcomes, format);

    char *hostlist = used_hosts(request, hosts);
    enum status status = STATUS_OK;
    if (command->json) {
        status = print_json(mapping_json(request, hosts, hostlist, outcomes));
    } else {
        if (command_option(command, "format") || fabric->n_hosts <= PICTURE_HOSTS_MAX) {
            status = draw_outcomes(fabric, outcomes, format);
            putchar('\n');
        }
        paint(BOLD, "%u rank%s on %u of %u idle node%s: %s\n", n_ranks, plural(n_ranks),
              map_hosts_needed(request), request->n_idle, plural(request->n_idle), hostlist);
        print_outcomes(fabric, outcomes);
    }
    free(hostlist);
    return status;
}

static int measure_and_report(struct arena *arena, void *context)
{
    const struct mapping *mapping = context;
    const struct map_request *request = mapping->request;
    uint32_t *usual = ARENA_ARRAY(arena, uint32_t, request->traffic->n_ranks);

    map_default(request, usual);

    struct outcome outcomes[] = {measure(arena, request, "default order", usual),
                                 measure(arena, request, "mapped", mapping->hosts)};
    return (int)report(mapping->command, request, mapping->hosts, outcomes, mapping->format);
}

enum status report_mapping(const struct command *command, const struct map_request *request,
                           const uint32_t *hosts, enum draw_format format)
{
    int rc = arena_run(measure_and_report, &(struct mapping){command, request, hosts, format});

    return rc < 0 ? complain(STATUS_PROBLEM, "out of memory") : (enum status)rc;
}
