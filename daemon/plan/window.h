/* A group's window: the bytes that each of its ranks keeps in flight, a power of two. */
#ifndef PLAN_WINDOW_H
#define PLAN_WINDOW_H

#include "daemon/fabric/fabric.h"

uint64_t window_choose(const struct fabric *fabric, uint32_t ranks, uint32_t hosts);

/* The most that any group on so many hosts gets. */
uint64_t window_limit(uint32_t hosts);

/* Whether window_choose() could have returned this. */
bool window_is_valid(uint64_t bytes);

#endif
