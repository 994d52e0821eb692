/* The reduction kernels, on every instruction set that this CPU has. */
#include "libcoll/core/kernel_set.h"
#include "tests/unit/fold_reference.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#define MAX_COUNT 257
#define MAX_INPUTS 24
#define BUFFER_BYTES (MAX_COUNT * FOLD_MAX_PARTIAL_SIZE)

static const struct kernel_set *set;
static uint64_t seed;
static uint32_t group_size = FOLD_MAX_RANKS; /* picks among a kernel's forms */

/* One kernel, and inputs for it. */
struct trial {
    unsigned type, op, n;
    size_t count;
    const struct kernel *kernel;
    const void *in[MAX_INPUTS];
    char raw[MAX_INPUTS][BUFFER_BYTES];
};

static struct trial *new_trial(unsigned type, unsigned op, unsigned n, size_t count)
{
    static struct trial t;

    t.type = type;
    t.op = op;
    t.n = n;
    t.count = count;
    t.kernel = kernel_fit(&set->kernels[type][op], group_size);
    for (unsigned k = 0; k < n; k++) {
        draw_elements(&seed, type, t.raw[k], count);
        t.in[k] = t.raw[k];
    }
    return &t;
}

static void fold_flat(const struct trial *t, void *out)
{
    t->kernel->fold(&(struct fold){out, t->in, t->n, 0, t->count, t->n});
}

static void expect_same(const struct trial *t, const char *got, const char *want, size_t size)
{
    for (size_t i = 0; i < t->count; i++)
        if (memcmp(got + i * size, want + i * size, size) != 0)
            fail_msg("%s, type %u, op %u, %u inputs: element %zu of %zu differs (seed now %llu)",
                     set->name, t->type, t->op, t->n, i, t->count, (unsigned long long)seed);
}

static bool is_binned(unsigned type, unsigned op)
{
    return op == COLL_SUM_REPRODUCIBLE && mantissa_bits(type);
}

/* A reproducible sum of over two floats has no plain equal, so there each element must match what
 * the portable kernel gives for it alone. Other tests check those values. */
static void expected(const struct trial *t, char *want)
{
    size_t size = type_size(t->type);
    const void *in[MAX_INPUTS];

    for (size_t i = 0; i < t->count; i++) {
        for (unsigned k = 0; k < t->n; k++)
            in[k] = (const char *)t->in[k] + i * size;
        if (is_binned(t->type, t->op) && t->n > 2)
            kernel_portable.kernels[t->type][t->op].fold(
                &(struct fold){want + i * size, in, t->n, 0, 1, t->n});
        else
            reference_fold(t->type, t->op, in, t->n, 0, want + i * size);
    }
}

static void for_each_kernel(void (*check)(unsigned type, unsigned op))
{
    for (unsigned type = 0; type < TYPE_COUNT; type++)
        for (unsigned op = 0; op < OP_COUNT; op++)
            for (const struct kernel *k = &set->kernels[type][op]; k && k->fold; k = k->leaner) {
                group_size = k->max_ranks;
                check(type, op);
            }
}

#define TEST_EACH_KERNEL(name)                                                                     \
    static void name(unsigned type, unsigned op);                                                  \
    static void test_##name(void **state)                                                          \
    {                                                                                              \
        (void)state;                                                                               \
        for_each_kernel(name);                                                                     \
    }                                                                                              \
    static void name(unsigned type, unsigned op)

TEST_EACH_KERNEL(body_and_tail_match_the_reference)
{
    char got[BUFFER_BYTES], want[BUFFER_BYTES];

    for (size_t count = 0; count <= MAX_COUNT; count++) {
        const struct trial *t = new_trial(type, op, 1 + draw(&seed) % 5, count);

        expected(t, want);
        fold_flat(t, got);
        expect_same(t, got, want, type_size(type));
    }
}

TEST_EACH_KERNEL(output_may_be_any_input)
{
    char want[BUFFER_BYTES];

    for (unsigned k = 0; k < 4; k++) {
        struct trial *t = new_trial(type, op, 4, MAX_COUNT - 2);

        expected(t, want);
        fold_flat(t, t->raw[k]);
        expect_same(t, t->raw[k], want, type_size(type));
    }
}

/* Extends one partial result in place, a rank at a time, and finishes every prefix as a scan does.
 * Partial results cross the wire, so all their bytes must be set, and alike on every CPU. */
