#include "daemon/map/pick.h"

#include <stdlib.h>

#include "daemon/fabric/route.h"
#include "daemon/fabric/sort.h"

#define SHAPES_MAX 4096
#define CENTRES_MAX 256
#define RAGGED 1.1 /* the badness of leaving any host of a box unused */

struct shapes {
    struct arena *arena;
    const struct fabric *fabric;
    uint32_t wanted, count;
    struct shape *items;
};

/* The way round a torus counts half, so that a cube beats a thin ring. */
static double mean_distance(const struct fabric *fabric, unsigned dim, uint32_t side)
{
    double sum = 0;

    for (uint32_t apart = 1; apart < side; apart++) {
        uint32_t around = fabric->kind == FABRIC_TORUS ? fabric->dims[dim] - apart : apart;

        sum += (double)(side - apart) * (double)(apart + min_u64(apart, around));
    }
    return sum / side / side;
}

static void add_shape(struct shapes *shapes, struct shape shape)
{
    for (unsigned d = 0; d < shapes->fabric->n_dims; d++)
        if (shape.volume - shape.volume / shape.sides[d] >= shapes->wanted)
            return;
    for (unsigned d = 0; d < shapes->fabric->n_dims; d++)
        shape.badness += mean_distance(shapes->fabric, d, shape.sides[d]);
    if (shape.volume > shapes->wanted)
        shape.badness *= RAGGED * shape.volume / shapes->wanted;
    shape.number = shapes->count;
    shapes->items = arena_grow(shapes->arena, shapes->items, shapes->count, sizeof(shape));
    shapes->items[shapes->count++] = shape;
}

static void list_shapes(struct shapes *shapes, struct shape shape, unsigned dim)
{
    uint32_t volume = shape.volume;

    if (dim == shapes->fabric->n_dims && volume >= shapes->wanted)
        add_shape(shapes, shape);
    for (uint32_t side = 1; dim < shapes->fabric->n_dims && side <= shapes->fabric->dims[dim] &&
                            volume * (side - 1) < shapes->wanted;
         side++) {
        shape.sides[dim] = side;
        shape.volume = volume * side;
        list_shapes(shapes, shape, dim + 1);
    }
}

static int compare_shapes(const void *a, const void *b)
{
    const struct shape *x = a, *y = b;

    if (x->badness != y->badness)
        return x->badness < y->badness ? -1 : 1;
    return (x->number > y->number) - (x->number < y->number);
}

size_t pick_shapes(struct arena *arena, const struct fabric *fabric, uint32_t count,
                   struct shape **shapes)
{
    struct shapes list = {arena, fabric, count, 0, nullptr};

    list_shapes(&list, (struct shape){.volume = 1}, 0);
    if (list.items)
        qsort(list.items, list.count, sizeof(*list.items), compare_shapes);
    *shapes = list.items;
    return min_u64(list.count, SHAPES_MAX);
}

/* Leaves set only those places of a line from which 'width' in a row are set. */
static void erode_line(const struct fabric *fabric, bool *line, uint32_t length, uint32_t stride,
                       uint32_t width)
{
    uint32_t run = 0;

    while (fabric->kind == FABRIC_TORUS && run < length && line[run * stride])
        run++;
    for (uint32_t x = length; x-- > 0;) {
        run = line[x * stride] ? run + 1 : 0;
        line[x * stride] = run >= width;
    }
}

static unsigned misalignment(const struct fabric *fabric, const struct shape *shape, uint32_t host)
{
    const uint32_t *at = route_coordinates(fabric, host);
    unsigned count = 0;

    for (unsigned d = 0; d < fabric->n_dims; d++)
        count += at[d] % shape->sides[d] != 0;
    return count;
}

