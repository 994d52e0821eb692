/* The simulated transport as a provider for the link rig. */
#ifndef TESTS_LINK_SIM_H
#define TESTS_LINK_SIM_H

#include "tests/unit/link_rig.h"

/* Transports take turns at the two hosts of one simulated switch. */
int simulated_transport_create(struct event_base *base, const struct link_handler *handler,
                               struct transport **transport, struct error *err);

#endif
