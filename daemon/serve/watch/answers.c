#include "daemon/serve/watch/answers.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/serve/changes.h"
#include "daemon/serve/configs.h"
#include "daemon/serve/host.h"
#include "daemon/serve/watch/health.h"

#define PROBLEMS_SHOWN 20

static const char *name_of(const struct server *server, uint32_t vertex)
{
    return server->fabric->vertices[vertex].name;
}

json_t *answer_text(const char *bytes)
{
    json_t *string = json_string(bytes ? bytes : "");
    char *plain = string || !bytes ? nullptr : strdup(bytes);

    for (char *c = plain; c && *c; c++)
        if (*c & 0x80)
            *c = '?';
    if (plain)
        string = json_string(plain);
    free(plain);
    return string;
}

struct problems {
    json_t *shown;
    size_t count;
};

/* For a link of this node, the sentence ends with what this node knows of the cause. */
static void add_problem(struct server *server, struct problems *problems, struct error *problem,
                        uint32_t peer)
{
    struct peer_status status = {};

    if (++problems->count > PROBLEMS_SHOWN)
        return;
    if (peer != NO_VERTEX)
        peers_status(server->peers, peer, &status);
    if (status.wanted)
        error_set(problem, "%s: %s", problem->text, status.why);
    json_array_append_new(problems->shown, answer_text(problem->text));
}

static void find_link_problems(struct server *server, uint32_t vertex, struct problems *problems)
{
    struct linkstate *state = cluster_linkstate(server->cluster);
    const struct link_report *report = linkstate_report(state, vertex);
    struct error problem;

    for (const struct link_entry *link = report->links; link < report->links + report->n_links;
         link++) {
        uint32_t other = vertex == server->self       ? link->peer
                         : link->peer == server->self ? vertex
                                                      : NO_VERTEX;

        if (link->peer < vertex || link->peer >= server->fabric->n_daemons ||
            !linkstate_reaches(state, link->peer) ||
            configs_is_drained(server->configs, link->peer) ||
            (link->flags & (LINK_UP | LINK_DEGRADED)) == LINK_UP)
            continue;
        error_set(&problem, "the link between %s and %s %s", name_of(server, vertex),
                  name_of(server, link->peer),
                  link->flags & LINK_UP ? "runs over TCP although both have RDMA" : "is down");
        add_problem(server, problems, &problem, other);
    }
}

static json_t *answer_status(struct server *server)
{
    struct linkstate *state = cluster_linkstate(server->cluster);
    struct problems problems = {json_array(), 0};
    json_t *nodes = json_array();
    json_int_t groups = 0;
    struct error problem;

    for (uint32_t vertex = 0; vertex < server->fabric->n_daemons; vertex++) {
        int up = linkstate_reaches(state, vertex),
            drained = configs_is_drained(server->configs, vertex);

        /* Daemons whose configs differ refuse each other, so all that are up have the same. */
        json_array_append_new(nodes, json_pack("{s:s,s:s,s:b,s:b,s:b}", "name",
                                               name_of(server, vertex), "role",
                                               vertex < server->fabric->n_hosts ? "host" : "router",
                                               "up", up, "drained", drained, "same_config", up));
        if (drained)
            continue;
        if (up) {
            find_link_problems(server, vertex, &problems);
        } else {
            error_set(&problem, "%s is down or out of reach", name_of(server, vertex));
            add_problem(server, &problems, &problem, vertex);
        }
    }
    if (problems.count > PROBLEMS_SHOWN)
        json_array_append_new(problems.shown,
                              json_sprintf("and %zu more", problems.count - PROBLEMS_SHOWN));
    LIST_EACH (host, &server->hosts, struct host, in_server)
        groups += host->n_present > 0;
    return json_pack("{s:s,s:I,s:o,s:b,s:I,s:I,s:o,s:o}", "node", server_name(server), "epoch",
                     (json_int_t)server->configs->running->record->stamp.epoch, "config",
                     configs_describe(server->configs, true), "healthy", problems.count == 0,
                     "groups", groups, "ranks", (json_int_t)server->sessions.count, "nodes", nodes,
                     "problems", problems.shown);
}

/* In the form of a survey that only this daemon has answered. */
static json_t *answer_own_links(struct server *server)
{
    return json_pack("{s:s,s:[o],s:[]}", "node", server_name(server), "answers",
                     health_links(server, nullptr), "silent");
}

static int checked(int fd, struct error *err)
{
    return fd >= 0 ? fd
                   : fail(err, -ENOMEM, "the daemon has no memory or descriptor for the answer");
}

static int write_answer(json_t *answer, struct error *err)
{
    char *bytes = answer ? json_dumps(answer, JSON_COMPACT) : nullptr;
    int fd = bytes ? memfd_create("coll-answer", MFD_CLOEXEC) : -1;

    if (fd >= 0 && pwrite(fd, bytes, strlen(bytes), 0) != (ssize_t)strlen(bytes)) {
        close(fd);
        fd = -1;
    }
    free(bytes);
    json_decref(answer);
    return checked(fd, err);
}

/* Not JSON, since the text need not be UTF-8. */
static int write_fabric(const struct edition *edition)
{
    int fd = memfd_create("coll-answer", MFD_CLOEXEC);

    if (fd < 0 || dprintf(fd, "%s\n%s", edition->origin.text, edition->text) > 0)
        return fd;
    close(fd);
    return -1;
}

int answer_create(struct server *server, const char *verb, struct error *err)
{
    static const struct {
        const char *verb;
        json_t *(*answer)(struct server *server);
    } verbs[] = {
        {"config", changes_config}, {"status", answer_status}, {"own-links", answer_own_links}};

    for (size_t i = 0; i < ARRAY_LEN(verbs); i++)
        if (strcmp(verbs[i].verb, verb) == 0)
            return write_answer(verbs[i].answer(server), err);
    if (strcmp(verb, "fabric") == 0)
        return checked(write_fabric(server->configs->running), err);
    if (strcmp(verb, "record") == 0)
        return checked(record_as_file(server->configs->running->record), err);
    return fail(err, -EINVAL, "the daemon cannot answer \"%s\"; use the collctl that came with it",
                verb);
}