TEST_EACH_KERNEL(partials_chain)
{
    struct trial *t = new_trial(type, op, 5, MAX_COUNT - 2);
    char partial[BUFFER_BYTES], got[BUFFER_BYTES], want[BUFFER_BYTES];

    for (t->n = 1; t->n <= 5; t->n++) {
        const void *in[] = {partial, t->in[t->n - 1]};
        unsigned chained = t->n > 1;
        struct fold step = {want, in + !chained, 1 + chained, chained, t->count, 0};

        draw_elements(&seed, COLL_U8, want, sizeof want);
        kernel_fit(&kernel_portable.kernels[type][op], group_size)->fold(&step);
        step.out = partial;
        t->kernel->fold(&step);
        expect_same(t, partial, want, t->kernel->partial_size);

        t->kernel->fold(&(struct fold){got, in, 1, 1, t->count, t->n});
        expected(t, want);
        expect_same(t, got, want, type_size(type));
    }
}

TEST_EACH_KERNEL(raw_input_is_a_partial_unless_the_kernel_widens)
{
    const struct trial *t = new_trial(type, op, 3, MAX_COUNT);
    char got[BUFFER_BYTES], want[BUFFER_BYTES];

    assert_in_range(t->kernel->partial_size, type_size(type), FOLD_MAX_PARTIAL_SIZE);
    assert_int_equal(t->kernel->widens, t->kernel->partial_size > type_size(type));
    if (t->kernel->widens)
        return;
    t->kernel->fold(&(struct fold){got, t->in, 3, 3, t->count, 3});
    expected(t, want);
    expect_same(t, got, want, type_size(type));
}

/* Reduces n inputs through a random tree. */
static void fold_tree(const struct trial *t, const void *const *in, unsigned n, void *out,
                      uint32_t ranks)
{
    char partials[4][BUFFER_BYTES];
    const void *parts[MAX_INPUTS];
    unsigned used = 0, n_parts = 0;

    while (used < n && n_parts < ARRAY_LEN(partials) && draw(&seed) % 3) {
        unsigned taken = 1 + draw(&seed) % (n - used);

        fold_tree(t, in + used, taken, partials[n_parts], 0);
        parts[n_parts] = partials[n_parts];
        n_parts++;
        used += taken;
    }
    memcpy(parts + n_parts, in + used, (n - used) * sizeof *in);
    t->kernel->fold(&(struct fold){out, parts, n_parts + n - used, n_parts, t->count, ranks});
}

static void fold_shuffled(struct trial *t, void *out)
{
    for (unsigned k = 1; k < t->n; k++) {
        unsigned other = draw(&seed) % (k + 1);
        const void *moved = t->in[k];

        t->in[k] = t->in[other];
        t->in[other] = moved;
    }
    fold_tree(t, t->in, t->n, out, t->n);
}

TEST_EACH_KERNEL(order_and_grouping_change_no_exact_operation)
{
    char got[BUFFER_BYTES], want[BUFFER_BYTES];

    if (mantissa_bits(type) && (op == COLL_SUM || op == COLL_PROD || op == COLL_AVG))
        return;
    for (unsigned n = 1; n <= MAX_INPUTS; n++) {
        struct trial *t = new_trial(type, op, n, 139);

        expected(t, want);
        for (int round = 0; round < (is_binned(type, op) ? 20 : 2); round++) {
            fold_shuffled(t, got);
            expect_same(t, got, want, type_size(type));
        }
    }
}

