/* The points and the slots are each a box with the same volume, so both are numbered by the same
 * prime *digits*. A *spelling* deals those digits to a box's dimensions, and a point goes to the
 * slot whose digits have the same values. Coordinates are in reflected Gray code, where a step
 * changes one digit by one. So neighbours stay close, and tilings, snakes and a hypercube's
 * embeddings are all spellings. The search is for the best pair of them. */
#include "daemon/map/fold.h"

#include <math.h>
#include <string.h>

#define DIGITS_MAX LATTICE_DIMS_MAX
#define DESCENTS_MAX 24

/* From the fastest dimension's lowest digit on. */
struct spelling {
    uint32_t digit[DIGITS_MAX], dim[DIGITS_MAX];
};

struct folding {
    struct spelling points, slots;
};

struct folder {
    struct search *search;
    const struct graph *graph;
    const struct lattice *lattice;
    const uint32_t *vertex_at;
    const struct region *region;
    const uint32_t *slot_hosts;
    uint64_t until;
    double floor;

    /* The slots' box, from the fastest dimension on. That one is *nested*: inside a host, or up a
     * tree, where what matters is that the low digits make compact blocks. */
    unsigned n_sides, n_digits;
    uint32_t sides[FABRIC_DIMS_MAX + 1];
    uint32_t radix[DIGITS_MAX], value[DIGITS_MAX], dim[DIGITS_MAX]; /* by digit */
    uint32_t *codes, *host_by_code;
};

static void add_side(struct folder *folder, uint32_t side)
{
    for (uint32_t prime = 2, rest = side; rest > 1; prime++) {
        for (; rest % prime == 0; rest /= prime) {
            unsigned i = folder->n_digits++;

            folder->radix[i] = prime;
            folder->value[i] = i ? folder->value[i - 1] * folder->radix[i - 1] : 1;
            folder->dim[i] = folder->n_sides;
        }
    }
    folder->sides[folder->n_sides++] = side;
}

static void shape_slots(struct folder *folder)
{
    const struct region *region = folder->region;
    unsigned n_dims = is_grid(region->fabric) ? region->fabric->n_dims : 0;
    uint64_t volume = region->most_slots;

    for (unsigned d = 0; d < n_dims; d++)
        volume *= region->extent[d];

    bool is_box = volume == folder->graph->n;
    add_side(folder, is_box ? region->most_slots : folder->graph->n);
    for (unsigned d = n_dims; is_box && d-- > 0;)
        add_side(folder, region->extent[d]);
}

/* The digits' values as one number, for each place of the box. */
static void spell(const struct folder *folder, const struct spelling *spelling, uint32_t *codes)
{
    uint32_t count = 1, stride = 1;

    codes[0] = 0;
    for (unsigned i = 0; i < folder->n_digits; i++) {
        uint32_t radix = folder->radix[spelling->digit[i]];

        if (i && spelling->dim[i] != spelling->dim[i - 1])
            stride = count;
        for (uint32_t x = 1; x < radix; x++) {
            uint32_t *out = codes + x * count, more = x * folder->value[spelling->digit[i]];

            for (uint32_t row = 0; row < count; row += stride)
                for (uint32_t k = 0, from = x % 2 ? count - stride - row : row; k < stride; k++)
                    out[row + k] = codes[from + k] + more;
        }
        count *= radix;
    }
}

static double apply(struct folder *folder, const struct folding *folding, uint32_t *hosts)
{
    uint32_t n = folder->graph->n;

    spell(folder, &folding->slots, folder->codes);
    for (uint32_t slot = 0; slot < n; slot++)
        folder->host_by_code[folder->codes[slot]] = folder->slot_hosts[slot];
    spell(folder, &folding->points, folder->codes);
    for (uint32_t point = 0; point < n; point++)
        hosts[folder->vertex_at[point]] = folder->host_by_code[folder->codes[point]];
    search_spend(folder->search, graph_size(folder->graph) + n);
    return metric_cost(folder->region->metric, folder->graph, hosts);
}

/* The lattice's dimension to take a digit from, of which 'rest' is still without digits. A nested
 * digit comes from the longest. Others stay with one dimension, of just their length if possible.
 */
