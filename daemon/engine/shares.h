/* Folds and copies, cut into shares for a crew, which may be NULL. */
#ifndef ENGINE_SHARES_H
#define ENGINE_SHARES_H

#include "daemon/wire/crew.h"
#include "libcoll/core/kernel.h"

/* 'size' is that of a raw or final element. */
void shared_fold(struct crew *crew, const struct kernel *kernel, const struct fold *fold,
                 size_t size);

/* As memmove(). */
void shared_copy(struct crew *crew, char *to, const char *from, size_t bytes);

#endif
