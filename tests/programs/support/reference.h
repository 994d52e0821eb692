/* Seeded inputs, and what coll.h says their reductions are, one element at a time. Shares no code
 * with the library. */
#ifndef SUPPORT_REFERENCE_H
#define SUPPORT_REFERENCE_H

#include <coll.h>

#define ELEMENT_MAX 16

/* The next number of a seeded sequence, and one number made of two. */
uint64_t draw(uint64_t *state);
uint64_t draw_from(uint64_t a, uint64_t b);

size_t element_size(coll_type type);
bool type_has_op(coll_type type, coll_op op);

struct reduction {
    coll_type type;
    coll_op op;
    bool rounds; /* false: floating-point sums and products are exact in any order */
};

/* Makes an input that suits the operation from the number 'random'. */
void reference_input(const struct reduction *how, uint64_t random, void *element);

/* Whether 'got' is a right result for the 'n' consecutive elements at 'inputs'. */
bool reference_accepts(const struct reduction *how, const void *inputs, int n, const void *got);

#endif
