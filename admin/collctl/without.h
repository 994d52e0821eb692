/* --without: a scenario in which some cables or nodes are down. */
#ifndef COLLCTL_WITHOUT_H
#define COLLCTL_WITHOUT_H

#include "admin/collctl/command.h"
#include "daemon/plan/view.h"

bool without_names(const struct command *command, const struct fabric *fabric, uint32_t daemon);

/* Marks the view as the daemons would, or complains. */
enum status without_apply(const struct command *command, struct view *view);

#endif
