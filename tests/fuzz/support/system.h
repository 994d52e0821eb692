/* What the daemon sees of the system while it is fuzzed, by the linker's --wrap: a clock that the
 * target moves, sockets that lead to the target whatever address they name, no name service, and
 * engine buffers whose bounds AddressSanitizer knows. */
#ifndef FUZZ_SYSTEM_H
#define FUZZ_SYSTEM_H

#include "libcoll/core/util.h"

/* Fills each new engine buffer, in place of what another user left there. */
#define STALE_BYTE 0xa7

/* Around each input. The end demands that no descriptor was left open. */
void system_begin(void);
void system_end(void);

void system_wait(uint64_t ns);

/* The far end of the daemon's latest dial, or -1 if that was taken already. The caller closes it.
 */
int system_take_dial(void);

/* Dials the daemon that began to listen last. The caller closes the result. */
int system_dial(void);

#endif
