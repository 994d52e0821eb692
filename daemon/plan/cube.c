#include "daemon/plan/cube.h"

#include "daemon/plan/algorithm.h"
#include "daemon/plan/grid.h"

/* The members that have not folded yet, with their places as keys in a box of 'sides'. */
struct field {
    struct cube *cube;
    uint32_t n, *members, *keys;
    unsigned n_dims;
    uint32_t sides[FABRIC_DIMS_MAX], counts[FABRIC_DIMS_MAX];
};

static void field_init(struct field *field, struct cube *cube, const struct job *job)
{
    const struct fabric *fabric = job->fabric;
    uint32_t n = job->view->n_members;
    bool has_digits =
        !job->algorithm->blind && (is_grid(fabric) || fabric->kind == FABRIC_FAT_TREE);

    *field = (struct field){cube, n, cube->corners, arena_unset(job->arena, n), 1, {n}, {}};
    for (uint32_t i = 0; i < n; i++) {
        field->members[i] = has_digits ? i : job->order[i];
        field->keys[i] = has_digits ? job->view->members[i] : i;
    }
    if (has_digits)
        field->n_dims = fabric->n_dims;
    for (unsigned i = 0; has_digits && i < fabric->n_dims; i++)
        field->sides[i] = is_grid(fabric) ? fabric->dims[i] : fabric->down[fabric->n_dims - 1 - i];
}

static void fold(struct field *field, uint32_t giver, uint32_t taker)
{
    struct cube *cube = field->cube;

    cube->folds[cube->n_folds++] =
        (struct fold_pair){field->members[giver], field->members[taker], cube->fold_steps};
    field->members[giver] = NO_MEMBER;
}

/* Returns whether anyone folded in the step. */
static bool end_step(struct field *field)
{
    uint32_t before = field->n;

    field->n = 0;
    for (uint32_t i = 0; i < before; i++) {
        if (field->members[i] != NO_MEMBER) {
            field->keys[field->n] = field->keys[i];
            field->members[field->n++] = field->members[i];
        }
    }
    field->cube->fold_steps += field->n < before;
    return field->n < before;
}

/* Folds each group that differs only in the last digit into its first member, pair by pair. */
static void fold_last_digit(struct field *field)
{
    uint32_t side = field->sides[--field->n_dims];

    for (uint32_t i = 0; i < field->n; i++)
        field->keys[i] /= side;
    do {
        for (uint32_t i = 1; i < field->n; i++)
            if (field->keys[i] == field->keys[i - 1] && field->members[i - 1] != NO_MEMBER)
                fold(field, i, i - 1);
    } while (end_step(field));
}

/* Cuts each digit down to a power of two. */
static void fold_surplus(struct field *field)
{
    uint32_t stride = 1;

    for (unsigned dim = field->n_dims; dim-- > 0;) {
        uint32_t count = field->counts[dim], kept = UINT32_C(1) << log2_floor(count);

        for (uint32_t line = 0; line < field->n; line += count * stride)
            for (uint32_t i = line + kept * stride; i < line + count * stride; i++)
                fold(field, i, i - kept * stride);
        end_step(field);
        stride *= kept;
    }
}

void cube_init(struct cube *cube, const struct job *job)
{
    uint32_t n = job->view->n_members;
    struct field field;

    *cube = (struct cube){.corners = arena_unset(job->arena, n),
                          .folds = ARENA_ARRAY(job->arena, struct fold_pair, n)};
    field_init(&field, cube, job);
    while (!grid_is_product(job->arena, field.keys, field.n, field.sides, field.n_dims,
                            field.counts) &&
           field.n_dims > 1)
        fold_last_digit(&field);
    fold_surplus(&field);
    cube->bits = log2_floor(field.n);
}

uint32_t cube_corner(const struct cube *cube, uint32_t member)
{
    for (uint32_t corner = 0; corner >> cube->bits == 0; corner++)
        if (cube->corners[corner] == member)
            return corner;
    return NO_MEMBER;
}
