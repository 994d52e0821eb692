#include "daemon/serve/watch/watch.h"

#include <errno.h>
#include <event2/event.h>

#include "daemon/peers/watch.h"
#include "daemon/serve/watch/beacons.h"
#include "daemon/serve/watch/habits.h"
#include "daemon/serve/watch/metrics.h"
#include "daemon/system/errand.h"

int watch_open(struct server *server, struct error *err)
{
    server->watch.sampler = habits_sampler(server);
    server->watch.beacons = beacons_create(server);
    if (!server->watch.sampler || !server->watch.beacons)
        return fail(err, -ENOMEM, "out of memory");
    return server->options->metrics.any.sa_family
               ? metrics_open(server, &server->watch.metrics, err)
               : 0;
}

void watch_tick(struct server *server)
{
    peers_sample_load(server->peers);
    habits_sample(server);
    beacons_tick(server->watch.beacons);
    metrics_tick(server->watch.metrics);
}

void watch_close(struct server *server)
{
    if (server->watch.sampler)
        event_free(server->watch.sampler);
    beacons_free(server->watch.beacons);
    errand_cancel(server->watch.gathering);
    json_decref(server->watch.facts);
    metrics_free(server->watch.metrics);
}