static uint32_t find_corner(struct arena *arena, const struct fabric *fabric, const uint32_t *idle,
                            const struct shape *shape)
{
    const void *mark = arena_mark(arena);
    bool *fits = ARENA_ARRAY(arena, bool, fabric->n_hosts);
    uint64_t best = UINT64_MAX;

    for (uint32_t host = 0; host < fabric->n_hosts; host++)
        fits[host] = idle[host];
    for (uint32_t d = fabric->n_dims, stride = 1; d-- > 0; stride *= fabric->dims[d])
        for (uint32_t at = 0; shape->sides[d] > 1 && at < fabric->n_hosts;
             at += stride * fabric->dims[d])
            for (uint32_t k = 0; k < stride; k++)
                erode_line(fabric, fits + at + k, fabric->dims[d], stride, shape->sides[d]);
    for (uint32_t host = 0; host < fabric->n_hosts; host++)
        if (fits[host])
            best = min_u64(best, sort_key(misalignment(fabric, shape, host), host));
    arena_release(arena, mark);
    return (uint32_t)best;
}

uint32_t *pick_box(struct arena *arena, const struct fabric *fabric, const uint32_t *idle,
                   const struct shape *shape, uint32_t count)
{
    uint32_t corner = find_corner(arena, fabric, idle, shape);
    uint32_t *hosts = corner == NONE ? nullptr : ARENA_ARRAY(arena, uint32_t, count);

    for (uint32_t i = 0; hosts && i < count; i++) {
        for (uint32_t d = fabric->n_dims, stride = 1, rest = i; d-- > 0;) {
            hosts[i] += (corner / stride + rest % shape->sides[d]) % fabric->dims[d] * stride;
            stride *= fabric->dims[d];
            rest /= shape->sides[d];
        }
    }
    return hosts;
}

struct packing {
    struct arena *arena;
    const struct fabric *fabric;
    uint32_t
        *offers[FABRIC_DIMS_MAX + 1]; /* by level and subtree: hosts that may reach out of it */
    uint32_t *hosts, count;
};

/* Takes the largest children whole, and the rest from the smallest child that has it. */
static void pack(struct packing *packing, unsigned level, uint32_t subtree, uint32_t wanted)
{
    if (level == 0) {
        packing->hosts[packing->count++] = subtree;
        return;
    }

    const void *mark = arena_mark(packing->arena);
    uint32_t n = packing->fabric->down[level - 1], *offers = packing->offers[level - 1];
    uint64_t *keys = ARENA_ARRAY(packing->arena, uint64_t, n);
    for (uint32_t i = 0; i < n; i++)
        keys[i] = sort_key(~offers[subtree * n + i], subtree * n + i);
    sort_distinct(keys, n);
    for (uint32_t i = 0; wanted; i++) {
        uint32_t child = (uint32_t)keys[i], taken = min_u64(offers[child], wanted);

        for (uint32_t k = i + 1; taken < offers[child] && k < n; k++)
            if (offers[(uint32_t)keys[k]] >= wanted && offers[(uint32_t)keys[k]] < offers[child])
                child = (uint32_t)keys[k];
        pack(packing, level - 1, child, taken);
        wanted -= taken;
    }
    arena_release(packing->arena, mark);
}

uint32_t *pick_subtree(struct arena *arena, const struct fabric *fabric, const uint32_t *idle,
                       bool *const *closed, uint32_t count, uint32_t *room)
{
    struct packing packing = {arena, fabric, .hosts = ARENA_ARRAY(arena, uint32_t, count)};
    uint32_t n = fabric->n_hosts;

    *room = 0;
    packing.offers[0] = ARENA_ARRAY(arena, uint32_t, n);
    for (uint32_t host = 0; host < n; host++)
        packing.offers[0][host] = idle[host] != 0;
    for (unsigned level = 1; level <= fabric->n_dims; level++) {
        uint32_t *offers = packing.offers[level] = ARENA_ARRAY(arena, uint32_t, n);
        uint64_t best = UINT64_MAX;

        for (uint32_t child = 0; child < n; child++)
            offers[child / fabric->down[level - 1]] += packing.offers[level - 1][child];
        n /= fabric->down[level - 1];
        for (uint32_t t = 0; t < n; t++) {
            bool is_closed = closed && closed[level][t];

            /* Room in a closed subtree is of use to no larger job, so it goes first. */
            if (offers[t] >= count)
                best = min_u64(best, sort_key(offers[t] + !is_closed * FABRIC_HOSTS_MAX, t));
            *room = max_u64(*room, offers[t]);
            offers[t] *= !is_closed;
        }
        if (best != UINT64_MAX) {
            pack(&packing, level, (uint32_t)best, count);
            return packing.hosts;
        }
    }
    return nullptr;
}

