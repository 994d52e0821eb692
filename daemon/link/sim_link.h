/* The transport of link.h on the simulated network. Each transport's poll() runs the simulation. */
#ifndef LINK_SIM_LINK_H
#define LINK_SIM_LINK_H

#include "daemon/link/sim.h"
#include "daemon/wire/link.h"
#include "libcoll/core/list.h"

/* The transports that can dial one another. */
struct sim_directory {
    struct sim *sim;
    struct list transports;
};

void sim_directory_init(struct sim_directory *directory, struct sim *sim);

/* Attaches the transport as daemon 'vertex'. It may listen on any one address. */
int sim_transport_create(struct sim_directory *directory, uint32_t vertex,
                         const struct link_handler *handler, struct transport **transport,
                         struct error *err);

#endif
