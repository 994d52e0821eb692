/* Copies of payload, most of which another processor wrote or will read. */
#ifndef CORE_COPY_H
#define CORE_COPY_H

#include <stddef.h>

/* As memmove(). */
void payload_copy(void *to, const void *from, size_t bytes);

#endif
