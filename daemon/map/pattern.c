/* Stencils, and the main exchanges of the NAS Parallel Benchmarks. */
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/map/lattice.h"
#include "daemon/map/traffic.h"

#define EXAMPLES                                                                                   \
    "stencil:8x8, stencil:4x4x4,periodic,corners or cg:64 (also bt, sp, lu, mg, ft, is)"

static int send_to(struct traffic_matrix *matrix, uint32_t from, uint32_t to, struct error *err)
{
    return traffic_add(matrix, (struct traffic_flow){from, to, PATTERN_BYTES}, err);
}

static int add_lattice(struct traffic_matrix *matrix, const struct lattice *lattice,
                       struct error *err)
{
    uint32_t around[LATTICE_DEGREE_MAX];
    int rc = 0;

    for (uint32_t rank = 0; rank < matrix->n_ranks && rc == 0; rank++)
        for (unsigned i = lattice_neighbours(lattice, rank, around); i-- > 0 && rc == 0;)
            rc = send_to(matrix, rank, around[i], err);
    return rc;
}

/* Sums along the rows of a grid, and an exchange with the transposed place. */
static int add_cg(struct traffic_matrix *matrix, struct error *err)
{
    uint32_t n = matrix->n_ranks, rows = 1u << log2_floor(n) / 2, columns = n / rows;
    uint32_t together = columns / rows;
    int rc = 0;

    for (uint32_t rank = 0; rank < n && rc == 0; rank++) {
        uint32_t place = rank / together;

        rc = send_to(matrix, rank,
                     (place % rows * rows + place / rows) * together + rank % together, err);
        for (uint32_t bit = 1; bit < columns && rc == 0; bit *= 2)
            rc = send_to(matrix, rank, rank ^ bit, err);
    }
    return rc;
}

static int add_bt(struct traffic_matrix *matrix, struct error *err)
{
    uint32_t side = (uint32_t)sqrt(matrix->n_ranks);

    if (side * side != matrix->n_ranks)
        return fail(err, -EINVAL, "its ranks are a square; give %u or %u", side * side,
                    (side + 1) * (side + 1));
    return add_lattice(matrix, &(struct lattice){REACH_SKEW, 2, {side, side}, {true, true}}, err);
}

static int add_lu(struct traffic_matrix *matrix, struct error *err)
{
    uint32_t n = matrix->n_ranks, rows = (uint32_t)sqrt(n);

    while (n % rows)
        rows--;
    return add_lattice(matrix, &(struct lattice){REACH_FACES, 2, {rows, n / rows}, {false}}, err);
}

static int add_mg(struct traffic_matrix *matrix, struct error *err)
{
    unsigned bits = log2_floor(matrix->n_ranks), x = bits / 3, y = (bits - x) / 2;
    struct lattice lattice = {
        REACH_FACES, 3, {1u << (bits - x - y), 1u << y, 1u << x}, {true, true, true}};

    return add_lattice(matrix, &lattice, err);
}

static int add_all_pairs(struct traffic_matrix *matrix, struct error *err)
{
    uint64_t n = matrix->n_ranks;
    int rc = n * n <= TRAFFIC_FLOWS_MAX
                 ? 0
                 : fail(err, -E2BIG, "all pairs are past the limit of %u flows; give fewer ranks",
                        TRAFFIC_FLOWS_MAX);

    for (uint64_t pair = 0; pair < n * n && rc == 0; pair++)
        rc = send_to(matrix, pair / n, pair % n, err);
    return rc;
}

/* Reads "8x8" or "64", and moves past it. */
static int read_sides(const char **text, struct lattice *lattice, uint32_t *ranks,
                      struct error *err)
{
    uint64_t volume = 1;
    char *end;

    do {
        uint64_t side = isdigit((unsigned char)*++*text) ? strtoull(*text, &end, 10) : 0;

        if (!side || lattice->n_dims == LATTICE_DIMS_MAX)
            return fail(err, -EINVAL, "give up to %d sizes of 1 or more, as in " EXAMPLES,
                        LATTICE_DIMS_MAX);
        volume *= min_u64(side, MAP_RANKS_MAX + 1);
        if (volume > MAP_RANKS_MAX)
            return fail(err, -E2BIG, "past the limit of %u ranks; make it smaller", MAP_RANKS_MAX);
        lattice->sides[lattice->n_dims++] = side;
        *text = end;
    } while (tolower((unsigned char)**text) == 'x');
    *ranks = volume;
    return 0;
}

/* Moves past the word if the text starts with it. */
static bool skip(const char **text, const char *word)
{
    bool found = strncasecmp(*text, word, strlen(word)) == 0;

    *text += found ? strlen(word) : 0;
    return found;
}

static int add_stencil(struct traffic_matrix *matrix, struct lattice *lattice, const char *traits,
                       struct error *err)
{
    while (*traits) {
        if (skip(&traits, ",periodic"))
            memset(lattice->wraps, true, sizeof(lattice->wraps));
        else if (skip(&traits, ",corners"))
            lattice->reach = REACH_CORNERS;
        else
            return fail(err, -EINVAL, "only ',periodic' and ',corners' may follow the sides");
    }
    if (lattice->reach == REACH_CORNERS && lattice->n_dims > LATTICE_DIAGONAL_DIMS_MAX)
        return fail(err, -EINVAL, "corners go with up to %d dimensions; leave them out",
                    LATTICE_DIAGONAL_DIMS_MAX);
    return add_lattice(matrix, lattice, err);
}

static int add_pattern(const char *text, struct traffic_matrix *matrix, struct error *err)
{
    static const struct pattern {
        const char *name;
        bool power_of_two;
        int (*add)(struct traffic_matrix *matrix, struct error *err); /* NULL for a stencil */
    } patterns[] = {
        {"stencil", false, nullptr}, {"bt", false, add_bt},       {"cg", true, add_cg},
        {"ft", true, add_all_pairs}, {"is", true, add_all_pairs}, {"lu", false, add_lu},
        {"mg", true, add_mg},        {"sp", false, add_bt},
    };
    const struct pattern *pattern = patterns;
    struct lattice lattice = {};

    while (pattern < patterns + ARRAY_LEN(patterns) && !skip(&text, pattern->name))
        pattern++;
    if (pattern == patterns + ARRAY_LEN(patterns) || *text != ':')
        return fail(err, -EINVAL, "not a pattern; write one like " EXAMPLES);

    int rc = read_sides(&text, &lattice, &matrix->n_ranks, err);
    if (rc < 0 || !pattern->add)
        return rc < 0 ? rc : add_stencil(matrix, &lattice, text, err);
    if (*text || lattice.n_dims > 1)
        return fail(err, -EINVAL, "give only the number of ranks, as in %s:64", pattern->name);

    uint32_t below = 1u << log2_floor(matrix->n_ranks);
    if (pattern->power_of_two && below != matrix->n_ranks)
        return fail(err, -EINVAL, "its ranks are a power of two; give %u or %u", below, 2 * below);
    return pattern->add(matrix, err);
}

int traffic_of_pattern(const char *text, struct traffic_matrix *matrix, struct error *err)
{
    int rc = add_pattern(text, matrix, err);

    return rc < 0 ? fail(err, rc, "'%.80s': %s", text, err->text) : 0;
}
