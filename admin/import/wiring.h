/* Hosts, switches and cables: what each format's reader makes, and the writer takes. */
#ifndef IMPORT_WIRING_H
#define IMPORT_WIRING_H

#include "admin/import/import.h"
#include "admin/import/lines.h"
#include "daemon/fabric/build.h"

#define SWITCHES_MAX (1u << 18)
/* The end of a cable is a host's index, or this plus a switch's. */
#define FIRST_SWITCH FABRIC_HOSTS_MAX

struct wiring {
    const struct import_request *request;
    struct error *err;
    struct names hosts, switches;
    struct names unwanted; /* hosts that the request leaves out */
    struct cables cables;  /* a rate of 0 is unknown */
    json_t *notes;
};

/* Each finds the named end, or adds it. A host that the request leaves out gives NO_VERTEX. Errors
 * have no line yet. */
int wiring_host(struct wiring *wiring, const char *name, uint32_t *end);
int wiring_switch(struct wiring *wiring, const char *name, uint32_t *end);
/* Adds a switch whose name is 'stem', or 'stem' and a number if a switch or host has that. */
int wiring_new_switch(struct wiring *wiring, const char *stem, uint32_t *end);
int wiring_join(struct wiring *wiring, uint32_t a, uint32_t b, double rate, uint32_t copies);

const char *wiring_name(const struct wiring *wiring, uint32_t end);
/* The rate that most cables have, or 0 if none has one. Reorders the cables. */
double wiring_usual_rate(struct wiring *wiring);

/* Tells the user 'sentence', and adds an item to those that it is about. */
void wiring_note(struct wiring *wiring, const char *sentence, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

void wiring_clear(struct wiring *wiring);

/* The readers. */
int slurm_read(struct lines *lines, struct wiring *wiring);
int ibnetdiscover_read(struct lines *lines, struct wiring *wiring);

#endif