static unsigned source_of(struct folder *folder, unsigned digit, const uint32_t *rest,
                          unsigned previous, bool by_chance)
{
    bool nested = folder->dim[digit] == 0;
    bool is_later = digit && folder->dim[digit] == folder->dim[digit - 1];
    uint64_t best = 0;
    unsigned source = 0;

    for (unsigned d = 0; d < folder->lattice->n_dims; d++) {
        bool suits = is_later ? d == previous : rest[d] == folder->sides[folder->dim[digit]];
        uint64_t merit = (uint64_t)(suits && !nested) << 32 |
                         (by_chance ? 1 + search_below(folder->search, 1024) : rest[d]);

        if (rest[d] % folder->radix[digit] == 0 && merit > best) {
            best = merit;
            source = d;
        }
    }
    return source;
}

static struct folding first_guess(struct folder *folder, bool by_chance)
{
    struct folding folding = {};
    uint32_t rest[LATTICE_DIMS_MAX], source[DIGITS_MAX], count = 0;

    memcpy(rest, folder->lattice->sides, sizeof(rest));
    for (unsigned i = 0; i < folder->n_digits; i++) {
        source[i] = source_of(folder, i, rest, i ? source[i - 1] : 0, by_chance);
        rest[source[i]] /= folder->radix[i];
        folding.slots.digit[i] = i;
        folding.slots.dim[i] = folder->dim[i];
    }
    for (unsigned d = folder->lattice->n_dims; d-- > 0;) {
        for (unsigned i = 0; i < folder->n_digits; i++) {
            if (source[i] == d) {
                folding.points.digit[count] = i;
                folding.points.dim[count++] = d;
            }
        }
    }
    return folding;
}

/* Moves a digit within its dimension, or trades it for another of its radix. False if it may not.
 */
static bool vary(struct folder *folder, struct folding *folding)
{
    struct search *search = folder->search;
    struct spelling *spelling = search_below(search, 2) ? &folding->points : &folding->slots;
    uint32_t i = search_below(search, folder->n_digits), j = search_below(search, folder->n_digits);
    bool together = spelling->dim[i] == spelling->dim[j];

    if (i == j ||
        (!together && folder->radix[spelling->digit[i]] != folder->radix[spelling->digit[j]]))
        return false;
    if (!together || search_below(search, 2))
        numbers_swap(spelling->digit, i, j);
    else
        for (int way = i < j ? 1 : -1; i != j; i += way)
            numbers_swap(spelling->digit, i, i + way);
    return true;
}

static bool goes_on(const struct folder *folder, double cost)
{
    return folder->search->spent < folder->until && cost > folder->floor;
}

static double descend(struct folder *folder, struct folding *folding, uint32_t *hosts)
{
    unsigned patience = 2 * folder->n_digits * folder->n_digits;
    double cost = apply(folder, folding, hosts);

    for (unsigned failed = 0; failed < patience && goes_on(folder, cost); failed++) {
        struct folding other = *folding;
        double other_cost = vary(folder, &other) ? apply(folder, &other, hosts) : INFINITY;

        if (other_cost < cost)
            failed = 0;
        if (other_cost <= cost) {
            cost = other_cost;
            *folding = other;
        }
    }
    return cost;
}

void fold(struct search *search, const struct graph *graph, const struct lattice *lattice,
          const uint32_t *vertex_at, const struct region *region, uint64_t steps, uint32_t *hosts)
{
    const void *mark = arena_mark(search->arena);
    struct folder folder = {
        .search = search,
        .graph = graph,
        .lattice = lattice,
        .vertex_at = vertex_at,
        .region = region,
        .slot_hosts = region_slots(search->arena, region, graph->n),
        .until = search->spent + steps,
        .floor = region_floor(region, graph),
        .codes = ARENA_ARRAY(search->arena, uint32_t, graph->n),
        .host_by_code = ARENA_ARRAY(search->arena, uint32_t, graph->n),
    };

    shape_slots(&folder);

    struct folding best = first_guess(&folder, false);
    double least = descend(&folder, &best, hosts);
    for (unsigned i = 1; i < DESCENTS_MAX && goes_on(&folder, least); i++) {
        struct folding folding = first_guess(&folder, true);
        double cost = descend(&folder, &folding, hosts);

        if (cost < least) {
            least = cost;
            best = folding;
        }
    }
    apply(&folder, &best, hosts);
    arena_release(search->arena, mark);
}
