/* Finds out where direct cables really lead, which works while they are too wrong to carry a link.
 * For a second, each examined daemon broadcasts its name over UDP on the ports that should have a
 * daemon at their other end, and notes whom it hears on which port. A daemon with such a link down
 * may be out of the examination's reach, so it listens all the time, and answers. What is heard is
 * only ever reported. */
#ifndef WATCH_BEACONS_H
#define WATCH_BEACONS_H

#include "daemon/serve/server.h"

/* NULL when out of memory. */
struct beacons *beacons_create(struct server *server);
/* Accepts NULL. */
void beacons_free(struct beacons *beacons);
void beacons_tick(struct beacons *beacons);

/* Does nothing unless this daemon has a direct cable to another machine. */
void beacons_sound(struct beacons *beacons);
bool beacons_sounding(const struct beacons *beacons);

/* Of the last sounding: why the daemon was "deaf", or ""; and whom it "heard", each with the
 * "interface", the "node", "its_interface", and the node that this one is "meant" to lead to, or
 * "".
 */
json_t *beacons_describe(const struct beacons *beacons);

#endif
