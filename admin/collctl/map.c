/* collctl map: places a job's ranks where their traffic is cheapest. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "admin/collctl/hostfile.h"
#include "admin/collctl/map_report.h"
#include "admin/collctl/option.h"
#include "admin/collctl/terminal.h"
#include "admin/collctl/vacancy.h"
#include "admin/simulate/progress.h"
#include "daemon/map/traffic.h"

#define CORES_MAX 65536

struct wishes {
    enum draw_format format;
    uint32_t ranks, ranks_per_host, cores_per_host;
    uint32_t effort; /* in percent */
};

static int feed_file(struct traffic_reader *reader, const char *path, struct error *err)
{
    bool is_input = strcmp(path, "-") == 0;
    FILE *file = is_input ? stdin : fopen(path, "re");
    char buffer[64 * KIB];
    int rc = 0;

    traffic_begin_file(reader, is_input ? "standard input" : path);
    while (file && rc == 0 && !feof(file) && !ferror(file))
        rc = traffic_feed(reader, buffer, fread(buffer, 1, sizeof(buffer), file), err);
    if (!file || ferror(file))
        rc = fail(err, -EIO, "cannot read %s: %s; check the path", path, strerror(errno));
    if (file && !is_input)
        fclose(file);
    return rc < 0 ? rc : traffic_end_file(reader, err);
}

static enum status read_files(const struct command *command, struct traffic_reader *reader)
{
    struct error err;
    int rc = 0;

    for (unsigned i = 0; i < command->n_repeated && rc == 0; i++)
        rc = feed_file(reader, command->repeated[i], &err);
    for (char **path = command->operands; *path && rc == 0; path++)
        rc = feed_file(reader, *path, &err);
    if (rc == 0 && !reader->matrix.n_ranks)
        rc = fail(&err, -EINVAL, "%s holds no traffic; write lines of SOURCE DESTINATION BYTES",
                  reader->origin);
    return rc < 0 ? complain(STATUS_PROBLEM, "%s", err.text) : STATUS_OK;
}

static enum status read_weighting(const struct command *command, struct traffic_reader *reader)
{
    unsigned kind = TRAFFIC_ALL;
    uint64_t bytes = 0;

    if (word_option(command, "kind", traffic_kind_names, &kind) ||
        size_option(command, "message-cost", &bytes))
        return STATUS_USAGE;
    reader->kind = kind;
    reader->message_bytes = (double)bytes;
    return STATUS_OK;
}

static enum status read_traffic(const struct command *command, struct traffic_reader *reader)
{
    const char *pattern = command_option(command, "pattern");
    struct error err;

    if (!pattern == !(command->n_repeated || *command->operands))
        return complain(STATUS_USAGE, "give the job's traffic as either --traffic FILE or "
                                      "--pattern NAME, such as stencil:8x8");
    if (pattern && (command_option(command, "kind") || command_option(command, "message-cost")))
        return complain(STATUS_USAGE, "--kind and --message-cost weigh a file's lines; leave them "
                                      "out beside --pattern");
    if (pattern && traffic_of_pattern(pattern, &reader->matrix, &err) < 0)
        return complain(STATUS_USAGE, "--pattern %s", err.text);
    if (pattern)
        return STATUS_OK;
    return read_weighting(command, reader) == STATUS_OK ? read_files(command, reader)
                                                        : STATUS_USAGE;
}

static enum status read_wishes(const struct command *command, struct wishes *wishes)
{
    *wishes = (struct wishes){.ranks_per_host = 1, .effort = 100};
    if (draw_format_of(command, &wishes->format) ||
        number_option(command, "ranks", 1, MAP_RANKS_MAX, &wishes->ranks) ||
        number_option(command, "ranks-per-host", 1, MAP_RANKS_MAX, &wishes->ranks_per_host) ||
        number_option(command, "effort", 1, 100000, &wishes->effort))
        return STATUS_USAGE;
    wishes->cores_per_host = wishes->ranks_per_host;
    return number_option(command, "cores-per-host", 1, CORES_MAX, &wishes->cores_per_host);
}

static void show_progress(void *progress, double share)
{
    progress_show(progress, "mapping", share);
}

static enum status search(struct map_request request, uint32_t *hosts)
{
    struct progress progress = progress_start();

