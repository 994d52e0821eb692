#include "daemon/serve/watch/examination.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/serve/watch/answers.h"
#include "daemon/serve/watch/beacons.h"
#include "daemon/serve/watch/facts.h"
#include "daemon/serve/watch/health.h"
#include "daemon/system/egress.h"
#include "daemon/system/errand.h"

/* Opening a device can take long enough for jobs to notice, so a thread does it. */
struct gathering {
    struct watch *watch;
    char key_path[PATH_MAX];
    json_t *facts;
};

static void gather(void *work)
{
    struct gathering *gathering = work;

    gathering->facts = facts_gather(gathering->key_path);
}

static void on_gathered(void *work)
{
    struct gathering *gathering = work;

    gathering->watch->gathering = nullptr;
    gathering->watch->facts = gathering->facts;
    gathering->facts = nullptr;
}

static void release_gathering(void *work)
{
    json_decref(((struct gathering *)work)->facts);
    free(work);
}

static void start_gathering(struct server *server)
{
    static const struct errand_ops ops = {gather, on_gathered, release_gathering};
    struct gathering *gathering = calloc(1, sizeof(*gathering));

    json_decref(server->watch.facts);
    server->watch.facts = nullptr;
    if (!gathering)
        return;
    gathering->watch = &server->watch;
    memcpy(gathering->key_path, server->options->key, PATH_MAX);
    server->watch.gathering = errand_start(server->base, &ops, gathering);
}

static bool is_done(const struct server *server)
{
    return !peers_probing(server->peers) && !server->watch.gathering &&
           !beacons_sounding(server->watch.beacons);
}

json_t *examination_start(struct server *server, const struct inquiry *inquiry)
{
    double slower_than = strtod(inquiry_operand(inquiry), nullptr);

    if (is_done(server)) {
        peers_probe(server->peers, slower_than);
        if (slower_than == 0) {
            start_gathering(server);
            beacons_sound(server->watch.beacons);
        }
    }
    return examination_progress(server, inquiry);
}

json_t *examination_progress(struct server *server, [[maybe_unused]] const struct inquiry *inquiry)
{
    return json_pack("{s:b}", "done", is_done(server));
}

static json_t *describe_link(const struct server *server, const struct watched_link *link)
{
    static const char *const outcomes[] = {[PROBE_NONE] = "none",
                                           [PROBE_PENDING] = "none",
                                           [PROBE_MEASURED] = "measured",
                                           [PROBE_BUSY] = "busy",
                                           [PROBE_STALLED] = "stalled"};
    struct egress egress = egress_toward(&link->remote);

    return json_pack("{s:s,s:s?,s:o,s:i,s:b,s:s,s:f,s:f}", "to",
                     server->fabric->vertices[link->peer].name, "transport",
                     link->status.up ? link->status.transport : nullptr, "interface",
                     answer_text(egress.name), "mtu", (int)egress.mtu, "local", egress.local,
                     "outcome", outcomes[link->measure.outcome], "round_trip",
                     link->measure.round_trip, "rate", link->measure.rate);
}

json_t *examination_results(struct server *server, [[maybe_unused]] const struct inquiry *inquiry)
{
    json_t *results = beacons_describe(server->watch.beacons), *links = json_array();
    struct watched_link link;

    for (const void *at = nullptr; peers_next_link(server->peers, &at, &link);)
        if (health_is_neighbour(server, link.peer))
            json_array_append_new(links, describe_link(server, &link));
    json_object_set_new(results, "links", links);
    json_object_set_new(results, "timing",
                        json_sprintf("detour_after is %g s, and dead_after %g s",
                                     server->options->detour_after, server->options->dead_after));
    json_object_update(results, server->watch.facts);
    return results;
}
