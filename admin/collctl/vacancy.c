#include "admin/collctl/vacancy.h"

#include <stdlib.h>
#include <string.h>

#include "admin/collctl/answer.h"
#include "admin/collctl/roster.h"
#include "daemon/fabric/hostlist.h"

/* sinfo prints nothing when no node is idle, so an empty list is no fault. */
static enum status read_hosts(const struct fabric *fabric, const char *option, const char *text,
                              struct host_set *set)
{
    struct names names = {};
    struct error err;
    enum status status = STATUS_OK;

    if (text[strspn(text, " \t\r\n")] && hostlist_expand(text, FABRIC_HOSTS_MAX, &names, &err) < 0)
        status = complain(STATUS_USAGE, "--%s: %s", option, err.text);
    *set = (struct host_set){allocate(names.count, sizeof(uint32_t)), names.count};
    for (uint32_t i = 0; status == STATUS_OK && i < names.count; i++)
        status = find_host(fabric, names.items[i], &set->hosts[i]);
    names_clear(&names);
    return status;
}

/* Its hosts, each once. 'seen' is by host, and is left as it was: all false. */
static struct host_set hosts_of_job(const struct fabric *fabric, const json_t *job, bool *seen)
{
    const json_t *groups = json_object_get(job, "groups");
    uint32_t *found = allocate(fabric->n_hosts, sizeof(*found)), count = 0;

    for (size_t g = 0; g < json_array_size(groups); g++) {
        const json_t *ranks = json_object_get(json_array_get(groups, g), "ranks");

        for (size_t r = 0; r < json_array_size(ranks); r++) {
            uint32_t host = fabric_find(fabric, text_of(json_array_get(ranks, r), "node").text);

            if (host < fabric->n_hosts && !seen[host])
                seen[found[count++] = host] = true;
        }
    }

    struct host_set set = {allocate(count, sizeof(*found)), count};
    for (uint32_t i = 0; i < count; i++)
        seen[set.hosts[i] = found[i]] = false;
    free(found);
    return set;
}

static void add_live_jobs(const struct fabric *fabric, const json_t *jobs, struct vacancy *vacancy)
{
    bool *seen = allocate(fabric->n_hosts, sizeof(*seen));

    for (size_t i = 0; i < json_array_size(jobs); i++)
        if (job_is_live(json_array_get(jobs, i)))
            vacancy->running[vacancy->n_running++] =
                hosts_of_job(fabric, json_array_get(jobs, i), seen);
    free(seen);
}

static enum status mark_unusable(const struct command *command, const struct fabric *fabric,
                                 bool *taken)
{
    json_t *status = command_ask(command, "status");
    const json_t *nodes = json_object_get(status, "nodes");

    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        uint32_t host = fabric_find(fabric, text_of(node, "name").text);

        if (host < fabric->n_hosts)
            taken[host] = !flag_of(node, "up") || flag_of(node, "drained");
    }
    json_decref(status);
    return status ? STATUS_OK : STATUS_PROBLEM;
}

static enum status read_running(const struct command *command, const struct fabric *fabric,
                                const char *const *running, size_t n_running, bool ask,
                                struct vacancy *vacancy)
{
    struct command all = {.verb = command->verb, (char *[]){nullptr}, command->socket};
    json_t *roster = ask ? roster_ask(&all) : nullptr;
    const json_t *jobs = json_object_get(roster, "jobs");
    enum status status = ask && !roster ? STATUS_PROBLEM : STATUS_OK;

    vacancy->running = allocate(n_running + json_array_size(jobs), sizeof(*vacancy->running));
    for (size_t i = 0; i < n_running && status == STATUS_OK; i++)
        status = read_hosts(fabric, "running", running[i], &vacancy->running[vacancy->n_running++]);
    add_live_jobs(fabric, jobs, vacancy);
    warn_of_silence(roster);
    json_decref(roster);
    return status;
}

static enum status read_idle(const struct command *command, const struct fabric *fabric,
                             struct host_set *idle)
{
    if (command_option(command, "idle"))
        return read_hosts(fabric, "idle", command_option(command, "idle"), idle);
    idle->hosts = allocate(fabric->n_hosts, sizeof(*idle->hosts));
    for (; idle->count < fabric->n_hosts; idle->count++)
        idle->hosts[idle->count] = idle->count;
    return STATUS_OK;
}

enum status vacancy_read(const struct command *command, const struct fabric *fabric,
                         const char *const *running, size_t n_running, bool ask,
                         struct vacancy *vacancy)
{
    bool *taken = allocate(fabric->n_hosts, sizeof(*taken));
    uint32_t kept = 0;

    *vacancy = (struct vacancy){};

    enum status status = read_idle(command, fabric, &vacancy->idle);
    if (status == STATUS_OK)
        status = read_running(command, fabric, running, n_running, ask, vacancy);
    if (status == STATUS_OK && ask)
        status = mark_unusable(command, fabric, taken);
    for (size_t j = 0; status == STATUS_OK && j < vacancy->n_running; j++)
        for (uint32_t i = 0; i < vacancy->running[j].count; i++)
            taken[vacancy->running[j].hosts[i]] = true;
    for (uint32_t i = 0; status == STATUS_OK && i < vacancy->idle.count; i++)
        if (!taken[vacancy->idle.hosts[i]])
            vacancy->idle.hosts[kept++] = vacancy->idle.hosts[i];
    vacancy->idle.count = kept;
    free(taken);
    return status;
}

void vacancy_free(struct vacancy *vacancy)
{
    for (size_t j = 0; j < vacancy->n_running; j++)
        free(vacancy->running[j].hosts);
    free(vacancy->running);
    free(vacancy->idle.hosts);
}

char *host_set_text(const struct fabric *fabric, struct host_set set)
{
    const char **names = allocate(set.count, sizeof(*names));

    for (uint32_t i = 0; i < set.count; i++)
        names[i] = fabric->vertices[set.hosts[i]].name;

    char *text = allocated(hostlist_text(names, set.count));

    free(names);
    return text;
}
