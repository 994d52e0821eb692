#include "daemon/serve/watch/habits.h"

#include <event2/event.h>
#include <sodium.h>

#include "daemon/serve/watch/health.h"
#include "daemon/serve/watch/jobs.h"
#include "daemon/system/timer.h"
#include "libcoll/core/clock.h"

#define SAMPLES_KEPT 512 /* then the older half is forgotten */
#define WATCHED_NS (10 * SECOND)
#define WATCHED_PERIOD_NS (20 * MILLISECOND)
#define REST_PER_WORK 200 /* so that sampling takes at most half a percent of the daemon */
#define LEAST_TOLD 4

static uint64_t calls_completed(const struct occupant *occupant)
{
    const struct host *host = occupant->host;

    return shared_load(&host->local.board->seats[occupant - host->occupants].completed);
}

static bool is_inside_call(const struct member *member)
{
    LIST_EACH (occupant, &member->occupants, struct occupant, in_member) {
        uint32_t seat = (uint32_t)(occupant - occupant->host->occupants);
        uint64_t next = calls_completed(occupant);

        if (next < occupant->host->fails_from &&
            stamp_is_for(shared_load(&local_slot(&occupant->host->local, seat, next)->stamp), next))
            return true;
    }
    return false;
}

void habits_sample(struct server *server)
{
    struct member *member;

    for (size_t at = 0; (member = table_next(&server->sessions, &at));) {
        if (list_empty(&member->occupants))
            continue;
        member->samples_inside += is_inside_call(member);
        if (++member->samples == SAMPLES_KEPT) {
            member->samples /= 2;
            member->samples_inside /= 2;
        }
    }
}

/* At random times, since a job's steps may have the period of any fixed timer. */
static void on_sampler(evutil_socket_t fd, short what, void *context)
{
    struct server *server = context;
    uint64_t start = clock_ns();

    (void)fd, (void)what;
    if (start > server->watch.watched_until_ns || !server->sessions.count)
        return;
    habits_sample(server);

    uint64_t rest = (clock_ns() - start) * REST_PER_WORK + WATCHED_PERIOD_NS / 2 +
                    randombytes_uniform(WATCHED_PERIOD_NS);

    timer_start(server->watch.sampler, min_u64(rest, CLUSTER_TICK_NS));
}

struct event *habits_sampler(struct server *server)
{
    return evtimer_new(server->base, on_sampler, server);
}

/* ---- The answer ---- */

static double figure_of(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static void add_to(json_t *job, const char *key, double amount)
{
    json_object_set_new(job, key, json_real(figure_of(job, key) + amount));
}

static json_t *job_of(json_t *jobs, const struct host *host)
{
    json_t *job = jobs_identify(host);
    const char *id = json_string_value(json_object_get(job, "id"));
    json_t *known = json_object_get(jobs, id);

    if (known) {
        json_decref(job);
        return known;
    }
    json_object_set_new(job, "least", json_array());
    return json_object_set_new(jobs, id, job) == 0 ? job : nullptr;
}

/* A process goes by its rank in its oldest communicator. */
static void add_process(json_t *jobs, const struct member *member)
{
    const struct occupant *first = CONTAINER_OF(member->occupants.next, struct occupant, in_member);
    json_t *job = job_of(jobs, first->host), *least = json_object_get(job, "least");
    double inside = (double)member->samples_inside / (double)max_u64(member->samples, 1);
    size_t at = json_array_size(least);

    add_to(job, "ranks", 1);
    add_to(job, "inside", inside);
    while (at > 0 && figure_of(json_array_get(least, at - 1), "inside") > inside)
        at--;
    if (at == LEAST_TOLD)
        return;
    json_array_insert_new(least, at,
                          json_pack("{s:I,s:i,s:f,s:i}", "rank", (json_int_t)occupant_rank(first),
                                    "pid", member->pid, "inside", inside, "samples",
                                    (int)member->samples));
    json_array_remove(least, LEAST_TOLD);
}

static void add_group(json_t *jobs, const struct host *host)
{
    bool counts = host->local.ranks[0] == 0;
    double seconds = host_waited_seconds(host);
    json_t *job = counts || seconds > 0 ? job_of(jobs, host) : nullptr;

    if (counts)
        add_to(job, "calls", (double)calls_completed(host->occupants));
    if (seconds > figure_of(job, "seconds"))
        json_object_set_new(job, "seconds", json_real(seconds));
}

json_t *habits_jobs(struct server *server, const struct inquiry *inquiry)
{
    json_t *jobs = json_object();
    const struct member *member;

    for (size_t at = 0; (member = table_next(&server->sessions, &at));)
        if (!list_empty(&member->occupants) && inquiry_may_see(inquiry, member->user->uid))
            add_process(jobs, member);
    LIST_EACH (host, &server->hosts, struct host, in_server)
        if (host->n_present && inquiry_may_see(inquiry, host->user->uid))
            add_group(jobs, host);
    return jobs;
}

json_t *habits_top(struct server *server, const struct inquiry *inquiry)
{
    json_t *answer = health_describe(server, inquiry);

    server->watch.watched_until_ns = clock_ns() + WATCHED_NS;
    if (!evtimer_pending(server->watch.sampler, nullptr))
        event_active(server->watch.sampler, EV_TIMEOUT, 0);
    json_object_set_new(answer, "jobs", habits_jobs(server, inquiry));
    return answer;
}