    request.progress = (struct map_progress){show_progress, &progress};

    int rc = map_job(&request, hosts);
    progress_end(&progress);
    return rc < 0 ? complain(STATUS_PROBLEM, "out of memory") : STATUS_OK;
}

static enum status map_and_report(const struct command *command, const struct wishes *wishes,
                                  const struct map_request *request)
{
    uint32_t n_ranks = request->traffic->n_ranks, *hosts = allocate(n_ranks, sizeof(*hosts));
    struct layout layout = {request->fabric, hosts, n_ranks, wishes->ranks_per_host,
                            wishes->cores_per_host};
    enum status status = search(*request, hosts);

    if (status == STATUS_OK)
        status = hostfiles_write(command, &layout);
    if (status == STATUS_OK)
        status = report_mapping(command, request, hosts, wishes->format);
    if (status == STATUS_OK && !command->json && wishes->format == DRAW_TEXT)
        hostfiles_explain(command, &layout);
    free(hosts);
    return status;
}

static enum status check_room(const struct map_request *request)
{
    uint32_t n_ranks = request->traffic->n_ranks, needed = map_hosts_needed(request);

    if (needed <= request->n_idle)
        return STATUS_OK;
    return complain(STATUS_PROBLEM,
                    "too few idle nodes: %u needed for %u rank%s at %u a node, and %u idle; "
                    "give --idle more, or raise --ranks-per-host",
                    needed, n_ranks, plural(n_ranks), request->ranks_per_host, request->n_idle);
}

static enum status map_traffic(const struct command *command, const struct fabric *fabric,
                               const struct wishes *wishes, struct traffic_matrix *traffic)
{
    struct vacancy vacancy;

    if (wishes->ranks && wishes->ranks < traffic->n_ranks)
        return complain(STATUS_PROBLEM, "--ranks is %u, but the traffic has %u; leave it out",
                        wishes->ranks, traffic->n_ranks);
    traffic->n_ranks = max_u64(traffic->n_ranks, wishes->ranks);
    traffic_sort(traffic);

    /* Whoever names the nodes may hold them already, and be running a step there. */
    bool ask = is_live(command) && !command_option(command, "idle");
    enum status status = vacancy_read(command, fabric, nullptr, 0, ask, &vacancy);
    struct map_request request = {fabric,
                                  traffic,
                                  vacancy.idle.hosts,
                                  vacancy.idle.count,
                                  .ranks_per_host = wishes->ranks_per_host,
                                  .effort = map_usual_effort(traffic) / 100 * wishes->effort};
    if (status == STATUS_OK)
        status = check_room(&request);
    if (status == STATUS_OK)
        status = map_and_report(command, wishes, &request);
    vacancy_free(&vacancy);
    return status;
}

static enum status run_map(const struct command *command, const struct fabric *fabric)
{
    struct traffic_reader reader = {.kind = TRAFFIC_ALL};
    struct wishes wishes;
    enum status status = read_wishes(command, &wishes);

    if (status == STATUS_OK)
        status = read_traffic(command, &reader);
    if (status == STATUS_OK)
        status = map_traffic(command, fabric, &wishes, &reader.matrix);
    free(reader.matrix.flows);
    return status;
}

const struct verb verb_map = {
    .name = "map",
    .operands = "[FILE...]",
    .summary = "place a job's ranks where their traffic is cheapest",
    .max_operands = MAP_RANKS_MAX,
    .takes_graph = true,
    .options =
        {
            {"traffic", "FILE",
             "a profile, Open MPI's monitoring, or lines of SOURCE DESTINATION BYTES", true},
            {"pattern", "NAME",
             "or stencil:8x8[,periodic][,corners], or cg:64, bt, sp, lu, mg, ft or is"},
            {"kind", "KIND", "count p2p or collective traffic; all by default"},
            {"message-cost", "SIZE", "count this much more for each message; 0 by default"},
            {"ranks", "N", "the job's size, if its last ranks have no traffic"},
            {"ranks-per-host", "N", "1 by default"},
            IDLE_OPTION,
            {"effort", "PERCENT", "search longer or shorter; 100 by default"},
            HOSTFILE_OPTIONS,
            DRAW_OPTION,
        },
    .run_on = run_map,
};
