#include "daemon/map/lattice.h"

struct offset {
    int8_t along[LATTICE_DIMS_MAX];
};

static bool reaches(const struct lattice *lattice, const struct offset *offset)
{
    int moved = 0, sum = 0;

    for (unsigned d = 0; d < lattice->n_dims; d++) {
        moved += offset->along[d] != 0;
        sum += offset->along[d];
    }
    if (lattice->reach == REACH_SKEW)
        return moved == 1 || (moved == 2 && sum == 0);
    return moved && (lattice->reach == REACH_CORNERS || moved <= 2);
}

static unsigned list_offsets(const struct lattice *lattice, struct offset *offsets)
{
    unsigned count = 0, codes = 1;

    if (lattice->reach == REACH_FACES) {
        for (; count < 2 * lattice->n_dims; count++) {
            offsets[count] = (struct offset){};
            offsets[count].along[count / 2] = count % 2 ? -1 : 1;
        }
        return count;
    }
    for (unsigned d = 0; d < lattice->n_dims; d++)
        codes *= 3;
    for (unsigned code = 0; code < codes; code++) {
        for (unsigned d = 0, rest = code; d < lattice->n_dims; d++, rest /= 3)
            offsets[count].along[d] = (int8_t)((int)(rest % 3) - 1);
        count += reaches(lattice, &offsets[count]);
    }
    return count;
}

/* NONE past an open end. */
static uint32_t step(const struct lattice *lattice, const uint32_t *at, const struct offset *offset)
{
    uint32_t point = 0;

    for (unsigned d = 0; d < lattice->n_dims; d++) {
        uint32_t side = lattice->sides[d], x = at[d] + offset->along[d];

        if (x >= side && !lattice->wraps[d])
            return NONE;
        point = point * side + (x < side ? x : x == side ? 0 : side - 1);
    }
    return point;
}

unsigned lattice_neighbours(const struct lattice *lattice, uint32_t point,
                            uint32_t out[LATTICE_DEGREE_MAX])
{
    struct offset offsets[LATTICE_DEGREE_MAX];
    unsigned n = list_offsets(lattice, offsets), count = 0;
    uint32_t at[LATTICE_DIMS_MAX];

    for (uint32_t d = lattice->n_dims, rest = point; d-- > 0; rest /= lattice->sides[d])
        at[d] = rest % lattice->sides[d];
    for (unsigned i = 0; i < n; i++) {
        uint32_t other = step(lattice, at, &offsets[i]);

        if (other != NONE && other != point)
            out[count++] = other;
    }
    return count;
}

uint64_t lattice_arcs(const struct lattice *lattice)
{
    struct offset offsets[LATTICE_DEGREE_MAX];
    unsigned n = list_offsets(lattice, offsets);
    uint64_t sum = 0;

    for (unsigned i = 0; i < n; i++) {
        uint64_t points = 1;

        for (unsigned d = 0; d < lattice->n_dims; d++)
            points *= lattice->sides[d] - (offsets[i].along[d] && !lattice->wraps[d]);
        sum += points;
    }
    return sum;
}
