/* What collctl doctor needs to know of this machine, as this process finds it. */
#ifndef WATCH_FACTS_H
#define WATCH_FACTS_H

#include <jansson.h>

/* May block, and may run on any thread. The members:
 *
 *     key        why the key cannot be loaded, or null
 *     memlock    the limit in bytes, or null if none applies or it exceeds the node's memory
 *     addresses  of the interfaces that are up
 *     closed     RDMA devices that the kernel has, and this process cannot use
 *     ports      of the others: "name", "layer", "state", "mtu", "max_mtu", "rate" in bytes per
 *                second, whether it has a usable "gid", its "interface", and whether that is
 *                "addressed" */
json_t *facts_gather(const char *key_path);

#endif
