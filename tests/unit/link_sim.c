#include "tests/unit/link_sim.h"

#include <errno.h>

#include "daemon/link/sim_link.h"

int simulated_transport_create([[maybe_unused]] struct event_base *base,
                               const struct link_handler *handler, struct transport **transport,
                               struct error *err)
{
    static struct sim_directory directory;
    static struct fabric *fabric;

    if (!fabric && fabric_from_shape("switched:2", &fabric, err) < 0)
        return -ENOMEM;

    bool first = !directory.sim || list_empty(&directory.transports);

    if (first) {
        sim_free(directory.sim);
        sim_directory_init(&directory, sim_create(fabric, &(struct sim_options){}));
    }
    if (!directory.sim)
        return fail(err, -ENOMEM, "out of memory");
    return sim_transport_create(&directory, !first, handler, transport, err);
}
