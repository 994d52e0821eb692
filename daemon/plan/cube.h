/* A hypercube of members, digit by digit of their places: the levels of a fat tree, or the
 * dimensions of a grid. Each exchange changes one digit, which is what keeps a fat tree's routes
 * from sharing links. The members that are left over first *fold* into others, and hear from them
 * at the end. */
#ifndef PLAN_CUBE_H
#define PLAN_CUBE_H

#include "daemon/plan/job.h"

struct fold_pair {
    uint32_t giver, taker; /* members */
    uint32_t step;
};

struct cube {
    unsigned bits;
    uint32_t *corners; /* 2^bits members; neighbours in a low bit are close in the network */
    uint32_t n_folds, fold_steps;
    struct fold_pair *folds; /* by step */
};

void cube_init(struct cube *cube, const struct job *job);

/* A member's corner, or NO_MEMBER if it folds. */
uint32_t cube_corner(const struct cube *cube, uint32_t member);

/* Whether fold 'i' is the last of its step. */
static inline bool cube_step_ends(const struct cube *cube, uint32_t i)
{
    return i + 1 == cube->n_folds || cube->folds[i + 1].step != cube->folds[i].step;
}

#endif