/* Counts vary the alignment of a buffer that ends at a guard page; offsets vary it directly. */
TEST_EACH_KERNEL(any_alignment_and_no_access_outside)
{
    size_t page = sysconf(_SC_PAGESIZE), room = div_ceil(BUFFER_BYTES + 64, page) * page;
    size_t stride = room + page, size = type_size(type);
    char *map = mmap(nullptr, 3 * stride + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char want[BUFFER_BYTES];

    assert_ptr_not_equal(map, MAP_FAILED);
    for (int i = 0; i < 3; i++)
        assert_int_equal(mprotect(map + page + i * stride, room, PROT_READ | PROT_WRITE), 0);
    for (size_t round = 0; round < 128; round++) {
        const struct trial *t = new_trial(type, op, 3, 1 + draw(&seed) % 160);
        size_t bytes = t->count * size, wide = t->count * t->kernel->partial_size;
        char *raw = map + page + (round < 64 ? round : room - bytes);
        char *partial = map + page + stride + (round < 64 ? round * 5 % 64 : room - wide);
        char *out = map + page + 2 * stride + (round < 64 ? 63 - round : room - bytes);
        const void *in[] = {partial, raw};

        memcpy(raw, t->in[2], bytes);
        t->kernel->fold(&(struct fold){partial, t->in, 2, 0, t->count, 0});
        t->kernel->fold(&(struct fold){partial, in, 2, 1, t->count, 0});
        t->kernel->fold(&(struct fold){out, in, 1, 1, t->count, 3});
        expected(t, want);
        expect_same(t, out, want, size);
    }
    /* Count 0 touches no buffer. */
    set->kernels[type][op].fold(
        &(struct fold){nullptr, (const void *[]){nullptr, nullptr}, 2, 1, 0, 2});
    munmap(map, 3 * stride + page);
}

#ifdef __x86_64__
#define FLUSH_SUBNORMALS 0x8040U
#else
#define FLUSH_SUBNORMALS 0x1000000U
#endif

TEST_EACH_KERNEL(float_mode_is_ignored_and_kept)
{
    const struct trial *t = new_trial(type, op, 3, MAX_COUNT - 2);
    char got[BUFFER_BYTES], want[BUFFER_BYTES];
    fenv_t usual;

    expected(t, want);
    fegetenv(&usual);
    feclearexcept(FE_ALL_EXCEPT);
    fesetround(FE_UPWARD);
    feenableexcept(FE_ALL_EXCEPT);
    uint64_t odd = float_mode() | FLUSH_SUBNORMALS;
    float_mode_set(odd);
    fold_flat(t, got);
    uint64_t after = float_mode();
    fesetenv(&usual);

    assert_int_equal(after, odd);
    expect_same(t, got, want, type_size(type));
}

TEST_EACH_KERNEL(thousands_of_inputs)
{
    static char raw[3000 * 16 + BUFFER_BYTES];
    static const void *in[3000];
    const struct trial *t = new_trial(type, op, 0, 41);
    char got[BUFFER_BYTES], want[BUFFER_BYTES];
    size_t size = type_size(type);

    if (group_size < ARRAY_LEN(in))
        return;
    /* Small whole numbers, so that a floating-point sum is exact and shows every input. */
    draw_elements(&seed, type, raw, ARRAY_LEN(in) + t->count);
    for (size_t i = 0; mantissa_bits(type) && i < ARRAY_LEN(in) + t->count; i++)
        memcpy(raw + i * size, &(uint64_t){bits_of_real(type, (double)(draw(&seed) % 9) - 4)},
               size);
    for (size_t k = 0; k < ARRAY_LEN(in); k++)
        in[k] = raw + k * size;
    t->kernel->fold(&(struct fold){got, in, ARRAY_LEN(in), 0, t->count, ARRAY_LEN(in)});
    for (size_t i = 0; i < t->count; i++)
        reference_fold(type, op, in, ARRAY_LEN(in), i, want + i * size);
    expect_same(t, got, want, size);
}

/* Doubling a partial result, and adding the input by the bits of the group's size, stands for that
 * many ranks with one input. */
TEST_EACH_KERNEL(the_most_ranks_overflow_no_accumulator)
{
    bool binned = is_binned(type, op), mean = op == COLL_AVG && !mantissa_bits(type);
    char partial[BUFFER_BYTES], got[BUFFER_BYTES], want[BUFFER_BYTES];
    size_t size = type_size(type);

    for (int round = 0; (binned || mean) && round < 50; round++) {
        const struct trial *t = new_trial(type, op, 1, MAX_COUNT);
        const void *in[] = {partial, partial, t->in[0]};

        t->kernel->fold(&(struct fold){partial, t->in, 1, 0, t->count, 0});
        for (unsigned bit = log2_floor(group_size); bit--;)
            t->kernel->fold(
                &(struct fold){partial, in, 2 + (group_size >> bit & 1), 2, t->count, 0});
        t->kernel->fold(&(struct fold){got, in, 1, 1, t->count, group_size});
        memcpy(want, t->in[0], t->count * size);
        for (size_t i = 0; binned && i < t->count; i++) {
            uint64_t bits = 0;

            memcpy(&bits, want + i * size, size);
            double sum = real_of(type, bits) * group_size;

            bits = bits_of_real(type, type == COLL_F64 ? sum : (float)sum);
            memcpy(want + i * size, &bits, size);
        }
        expect_same(t, got, want, size);
    }
}

/* All ranks but one give the same value, and that one's is next to it. So the mean is whole, or as
 * near to that as it can be, which is where a reciprocal would round the wrong way. */
static void expect_exact_means(const struct trial *t, unsigned ranks)
{
    static const void *in[UINT16_MAX];
    char got[BUFFER_BYTES], want[BUFFER_BYTES];
    size_t size = type_size(t->type);

    for (unsigned k = 0; k < ranks; k++)
        in[k] = t->in[k > 0];
    t->kernel->fold(&(struct fold){got, in, ranks, 0, t->count, ranks});
    for (size_t i = 0; i < t->count; i++)
        reference_fold(t->type, t->op, in, ranks, i, want + i * size);
    expect_same(t, got, want, size);
}

TEST_EACH_KERNEL(integer_means_round_toward_zero)
{
    unsigned most = min_u64(group_size, UINT16_MAX);
    size_t size = type_size(type);

    for (unsigned round = 1; op == COLL_AVG && !mantissa_bits(type) && round <= 258; round++) {
        struct trial *t = new_trial(type, op, 2, round <= 256 ? 75 : 9);

        memcpy(t->raw[0], t->raw[1], t->count * size);
        for (size_t i = 0; i < t->count; i++)
            t->raw[0][i * size] = (char)(t->raw[0][i * size] + (int)(i % 3) - 1);
        expect_exact_means(t, round <= 256 ? round : most - round % 2);
    }
}

static void put_real(struct trial *t, unsigned k, size_t i, double x)
{
    memcpy(t->raw[k] + i * type_size(t->type), &(uint64_t){bits_of_real(t->type, x)},
           type_size(t->type));
}

static double get_real(unsigned type, const char *array, size_t i)
{
    uint64_t bits = 0;

    memcpy(&bits, array + i * type_size(type), type_size(type));
    return real_of(type, bits);
}

static void test_known_answers_in_any_order(void **)
{
    static const struct {
        const char *rule;
        unsigned type, op, n;
        double in[9], want;
    } cases[] = {
        {"bf16 rounds once", COLL_BF16, COLL_SUM, 9, {256, 1, 1, 1, 1, 1, 1, 1, 1}, 264},
        {"f16 rounds once", COLL_F16, COLL_SUM, 5, {2048, 1, 1, 1, 1}, 2052},
        {"an f16 mean stays finite", COLL_F16, COLL_AVG, 3, {65504, 65504, 65504}, 65504},
        {"so does a bf16 mean", COLL_BF16, COLL_AVG, 2, {0x1.fep127, 0x1.fep127}, 0x1.fep127},
        {"and it keeps subnormals", COLL_BF16, COLL_AVG, 2, {0x1p-133, 0x3p-133}, 0x2p-133},
        {"NaN wins a min", COLL_F32, COLL_MIN, 4, {1, NAN, 3, -INFINITY}, NAN},
        {"NaN wins a max", COLL_F16, COLL_MAX, 4, {1, NAN, 3, INFINITY}, NAN},
        {"-0 is below +0", COLL_F64, COLL_MIN, 3, {0.0, -0.0, 0.0}, -0.0},
        {"+0 is above -0", COLL_BF16, COLL_MAX, 3, {-0.0, -0.0, 0.0}, 0.0},
        {"f32 cancels", COLL_F32, COLL_SUM_REPRODUCIBLE, 4, {1e8, 1, -1e8, 1}, 2},
        {"f64 cancels", COLL_F64, COLL_SUM_REPRODUCIBLE, 4, {1e20, 1, -1e20, 1}, 2},
        {"to +0", COLL_F32, COLL_SUM_REPRODUCIBLE, 3, {-1, 1, -0.0}, 0.0},
        {"all -0", COLL_F32, COLL_SUM_REPRODUCIBLE, 3, {-0.0, -0.0, -0.0}, -0.0},
        {"one +0", COLL_F64, COLL_SUM_REPRODUCIBLE, 3, {-0.0, 0.0, -0.0}, 0.0},
        {"Inf", COLL_F32, COLL_SUM_REPRODUCIBLE, 4, {-INFINITY, FLT_MAX, FLT_MAX, 1}, -INFINITY},
        {"Inf - Inf", COLL_F64, COLL_SUM_REPRODUCIBLE, 4, {INFINITY, 1, 2, -INFINITY}, NAN},
        {"NaN", COLL_F16, COLL_SUM_REPRODUCIBLE, 4, {1, NAN, 3, INFINITY}, NAN},
        {"no overflow midway",
         COLL_F64,
         COLL_SUM_REPRODUCIBLE,
         3,
         {DBL_MAX, DBL_MAX, -DBL_MAX},
         DBL_MAX},
        {"the last bit breaks a tie",
         COLL_F64,
         COLL_SUM_REPRODUCIBLE,
         3,
         {0x1p18, 0x1p-35, 0x1p-100},
         0x1p18 + 0x1p-34},
        {"a pair drops no bit",
         COLL_F32,
         COLL_SUM_REPRODUCIBLE,
         2,
         {0x1p13, 0x1.000002p-11},
         0x1.000002p13},
    };
    char got[BUFFER_BYTES];

    for (size_t c = 0; c < ARRAY_LEN(cases); c++) {
        struct trial *t = new_trial(cases[c].type, cases[c].op, cases[c].n, 41);

        for (size_t i = 0; i < t->n * t->count; i++)
            put_real(t, i % t->n, i / t->n, cases[c].in[i % t->n]);
        for (size_t round = 0; round < 5 * t->count; round++) {
            fold_shuffled(t, got);
            double x = get_real(t->type, got, round % t->count);
            if (bits_of_real(t->type, x) != bits_of_real(t->type, cases[c].want))
                fail_msg("%s: got %a, want %a", cases[c].rule, x, cases[c].want);
        }
    }
}

/* Pairs every 16-bit pattern with one a few exponents lower, to meet ties in every binade. */
static void test_every_half_converts_and_rounds(void **)
{
    static uint16_t values[2][1 << 16], got[1 << 16];
    const void *in[] = {values[0], values[1]};

    for (unsigned type = COLL_F16; type <= COLL_BF16; type++) {
        for (size_t i = 0; i < ARRAY_LEN(got); i++) {
            values[0][i] = i;
            values[1][i] = i - draw(&seed) % (4U << mantissa_bits(type));
        }
        for (unsigned op = COLL_SUM; op <= COLL_AVG; op++) {
            set->kernels[type][op].fold(&(struct fold){got, in, 2, 0, ARRAY_LEN(got), 2});
            for (size_t i = 0; i < ARRAY_LEN(got); i++) {
                uint16_t want;

                reference_fold(type, op, in, 2, i, &want);
                assert_int_equal(got[i], want);
            }
        }
    }
}

/* Sums values whose bits all lie in the 'span' places from 2^lowest up, so that an __int128 holds
 * the exact answer. Within 'exact_span' places, the sum must be correctly rounded. */
static void check_accuracy(unsigned type, int lowest, int span, int exact_span)
{
    struct trial *t = new_trial(type, COLL_SUM_REPRODUCIBLE, 2 + draw(&seed) % (MAX_INPUTS - 1), 1);
    int precision = mantissa_bits(type) + 1;
    __int128 sum = 0, sizes = 0;
    char got[sizeof(double)];

    for (unsigned k = 0; k < t->n; k++) {
        int bits = 1 + (int)(draw(&seed) % min_u64(precision, span));
        __int128 size = (__int128)(draw(&seed) >> (64 - bits)) << draw(&seed) % (span - bits + 1);
        __int128 x = draw(&seed) % 2 ? size : -size;

        put_real(t, k, 0, ldexp((double)x, lowest));
        sum += x;
        sizes += size;
    }
    fold_shuffled(t, got);

    double result = ldexp(get_real(type, got, 0), -lowest);
    __int128 error = (__int128)result - sum;
    if ((error < 0 ? -error : error) > (t->n - 1) * sizes >> precision ||
        (span <= exact_span && result != (type == COLL_F32 ? (float)sum : (double)sum)))
        fail_msg("type %u, %u values from 2^%d: got %a, want %a", type, t->n, lowest, result,
                 (double)sum);
}

static void test_reproducible_sum_is_accurate(void **)
{
    for (int round = 0; round < 30000; round++) {
        int span = 1 + (int)(draw(&seed) % 115), short_span = 1 + span / 2;

        group_size = FOLD_MAX_RANKS >> round % 16;
        /* From the lowest subnormal up to where MAX_INPUTS values cannot overflow. */
        check_accuracy(COLL_F64, -1074 + (int)(draw(&seed) % (2093 - span)), span, 80);
        check_accuracy(COLL_F32, -149 + (int)(draw(&seed) % (272 - short_span)), short_span, 25);
    }
}

/* Large values cancel, and so expose what became of small ones at every distance below them. */
static void test_dropping_bins_early_or_late_is_the_same(void **)
{
    char got[BUFFER_BYTES], want[BUFFER_BYTES];

    for (int round = 0; round < 400; round++) {
        struct trial *t = new_trial(round % 2 ? COLL_F32 : COLL_F64, COLL_SUM_REPRODUCIBLE, 8, 130);
        int large = (int)(draw(&seed) % 120);

        for (size_t i = 0; i < t->count; i++) {
            put_real(t, 0, i, ldexp(1, large));
            put_real(t, 1, i, ldexp(-1, large));
            for (unsigned k = 2; k < t->n; k++)
                put_real(t, k, i, ldexp((double)(int64_t)draw(&seed), large - 63 - (int)i));
        }
        fold_flat(t, want);
        fold_shuffled(t, got);
        expect_same(t, got, want, type_size(t->type));
    }
}

static void test_types_have_the_documented_operations(void **)
{
    for (unsigned type = 0; type <= TYPE_COUNT; type++)
        for (unsigned op = 0; op <= OP_COUNT; op++) {
            bool integer = type <= COLL_U64 && op <= COLL_SUM_REPRODUCIBLE;
            bool real = type <= COLL_F64 && (op <= COLL_AVG || op == COLL_SUM_REPRODUCIBLE);
            bool pair = type >= COLL_I32_LOC && type <= COLL_F64_LOC &&
                        (op == COLL_MINLOC || op == COLL_MAXLOC);

            assert_int_equal(kernel_find(type, op) != nullptr, integer || real || pair);
        }
}

static void test_reproducible_partials_have_the_documented_sizes(void **)
{
    static const struct {
        uint32_t ranks;
        unsigned narrow, wide;
    } rows[] = {{511, 9, 20},   {512, 10, 21},    {8191, 10, 21},
                {8192, 11, 23}, {131071, 11, 23}, {131072, 12, 24}};

    for (size_t i = 0; i < ARRAY_LEN(rows); i++)
        for (unsigned type = COLL_F16; type <= COLL_F64; type++)
            assert_int_equal(
                kernel_fit(kernel_find(type, COLL_SUM_REPRODUCIBLE), rows[i].ranks)->partial_size,
                type == COLL_F64 ? rows[i].wide : rows[i].narrow);
}

static void test_the_fastest_set_is_chosen(void **)
{
    const struct kernel_set *const *fastest = kernel_sets;

    while (!(*fastest)->runs_here())
        fastest++;
    assert_ptr_equal(kernel_find(COLL_F32, COLL_SUM), &(*fastest)->kernels[COLL_F32][COLL_SUM]);
}

static void skip_set(void **)
{
    skip();
}

int main(void)
{
    const struct CMUnitTest once[] = {
        cmocka_unit_test(test_types_have_the_documented_operations),
        cmocka_unit_test(test_reproducible_partials_have_the_documented_sizes),
        cmocka_unit_test(test_the_fastest_set_is_chosen),
    };
    const struct CMUnitTest each_set[] = {
        cmocka_unit_test(test_body_and_tail_match_the_reference),
        cmocka_unit_test(test_output_may_be_any_input),
        cmocka_unit_test(test_partials_chain),
        cmocka_unit_test(test_raw_input_is_a_partial_unless_the_kernel_widens),
        cmocka_unit_test(test_order_and_grouping_change_no_exact_operation),
        cmocka_unit_test(test_any_alignment_and_no_access_outside),
        cmocka_unit_test(test_float_mode_is_ignored_and_kept),
        cmocka_unit_test(test_thousands_of_inputs),
        cmocka_unit_test(test_the_most_ranks_overflow_no_accumulator),
        cmocka_unit_test(test_integer_means_round_toward_zero),
        cmocka_unit_test(test_known_answers_in_any_order),
        cmocka_unit_test(test_every_half_converts_and_rounds),
        cmocka_unit_test(test_reproducible_sum_is_accurate),
        cmocka_unit_test(test_dropping_bins_early_or_late_is_the_same),
    };
    int failed = cmocka_run_group_tests(once, nullptr, nullptr);

    for (size_t i = 0; (set = kernel_sets[i]); i++) {
        const struct CMUnitTest absent[] = {{.name = set->name, .test_func = skip_set}};

        print_message("Instruction set: %s\n", set->name);
        failed += set->runs_here()
                      ? cmocka_run_group_tests_name(set->name, each_set, nullptr, nullptr)
                      : cmocka_run_group_tests_name(set->name, absent, nullptr, nullptr);
    }
    return failed != 0;
}
