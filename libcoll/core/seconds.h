/* A time as users give it in the environment. */
#ifndef CORE_SECONDS_H
#define CORE_SECONDS_H

#include <stdint.h>

/* Takes text such as "30", "0.5" or "20s", in any locale. NULL and "" give 0. */
bool seconds_parse(const char *text, uint64_t *ns);

#endif
