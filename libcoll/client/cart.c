/* Cartesian communicators. Ranks count through the grid with the last dimension fastest. */
#include <stdlib.h>
#include <string.h>

#include "libcoll/client/topology.h"

#define NAME "coll_cart_create"

static int stride_of(const struct grid *grid, int dim)
{
    int stride = 1;

    while (++dim < grid->n_dims)
        stride *= grid->dims[dim];
    return stride;
}

/* The coordinate that 'at' stands for, or -1 beyond a border. */
static int wrap(const struct grid *grid, int dim, int64_t at)
{
    int side = grid->dims[dim];

    if (grid->periodic[dim])
        return (int)((at % side + side) % side);
    return at >= 0 && at < side ? (int)at : -1;
}

static int shifted(const struct grid *grid, int rank, int dim, int64_t steps)
{
    int stride = stride_of(grid, dim), at = rank / stride % grid->dims[dim];
    int to = wrap(grid, dim, at + steps);

    return to < 0 ? COLL_NO_RANK : rank + (to - at) * stride;
}

/* Block 2d goes down dimension d, and arrives as the block from above. That holds even where both
 * neighbours are the same rank. */
static struct edge edge_of(const struct grid *grid, uint32_t vertex, uint32_t block)
{
    return (struct edge){(uint32_t)shifted(grid, (int)vertex, (int)block / 2, block % 2 ? 1 : -1),
                         block ^ 1};
}

/* ---- Making one ---- */

static int read_grid(const coll_comm *comm, int n_dims, const int *dims, const bool *periodic,
                     struct grid *grid)
{
    uint64_t size = 1;

    if (n_dims < 0 || n_dims > COLL_DIMS_MAX || (n_dims && !dims))
        return refuse(COLL_EINVAL, NAME ": pass 0 to %d dimensions, and their sides",
                      COLL_DIMS_MAX);
    *grid = (struct grid){.n_dims = n_dims};
    for (int dim = 0; dim < n_dims; dim++) {
        if (dims[dim] < 1)
            return refuse(COLL_EINVAL,
                          NAME ": dims[%d] is %d; sides are 1 or more, and coll_cart_dims can "
                               "choose them",
                          dim, dims[dim]);
        size *= (uint64_t)dims[dim];
        if (size > comm->local.size)
            return refuse(COLL_EINVAL, NAME ": the grid has more places than the %u ranks",
                          comm->local.size);
        grid->dims[dim] = dims[dim];
        grid->periodic[dim] = periodic && periodic[dim];
    }
    grid->size = (uint32_t)size;
    return COLL_OK;
}

static uint64_t digest_of(const struct grid *grid, bool reorder)
{
    uint64_t digest = reorder;

    for (int dim = 0; dim < grid->n_dims; dim++)
        digest = hash_mix(digest, (uint64_t)grid->dims[dim] << 2 | grid->periodic[dim] << 1);
    return digest;
}

/* Each edge once, since the way back is as long. */
static int cast(coll_comm *comm, const struct grid *grid, struct role *role)
{
    size_t n = 0, most = (size_t)grid->size * (size_t)grid->n_dims;
    int code = topology_check_size(most, NAME);

    if (code || comm->rank != 0)
        return code ? code : topology_cast(comm, nullptr, 0, role);

    struct weighted_edge *edges = calloc(most + 1, sizeof(*edges));

    if (!edges)
        return topology_out_of_memory(comm);
    for (uint32_t from = 0; from < grid->size; from++)
        for (int dim = 0; dim < grid->n_dims; dim++) {
            int to = shifted(grid, (int)from, dim, 1);

            if (to != COLL_NO_RANK)
                edges[n++] = (struct weighted_edge){from, (uint32_t)to, 1};
        }
    code = topology_cast(comm, edges, n, role);
    free(edges);
    return code;
}

static int form(coll_comm *comm, const struct grid *grid, uint32_t vertex, coll_comm **cart)
{
    uint32_t degree = 2 * (uint32_t)grid->n_dims;
    struct edges edges = {{degree, degree}, calloc(2 * degree + 1, sizeof(struct edge))};
    struct grid *kept = malloc(sizeof(*kept));

    if (!edges.all || !kept) {
        free(edges.all);
        free(kept);
        return topology_out_of_memory(comm);
    }
    for (uint32_t block = 0; vertex != NO_RANK && block < degree; block++)
        edges.all[block] = edges.all[degree + block] = edge_of(grid, vertex, block);

    int code = topology_form(comm, vertex, edges, degree, cart);

    if (*cart)
        (*cart)->grid = memcpy(kept, grid, sizeof(*grid));
    else
        free(kept);
    return code;
}

