/* Each predefined operation on each type that the fabric reduces, against plain C. Then the calls
 * that must go to MPI. */
#include <complex.h>
#include <stdint.h>

#include "tests/mpi/check.h"

#define COUNT 3

/* Zeros, and negative numbers, which are huge when unsigned. */
static int sample(int rank, int i)
{
    static const int samples[] = {3, -2, 0, 1, -1, 2, 5};

    return samples[(rank * (i + 1) + i) % ARRAY_LEN(samples)];
}

/* 'fold' combines a and b. */
#define TRY_OP(T, type, op, make, fold)                                                            \
    do {                                                                                           \
        T in[COUNT], out[COUNT];                                                                   \
        for (int i = 0; i < COUNT; i++)                                                            \
            in[i] = make(rank_in(WORLD), i);                                                       \
        MPI_Allreduce(in, out, COUNT, type, op, WORLD);                                            \
        for (int i = 0; i < COUNT; i++) {                                                          \
            T a = make(0, i);                                                                      \
            for (int rank = 1; rank < size_of(WORLD); rank++) {                                    \
                T b = make(rank, i);                                                               \
                a = (fold);                                                                        \
            }                                                                                      \
            CHECK(out[i] == a, "%s on %s, element %d", #op, #type, i);                             \
        }                                                                                          \
    } while (0)

#define ARITHMETIC(T, type)                                                                        \
    TRY_OP(T, type, MPI_SUM, sample, a + b);                                                       \
    TRY_OP(T, type, MPI_PROD, sample, (a * b));                                                    \
    TRY_OP(T, type, MPI_MIN, sample, a < b ? a : b);                                               \
    TRY_OP(T, type, MPI_MAX, sample, a < b ? b : a)

#define BITWISE(T, type)                                                                           \
    TRY_OP(T, type, MPI_BAND, sample, (a & b));                                                    \
    TRY_OP(T, type, MPI_BOR, sample, a | b);                                                       \
    TRY_OP(T, type, MPI_BXOR, sample, a ^ b)

#define LOGICAL(T, type)                                                                           \
    TRY_OP(T, type, MPI_LAND, sample, (a && b));                                                   \
    TRY_OP(T, type, MPI_LOR, sample, a || b);                                                      \
    TRY_OP(T, type, MPI_LXOR, sample, !a != !b)

#define INTEGER(T, type)                                                                           \
    ARITHMETIC(T, type);                                                                           \
    BITWISE(T, type);                                                                              \
    LOGICAL(T, type)

/* A sum and a maximum are enough to tell each type's width and sign. */
#define WIDTH_AND_SIGN(T, type)                                                                    \
    TRY_OP(T, type, MPI_SUM, sample, a + b);                                                       \
    TRY_OP(T, type, MPI_MAX, sample, a < b ? b : a)

#define COMPLEX_SAMPLE(rank, i) (sample(rank, i) + sample(rank, (i) + 1) * I)

static void every_operation(void)
{
    INTEGER(int, MPI_INT);
    ARITHMETIC(double, MPI_DOUBLE);
    BITWISE(unsigned char, MPI_BYTE);
    LOGICAL(bool, MPI_C_BOOL);
    TRY_OP(float complex, MPI_C_FLOAT_COMPLEX, MPI_SUM, COMPLEX_SAMPLE, a + b);
    TRY_OP(double complex, MPI_C_DOUBLE_COMPLEX, MPI_SUM, COMPLEX_SAMPLE, a + b);
}

static void every_type(void)
{
    WIDTH_AND_SIGN(signed char, MPI_SIGNED_CHAR);
    WIDTH_AND_SIGN(unsigned char, MPI_UNSIGNED_CHAR);
    WIDTH_AND_SIGN(short, MPI_SHORT);
    WIDTH_AND_SIGN(unsigned short, MPI_UNSIGNED_SHORT);
    WIDTH_AND_SIGN(unsigned, MPI_UNSIGNED);
    WIDTH_AND_SIGN(long, MPI_LONG);
    WIDTH_AND_SIGN(unsigned long, MPI_UNSIGNED_LONG);
    WIDTH_AND_SIGN(long long, MPI_LONG_LONG);
    WIDTH_AND_SIGN(unsigned long long, MPI_UNSIGNED_LONG_LONG);
    WIDTH_AND_SIGN(int8_t, MPI_INT8_T);
    WIDTH_AND_SIGN(uint8_t, MPI_UINT8_T);
    WIDTH_AND_SIGN(int16_t, MPI_INT16_T);
    WIDTH_AND_SIGN(uint16_t, MPI_UINT16_T);
    WIDTH_AND_SIGN(int32_t, MPI_INT32_T);
    WIDTH_AND_SIGN(uint32_t, MPI_UINT32_T);
    WIDTH_AND_SIGN(int64_t, MPI_INT64_T);
    WIDTH_AND_SIGN(uint64_t, MPI_UINT64_T);
    WIDTH_AND_SIGN(MPI_Aint, MPI_AINT);
    WIDTH_AND_SIGN(MPI_Offset, MPI_OFFSET);
    WIDTH_AND_SIGN(MPI_Count, MPI_COUNT);
    WIDTH_AND_SIGN(float, MPI_FLOAT);
}

#define TRY_LOCATING(T, type, op, sign)                                                            \
    do {                                                                                           \
        struct {                                                                                   \
            T value;                                                                               \
            int index;                                                                             \
        } pairs[COUNT];                                                                            \
        for (int i = 0; i < COUNT; i++) {                                                          \
            pairs[i].value = sample(rank_in(WORLD) / 2, i);                                        \
            pairs[i].index = rank_in(WORLD);                                                       \
        }                                                                                          \
        MPI_Allreduce(MPI_IN_PLACE, pairs, COUNT, type, op, WORLD);                                \
        for (int i = 0; i < COUNT; i++) {                                                          \
            CHECK_EQUAL(pairs[i].index, first_best(i, sign));                                      \
            CHECK_EQUAL(pairs[i].value, sample(pairs[i].index / 2, i));                            \
        }                                                                                          \
    } while (0)

static int first_best(int i, int sign)
{
    int best = 0;

    for (int rank = 1; rank < size_of(WORLD); rank++)
        if (sign * sample(rank / 2, i) > sign * sample(best / 2, i))
            best = rank;
    return best;
}

static void pairs(void)
{
    TRY_LOCATING(int, MPI_2INT, MPI_MINLOC, -1);
    TRY_LOCATING(long, MPI_LONG_INT, MPI_MAXLOC, 1);
    TRY_LOCATING(float, MPI_FLOAT_INT, MPI_MAXLOC, 1);
    TRY_LOCATING(double, MPI_DOUBLE_INT, MPI_MINLOC, -1);
}

/* The product of 2x2 matrices, which does not commute. */
static void multiply(void *left, void *right, int *count, [[maybe_unused]] MPI_Datatype *type)
{
    for (int *a = left, *b = right, n = 0; n < *count; n++, a += 4, b += 4) {
        int product[] = {a[0] * b[0] + a[1] * b[2], a[0] * b[1] + a[1] * b[3],
                         a[2] * b[0] + a[3] * b[2], a[2] * b[1] + a[3] * b[3]};

        memcpy(b, product, sizeof(product));
    }
}

static void user_operation(void)
{
    int mine[] = {rank_in(WORLD), 1, 1, 0}, got[4], want[] = {1, 0, 0, 1}, one = 1;
    MPI_Datatype matrix;
    MPI_Op op;

    MPI_Type_contiguous(4, MPI_INT, &matrix);
    MPI_Type_commit(&matrix);
    MPI_Op_create(multiply, false, &op);
    MPI_Allreduce(mine, got, 1, matrix, op, WORLD);
    for (int rank = size_of(WORLD) - 1; rank >= 0; rank--)
        multiply((int[]){rank, 1, 1, 0}, want, &one, &matrix);
    CHECK(memcmp(got, want, sizeof(want)) == 0, "the product is out of order");
    MPI_Op_free(&op);
    MPI_Type_free(&matrix);
}

static void unknown_reductions(void)
{
    TRY_OP(long double, MPI_LONG_DOUBLE, MPI_SUM, sample, a + b);
    TRY_OP(double complex, MPI_C_DOUBLE_COMPLEX, MPI_PROD, COMPLEX_SAMPLE, (a * b));
    TRY_LOCATING(short, MPI_SHORT_INT, MPI_MAXLOC, 1);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"operations", every_operation}, {"types", every_type},           {"pairs", pairs},
        {"user", user_operation},        {"unknown", unknown_reductions},
    };

    return run_scenarios(argc, argv, scenarios, ARRAY_LEN(scenarios), MPI_THREAD_SINGLE);
}
