/* What collctl map found, for people and as JSON. */
#ifndef COLLCTL_MAP_REPORT_H
#define COLLCTL_MAP_REPORT_H

#include "admin/collctl/draw.h"
#include "daemon/map/map.h"

/* 'hosts' is by rank. Without --format, the text has pictures only of a small fabric. */
enum status report_mapping(const struct command *command, const struct map_request *request,
                           const uint32_t *hosts, enum draw_format format);

#endif