/* The sum of the distances to the 'count' nearest, or UINT32_MAX if there are too few. 'tally' is
 * by distance, and stays zero between calls. */
static uint32_t ball_size(const struct fabric *fabric, const struct metric *metric,
                          const uint32_t *idle, uint32_t centre, uint32_t count, uint32_t *tally)
{
    uint32_t farthest = 0, sum = 0;

    for (uint32_t host = 0; host < fabric->n_hosts; host++) {
        if (idle[host] == idle[centre]) {
            tally[metric_between(metric, centre, host)]++;
            farthest = max_u64(farthest, metric_between(metric, centre, host));
        }
    }
    for (uint32_t distance = 0; distance <= farthest; tally[distance++] = 0) {
        uint32_t taken = min_u64(tally[distance], count);

        sum += taken * distance;
        count -= taken;
    }
    return count ? UINT32_MAX : sum;
}

size_t pick_centres(struct arena *arena, const struct fabric *fabric, const struct metric *metric,
                    const uint32_t *idle, uint32_t count, uint32_t **centres)
{
    uint32_t *tally = ARENA_ARRAY(arena, uint32_t, UINT16_MAX + 1), n_idle = 0;
    uint64_t keys[CENTRES_MAX];
    size_t n = 0;

    *centres = ARENA_ARRAY(arena, uint32_t, fabric->n_hosts);
    for (uint32_t host = 0; host < fabric->n_hosts; host++)
        if (idle[host])
            (*centres)[n_idle++] = host;
    for (uint32_t i = 0, samples = min_u64(n_idle, CENTRES_MAX); i < samples; i++) {
        uint32_t centre = (*centres)[i * n_idle / samples];

        keys[n] = sort_key(ball_size(fabric, metric, idle, centre, count, tally), centre);
        n += keys[n] >> 32 != UINT32_MAX;
    }
    sort_distinct(keys, n);
    for (size_t i = 0; i < n; i++)
        (*centres)[i] = (uint32_t)keys[i];
    return n;
}

uint32_t *pick_ball(struct arena *arena, const struct fabric *fabric, const struct metric *metric,
                    const uint32_t *idle, uint32_t centre, uint32_t count)
{
    uint32_t *hosts = ARENA_ARRAY(arena, uint32_t, count), n = 0;
    const void *mark = arena_mark(arena);
    uint64_t *keys = ARENA_ARRAY(arena, uint64_t, fabric->n_hosts);

    for (uint32_t host = 0; host < fabric->n_hosts; host++) {
        uint32_t cell = metric->kind == METRIC_CELLS ? metric->spots[host].a : 0;

        if (idle[host] == idle[centre])
            keys[n++] = sort_key((uint32_t)metric_between(metric, centre, host) << 16 | cell, host);
    }
    sort_distinct(keys, n);
    for (uint32_t i = 0; i < count; i++)
        hosts[i] = (uint32_t)keys[i];
    arena_release(arena, mark);
    return hosts;
}

uint32_t *pick_close(struct arena *arena, const struct fabric *fabric, const struct metric *metric,
                     const uint32_t *idle, uint32_t count)
{
    uint32_t *centres, room;

    if (fabric->kind == FABRIC_FAT_TREE)
        return pick_subtree(arena, fabric, idle, nullptr, count, &room);
    pick_centres(arena, fabric, metric, idle, count, &centres);
    return pick_ball(arena, fabric, metric, idle, centres[0], count);
}
