/* Where the kernel sends packets for an address. */
#ifndef SYSTEM_EGRESS_H
#define SYSTEM_EGRESS_H

#include <net/if.h>

#include "daemon/link/address.h"

struct egress {
    unsigned index; /* of the interface; 0 if there is no route */
    bool local;     /* the address is this machine's own */
    unsigned mtu;
    char name[IF_NAMESIZE];
};

/* Asks the kernel, and sends nothing. */
struct egress egress_toward(const union address *address);

#endif
