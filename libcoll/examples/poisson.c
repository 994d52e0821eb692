/* Solves Poisson's equation on a square by conjugate gradients. Each rank has a tile of the square.
 * The method is the pipelined one, whose single allreduce travels during the matrix product; and
 * within that product, the halo travels while the inside of the tile is computed.
 *
 *     cc -O2 poisson.c $(pkg-config --cflags --libs coll) -lm -o poisson
 *     collrun -n 4 --topology torus:2x2 ./poisson 200
 */
#include <coll.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define TOLERANCE 1e-8
#define SIDE_MAX 100000

/* In the order of a grid's neighbours. */
enum {
    NORTH,
    SOUTH,
    WEST,
    EAST,
    SIDES
};

struct tile {
    coll_comm *grid;
    size_t n;         /* points on a side of the square */
    size_t top, left; /* where this tile starts */
    size_t rows, columns;
    size_t counts[SIDES];
    double *rim[SIDES];  /* what it sends; the four lie one after another */
    double *halo[SIDES]; /* what it receives. At the square's border it stays 0. */
};

static void check(int code)
{
    if (code != COLL_OK) {
        fprintf(stderr, "%s\n", coll_last_error());
        exit(1);
    }
}

static double *zeros(size_t count)
{
    double *vector = calloc(count + 1, sizeof(*vector));

    if (!vector) {
        fprintf(stderr, "out of memory\n");
        exit(1);
    }
    return vector;
}

static void make_tile(struct tile *t, coll_comm *world, size_t n)
{
    int dims[2] = {0, 0}, at[2];

    /* The ranks are renumbered to fit the network, so only the grid's own ranks count from here. */
    check(coll_cart_dims(coll_size(world), 2, dims));
    check(coll_cart_create(world, 2, dims, nullptr, true, &t->grid));
    check(coll_cart_coords(t->grid, coll_rank(t->grid), at));
    if (n < (size_t)dims[0]) {
        fprintf(stderr, "%d ranks need a side of at least %d\n", coll_size(world), dims[0]);
        exit(2);
    }
    t->n = n;
    t->top = n * at[0] / dims[0];
    t->left = n * at[1] / dims[1];
    t->rows = t->counts[WEST] = t->counts[EAST] = n * (at[0] + 1) / dims[0] - t->top;
    t->columns = t->counts[NORTH] = t->counts[SOUTH] = n * (at[1] + 1) / dims[1] - t->left;
    t->rim[0] = zeros(2 * (t->rows + t->columns));
    t->halo[0] = zeros(2 * (t->rows + t->columns));
    for (int side = 1; side < SIDES; side++) {
        t->rim[side] = t->rim[side - 1] + t->counts[side - 1];
        t->halo[side] = t->halo[side - 1] + t->counts[side - 1];
    }
}

static coll_request *send_rim(const struct tile *t, const double *v)
{
    coll_request *request;

    for (size_t j = 0; j < t->columns; j++) {
        t->rim[NORTH][j] = v[j];
        t->rim[SOUTH][j] = v[(t->rows - 1) * t->columns + j];
    }
    for (size_t i = 0; i < t->rows; i++) {
        t->rim[WEST][i] = v[i * t->columns];
        t->rim[EAST][i] = v[(i + 1) * t->columns - 1];
    }
    check(coll_ineighbor_alltoallv(t->grid, t->rim[0], t->counts, nullptr, t->halo[0], t->counts,
                                   nullptr, COLL_F64, &request));
    return request;
}

/* out = A v, for the five-point stencil. */
static void multiply(const struct tile *t, const double *v, double *out)
{
    size_t rows = t->rows, columns = t->columns;
    coll_request *halo = send_rim(t, v);

    for (size_t i = 0, k = 0; i < rows; i++)
        for (size_t j = 0; j < columns; j++, k++)
            out[k] = 4 * v[k] - (i > 0 ? v[k - columns] : 0) - (i + 1 < rows ? v[k + columns] : 0) -
                     (j > 0 ? v[k - 1] : 0) - (j + 1 < columns ? v[k + 1] : 0);
    check(coll_wait(halo));
    for (size_t j = 0; j < columns; j++) {
        out[j] -= t->halo[NORTH][j];
        out[(rows - 1) * columns + j] -= t->halo[SOUTH][j];
    }
    for (size_t i = 0; i < rows; i++) {
        out[i * columns] -= t->halo[WEST][i];
        out[(i + 1) * columns - 1] -= t->halo[EAST][i];
    }
}