int coll_cart_create(coll_comm *comm, int n_dims, const int *dims, const bool *periodic,
                     bool reorder, coll_comm **cart)
{
    struct grid grid;
    int code = comm_check(comm);

    if (cart)
        *cart = nullptr;
    if (code)
        return code;
    code = cart ? read_grid(comm, n_dims, dims, periodic, &grid)
                : refuse(COLL_EINVAL, NAME ": cart is NULL; pass where to store it");
    if (code)
        return comm_skip_call(comm, code);

    struct role role = {comm->rank, comm->rank};

    if ((code = topology_agree(comm, digest_of(&grid, reorder), NAME, "the grid or in reorder")) ||
        (reorder && (code = cast(comm, &grid, &role))))
        return code;
    return form(comm, &grid, role.vertex < grid.size ? role.vertex : NO_RANK, cart);
}

/* ---- Choosing the sides ---- */

/* Splits 'size' into n sides of at most 'most', descending, with the largest as small as can be. */
static bool factor(int size, int n, int most, int *sides)
{
    if (n <= 1) {
        sides[0] = size;
        return size <= (n ? most : 1);
    }
    for (int side = 1; side <= most && side <= size; side++) {
        int64_t reach = 1;

        for (int i = 0; i < n && reach < size; i++)
            reach *= side;
        sides[0] = side;
        if (reach >= size && size % side == 0 && factor(size / side, n - 1, side, sides + 1))
            return true;
    }
    return false;
}

int coll_cart_dims(int size, int n_dims, int *dims)
{
    int sides[COLL_DIMS_MAX], n_free = 0, rest = size;

    if (size < 1 || (unsigned)size > RANKS_MAX || n_dims < 0 || n_dims > COLL_DIMS_MAX ||
        (n_dims && !dims))
        return refuse(COLL_EINVAL, "coll_cart_dims: pass 1 to %u ranks, and 0 to %d sides",
                      RANKS_MAX, COLL_DIMS_MAX);
    for (int dim = 0; dim < n_dims && rest; dim++) {
        n_free += dims[dim] == 0;
        if (dims[dim])
            rest = dims[dim] > 0 && rest % dims[dim] == 0 ? rest / dims[dim] : 0;
    }
    if (!rest || !factor(rest, n_free, rest, sides))
        return refuse(COLL_EINVAL,
                      "coll_cart_dims: no grid of %d ranks has the sides given; set those that it "
                      "may choose to 0",
                      size);
    for (int dim = 0, next = 0; dim < n_dims; dim++)
        if (!dims[dim])
            dims[dim] = sides[next++];
    return COLL_OK;
}

/* ---- Queries ---- */

static int check_cart(const coll_comm *cart, const char *name, bool has_pointers)
{
    int code = comm_check(cart);

    if (code)
        return code;
    if (!cart->grid)
        return refuse(COLL_EINVAL, "%s: the communicator has no grid; use coll_cart_create", name);
    return has_pointers ? COLL_OK : refuse(COLL_EINVAL, "%s: a pointer is NULL", name);
}

int coll_cart_coords(const coll_comm *cart, int rank, int *coords)
{
    int code = check_cart(cart, "coll_cart_coords", coords);

    if (code)
        return code;
    if ((unsigned)rank >= cart->local.size)
        return refuse(COLL_EINVAL,
                      "coll_cart_coords: rank %d is out of range; the ranks are 0 to %u", rank,
                      cart->local.size - 1);
    for (int dim = 0; dim < cart->grid->n_dims; dim++)
        coords[dim] = rank / stride_of(cart->grid, dim) % cart->grid->dims[dim];
    return COLL_OK;
}

int coll_cart_rank(const coll_comm *cart, const int *coords, int *rank)
{
    int code = check_cart(cart, "coll_cart_rank", coords && rank), found = 0;

    if (code)
        return code;
    for (int dim = 0; dim < cart->grid->n_dims; dim++) {
        int at = wrap(cart->grid, dim, coords[dim]);

        if (at < 0)
            return refuse(COLL_EINVAL,
                          "coll_cart_rank: coords[%d] is %d, but that dimension is not periodic "
                          "and runs from 0 to %d",
                          dim, coords[dim], cart->grid->dims[dim] - 1);
        found = found * cart->grid->dims[dim] + at;
    }
    *rank = found;
    return COLL_OK;
}

int coll_cart_shift(const coll_comm *cart, int dim, int steps, int *source, int *destination)
{
    int code = check_cart(cart, "coll_cart_shift", source && destination);

    if (code)
        return code;
    if (dim < 0 || dim >= cart->grid->n_dims)
        return refuse(COLL_EINVAL,
                      "coll_cart_shift: there is no dimension %d; the grid has %d, counted from 0",
                      dim, cart->grid->n_dims);
    *source = shifted(cart->grid, (int)cart->rank, dim, -(int64_t)steps);
    *destination = shifted(cart->grid, (int)cart->rank, dim, steps);
    return COLL_OK;
}
