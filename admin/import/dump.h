/* The devices and cables of an ibnetdiscover dump, as it lists them. */
#ifndef IMPORT_DUMP_H
#define IMPORT_DUMP_H

#include "admin/import/wiring.h"

#define DESCRIPTION_MAX 128

enum device_kind {
    DEVICE_SWITCH,
    DEVICE_ADAPTER,
    DEVICE_ROUTER,
};

struct device {
    enum device_kind kind;
    bool has_record;    /* false if only its neighbours mention it */
    uint32_t first_end; /* its lowest cabled port among the dump's ends, or NO_ARC */
    char description[DESCRIPTION_MAX + 1];
};

/* A cable, seen from one of its ends. */
struct cable_end {
    uint32_t device, port, peer, peer_port;
    unsigned line;
    double rate; /* 0 if unknown */
};

struct dump {
    struct names ids; /* by device, as in "S-0002c90200400000" */
    struct device *devices;
    uint32_t n_ends;
    struct cable_end *ends; /* two for each cable, by device and port */
};

/* Notes in the wiring what it skips. Call dump_clear() in either case. */
int dump_read(struct lines *lines, struct wiring *wiring, struct dump *dump);
void dump_clear(struct dump *dump);

#endif
