/* Switches of which only their parents and children are known, as Slurm describes them. */
#ifndef IMPORT_HIERARCHY_H
#define IMPORT_HIERARCHY_H

#include "admin/import/wiring.h"

/* Cables the switches to each other. The wiring has the cables from switches (a) to hosts (b), and
 * 'edges' lead from parents (a) to children (b). A switch gets as many cables up as it has down,
 * except for the request's oversubscription at the leaves. A top switch is added if no tree holds
 * all hosts. */
int hierarchy_connect(struct wiring *wiring, const struct cables *edges);

#endif
