#include "daemon/serve/answers.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/serve/host.h"

#define PROBLEMS_SHOWN 20

static const char *name_of(const struct server *server, uint32_t vertex)
{
    return server->fabric->vertices[vertex].name;
}

json_t *answer_text(const char *bytes)
{
    json_t *string = json_string(bytes ? bytes : "");
    char *plain = string || !bytes ? NULL : strdup(bytes);

    for (char *c = plain; c && *c; c++)
        if (*c & 0x80)
            *c = '?';
    if (plain)
        string = json_string(plain);
    free(plain);
    return string;
}

static json_t *answer_fabric(struct server *server)
{
    return json_pack("{s:o,s:o}", "origin", answer_text(server->fabric_origin), "text",
                     answer_text(server->fabric_text));
}

struct problems {
    json_t *shown;
    size_t count;
};

/* For a link of this node, the sentence ends with what this node knows of the cause. */
static void add_problem(struct server *server, struct problems *problems, struct error *problem,
                        uint32_t peer)
{
    struct peer_status status = {0};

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
        int up = linkstate_reaches(state, vertex);

        /* Daemons whose fabrics differ refuse each other, so all that are up have the same. */
        json_array_append_new(nodes, json_pack("{s:s,s:s,s:b,s:b}", "name", name_of(server, vertex),
                                               "role",
                                               vertex < server->fabric->n_hosts ? "host" : "router",
                                               "up", up, "same_config", up));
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
    return json_pack("{s:s,s:i,s:b,s:I,s:I,s:o,s:o}", "node", server_name(server), "epoch", 0,
                     "healthy", problems.count == 0, "groups", groups, "ranks",
                     (json_int_t)server->sessions.count, "nodes", nodes, "problems",
                     problems.shown);
}

static json_t *describe_link(const struct server *server, uint32_t from, uint32_t to,
                             uint32_t flags)
{
    const char *transport = !(flags & LINK_UP) ? NULL : flags & LINK_RDMA ? "rdma" : "tcp";

    return json_pack("{s:s,s:s,s:b,s:s?,s:b}", "from", name_of(server, from), "to",
                     name_of(server, to), "up", flags & LINK_UP, "transport", transport, "degraded",
                     flags & LINK_DEGRADED);
}

static void add_own_links(struct server *server, json_t *links)
{
    for (uint32_t peer = 0; peer < server->fabric->n_daemons; peer++) {
        struct peer_status s = {0};

        if (peer != server->self)
            peers_status(server->peers, peer, &s);
        if (!s.wanted)
            continue;

        json_t *link = describe_link(server, server->self, peer, server_link_flags(&s));

        json_object_update_new(
            link, json_pack("{s:o,s:o,s:I,s:I,s:I,s:I,s:I}", "address", answer_text(s.address),
                            "why", answer_text(s.why), "bytes_sent", (json_int_t)s.bytes_sent,
                            "bytes_received", (json_int_t)s.bytes_received, "frames_sent",
                            (json_int_t)s.frames_sent, "frames_received",
                            (json_int_t)s.frames_received, "reconnects", (json_int_t)s.reconnects));
        json_array_append_new(links, link);
    }
}

static json_t *answer_links(struct server *server)
{
    struct linkstate *state = cluster_linkstate(server->cluster);
    json_t *links = json_array();

    add_own_links(server, links);
    for (uint32_t vertex = 0; vertex < server->fabric->n_daemons; vertex++) {
        const struct link_report *report = linkstate_report(state, vertex);

        if (vertex == server->self || !linkstate_reaches(state, vertex))
            continue;
        for (const struct link_entry *link = report->links; link < report->links + report->n_links;
             link++)
            if (link->peer < server->fabric->n_daemons)
                json_array_append_new(links,
                                      describe_link(server, vertex, link->peer, link->flags));
    }
    return json_pack("{s:s,s:o}", "node", server_name(server), "links", links);
}

static int write_answer(json_t *answer, struct error *err)
{
    char *bytes = answer ? json_dumps(answer, JSON_COMPACT) : NULL;
    int fd = bytes ? memfd_create("coll-answer", MFD_CLOEXEC) : -1;

    if (fd >= 0 && pwrite(fd, bytes, strlen(bytes), 0) != (ssize_t)strlen(bytes)) {
        close(fd);
        fd = -1;
    }
    free(bytes);
    json_decref(answer);
    return fd >= 0 ? fd
                   : fail(err, -ENOMEM, "the daemon has no memory or descriptor for the answer");
}

int answer_create(struct server *server, const char *verb, struct error *err)
{
    static const struct {
        const char *verb;
        json_t *(*answer)(struct server *server);
    } verbs[] = {{"fabric", answer_fabric}, {"status", answer_status}, {"links", answer_links}};

    for (size_t i = 0; i < ARRAY_LEN(verbs); i++)
        if (strcmp(verbs[i].verb, verb) == 0)
            return write_answer(verbs[i].answer(server), err);
    return fail(err, -EINVAL, "the daemon cannot answer \"%s\"; use the collctl that came with it",
                verb);
}