/* Solves A x = r from x = 0, and leaves the residual in r. Returns the iterations. Beside the usual
 * direction p, it keeps w = A r, s = A p and z = A s up to date. */
static int solve(const struct tile *t, double *x, double *r)
{
    size_t points = t->rows * t->columns;
    double *w = zeros(5 * points), *q = w + points, *p = q + points, *s = p + points,
           *z = s + points;
    double first = 0, last = 0, alpha = 0;
    int iteration = 0;

    multiply(t, r, w);
    for (; iteration < 10 * (int)t->n; iteration++) {
        double sums[2] = {0, 0};
        coll_request *summing;

        for (size_t k = 0; k < points; k++) {
            sums[0] += r[k] * r[k];
            sums[1] += w[k] * r[k];
        }
        check(coll_iallreduce(t->grid, sums, sums, 2, COLL_F64, COLL_SUM, &summing));
        multiply(t, w, q);
        check(coll_wait(summing));

        /* All ranks get the same bits, so all stop in the same iteration. */
        first = iteration ? first : sums[0];
        if (sums[0] <= TOLERANCE * TOLERANCE * first)
            break;

        double beta = iteration ? sums[0] / last : 0;

        alpha = sums[0] / (sums[1] - (iteration ? beta * sums[0] / alpha : 0));
        last = sums[0];
        for (size_t k = 0; k < points; k++) {
            z[k] = q[k] + beta * z[k];
            s[k] = w[k] + beta * s[k];
            p[k] = r[k] + beta * p[k];
            x[k] += alpha * p[k];
            r[k] -= alpha * s[k];
            w[k] -= alpha * z[k];
        }
    }
    free(w);
    return iteration;
}

/* The problem is chosen so that its solution is known: u = f(a) f(b), where f(a) = a - a^3. The
 * stencil is exact for cubics. Stores u, and the right-hand side. */
static void pose(const struct tile *t, double *u, double *load)
{
    double h = 1 / ((double)t->n + 1);

    for (size_t i = 0, k = 0; i < t->rows; i++)
        for (size_t j = 0; j < t->columns; j++, k++) {
            double a = (double)(t->top + i + 1) * h, b = (double)(t->left + j + 1) * h;
            double fa = a - a * a * a, fb = b - b * b * b;

            u[k] = fa * fb;
            load[k] = 6 * (a * fb + b * fa) * h * h;
        }
}

int main(int argc, char **argv)
{
    char *rest = "";
    long n = argc > 1 ? strtol(argv[1], &rest, 10) : 200;
    coll_comm *world;
    struct tile t;

    if (argc > 2 || *rest || n < 1 || n > SIDE_MAX) {
        fprintf(stderr, "usage: poisson [SIDE], with 1 to %d points on a side\n", SIDE_MAX);
        return 2;
    }
    check(coll_init(&world));
    make_tile(&t, world, (size_t)n);

    size_t points = t.rows * t.columns;
    double *x = zeros(points), *r = zeros(points), *u = zeros(points), error = 0;

    pose(&t, u, r);

    int iterations = solve(&t, x, r);

    for (size_t k = 0; k < points; k++)
        error += pow(x[k] - u[k], 2);
    check(coll_reduce(t.grid, &error, &error, 1, COLL_F64, COLL_SUM, 0));
    if (coll_rank(t.grid) == 0)
        printf("%ld x %ld points on %d ranks: %d iterations, mean error %.1e\n", n, n,
               coll_size(world), iterations, sqrt(error) / (double)n);
    free(x);
    free(r);
    free(u);
    free(t.rim[0]);
    free(t.halo[0]);
    check(coll_comm_free(t.grid));
    check(coll_comm_free(world));
    return 0;
}
