/* The links' state and load, from the daemons' summaries: what links and top both show. */
#ifndef COLLCTL_LOAD_H
#define COLLCTL_LOAD_H

#include "admin/collctl/answer.h"
#include "admin/collctl/command.h"

/* Worst first. */
enum link_state {
    LINK_STATE_DOWN,
    LINK_STATE_DEGRADED,
    LINK_STATE_TCP,
    LINK_STATE_RDMA,
    LINK_STATES
};

enum link_state link_state_of(const json_t *link);
void print_link_state(enum link_state state);

/* The configured bytes per second between two daemons; 0 if the config gives no rate. */
double link_capacity(const struct fabric *fabric, const char *from, const char *to);

/* These two take a survey, and the caller owns the result. */

/* The "links" of all answers, most urgent first. */
json_t *survey_links(const json_t *survey);
/* How many links are in each state, and the bytes per second that all are "sending". */
json_t *survey_totals(const json_t *survey);

void print_totals(const json_t *totals);
/* A rate and, unless the capacity is 0, its share of that as a bar. */
void print_load(double rate, double capacity);

#endif
