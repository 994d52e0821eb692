#include "libcoll/mpi/datatype.h"

#include <limits.h>
#include <stdlib.h>

#define BIT(op) (1u << (op))
#define ARITHMETIC (BIT(COLL_SUM) | BIT(COLL_PROD) | BIT(COLL_MIN) | BIT(COLL_MAX))
#define BITWISE (BIT(COLL_BAND) | BIT(COLL_BOR) | BIT(COLL_BXOR))
#define LOGICAL (BIT(COLL_LAND) | BIT(COLL_LOR) | BIT(COLL_LXOR))
#define LOCATING (BIT(COLL_MINLOC) | BIT(COLL_MAXLOC))
#define NONE (-1)

enum family {
    SIGNED,
    UNSIGNED,
    BYTES,
    TRUTH,
    REAL,
    COMPLEX,
    INTEGER_PAIR,
    REAL_PAIR,
};

/* Sizes are asked of MPI, since Fortran's depend on how it was built. */
static const struct {
    unsigned ops;
    int by_extent[5]; /* the coll_type for 1, 2, 4, 8 and 16 bytes */
} families[] = {
    [SIGNED] = {ARITHMETIC | BITWISE | LOGICAL, {COLL_I8, COLL_I16, COLL_I32, COLL_I64, NONE}},
    [UNSIGNED] = {ARITHMETIC | BITWISE | LOGICAL, {COLL_U8, COLL_U16, COLL_U32, COLL_U64, NONE}},
    [BYTES] = {BITWISE, {COLL_U8, NONE, NONE, NONE, NONE}},
    [TRUTH] = {LOGICAL, {COLL_U8, COLL_U16, COLL_U32, COLL_U64, NONE}},
    [REAL] = {ARITHMETIC, {NONE, NONE, COLL_F32, COLL_F64, NONE}},
    [COMPLEX] = {BIT(COLL_SUM), {NONE, NONE, NONE, COLL_F32, COLL_F64}},
    [INTEGER_PAIR] = {LOCATING, {NONE, NONE, NONE, COLL_I32_LOC, COLL_I64_LOC}},
    [REAL_PAIR] = {LOCATING, {NONE, NONE, NONE, COLL_F32_LOC, COLL_F64_LOC}},
};

struct element elements[ELEMENT_SLOTS];
MPI_Op operations[COLL_MAXLOC + 1];

static void learn(enum family family, const MPI_Datatype *types, size_t count)
{
    for (const MPI_Datatype *type = types; type < types + count; type++) {
        MPI_Count size, lower, extent;

        /* An MPI that was built without Fortran has null or empty types for it. */
        if (*type == MPI_DATATYPE_NULL)
            continue;
        PMPI(Type_size_x)(*type, &size);
        PMPI(Type_get_extent_x)(*type, &lower, &extent);
        for (unsigned log2 = 0; log2 < ARRAY_LEN(families[family].by_extent); log2++)
            if (extent == 1 << log2 && families[family].by_extent[log2] != NONE)
                *element_slot(*type) = (struct element){
                    .handle = *type,
                    .type = families[family].by_extent[log2],
                    .ops = families[family].ops,
                    .log2_unit = log2 - (family == COMPLEX),
                    .size = size,
                    .extent = extent,
                };
    }
}

#define LEARN(family, ...)                                                                         \
    do {                                                                                           \
        const MPI_Datatype types[] = {__VA_ARGS__};                                                \
        learn(family, types, ARRAY_LEN(types));                                                    \
    } while (0)

void datatypes_learn(void)
{
    LEARN(SIGNED, MPI_SIGNED_CHAR, MPI_SHORT, MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_INT8_T,
          MPI_INT16_T, MPI_INT32_T, MPI_INT64_T, MPI_AINT, MPI_OFFSET, MPI_COUNT, MPI_INTEGER);
    LEARN(UNSIGNED, MPI_UNSIGNED_CHAR, MPI_UNSIGNED_SHORT, MPI_UNSIGNED, MPI_UNSIGNED_LONG,
          MPI_UNSIGNED_LONG_LONG, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T);
    LEARN(CHAR_MIN < 0 ? SIGNED : UNSIGNED, MPI_CHAR);
    LEARN(BYTES, MPI_BYTE);
    LEARN(TRUTH, MPI_C_BOOL, MPI_CXX_BOOL, MPI_LOGICAL);
    LEARN(REAL, MPI_FLOAT, MPI_DOUBLE, MPI_REAL, MPI_DOUBLE_PRECISION);
    LEARN(COMPLEX, MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_CXX_FLOAT_COMPLEX,
          MPI_CXX_DOUBLE_COMPLEX, MPI_COMPLEX, MPI_DOUBLE_COMPLEX);
    LEARN(INTEGER_PAIR, MPI_2INT, MPI_LONG_INT);
    LEARN(REAL_PAIR, MPI_FLOAT_INT, MPI_DOUBLE_INT);
#ifdef MPI_INTEGER4
    LEARN(SIGNED, MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8);
    LEARN(REAL, MPI_REAL4, MPI_REAL8);
    LEARN(COMPLEX, MPI_COMPLEX8, MPI_COMPLEX16);
#endif
    /* libcoll's index has 32 bits, as this pair's has when its value does. */
    if (element_slot(MPI_INTEGER)->size == sizeof(int32_t))
        LEARN(INTEGER_PAIR, MPI_2INTEGER);

    const MPI_Op known[ARRAY_LEN(operations)] = {
        [COLL_SUM] = MPI_SUM,   [COLL_PROD] = MPI_PROD,     [COLL_MIN] = MPI_MIN,
        [COLL_MAX] = MPI_MAX,   [COLL_BAND] = MPI_BAND,     [COLL_BOR] = MPI_BOR,
        [COLL_BXOR] = MPI_BXOR, [COLL_LAND] = MPI_LAND,     [COLL_LOR] = MPI_LOR,
        [COLL_LXOR] = MPI_LXOR, [COLL_MINLOC] = MPI_MINLOC, [COLL_MAXLOC] = MPI_MAXLOC,
    };

    for (size_t op = 0; op < ARRAY_LEN(operations); op++)
        operations[op] = known[op];
}

/* How a datatype was made. MPI 4 refuses the int forms for a type made with large counts. */
#if MPI_VERSION >= 4
typedef MPI_Count envelope_count;
#else
typedef int envelope_count;
#endif

struct envelope {
    envelope_count integers, addresses, counts, parts;
    int combiner;
};

static struct envelope envelope_of(MPI_Datatype type)
{
    struct envelope e = {};

#if MPI_VERSION >= 4
    PMPI(Type_get_envelope_c)(type, &e.integers, &e.addresses, &e.counts, &e.parts, &e.combiner);
#else
    PMPI(Type_get_envelope)(type, &e.integers, &e.addresses, &e.parts, &e.combiner);
#endif
    return e;
}

/* The datatypes that 'type' was made from, in memory that the caller frees; or NULL. */
static MPI_Datatype *parts_of(MPI_Datatype type, const struct envelope *e)
{
    MPI_Count *words = calloc(e->parts + e->integers + e->addresses + e->counts, sizeof(*words));

    if (!words)
        return nullptr;

    MPI_Datatype *parts = (MPI_Datatype *)words;
    int *integers = (int *)(words + e->parts);
    MPI_Aint *addresses = (MPI_Aint *)(words + e->parts + e->integers);

#if MPI_VERSION >= 4
    MPI_Count *counts = words + e->parts + e->integers + e->addresses;

    PMPI(Type_get_contents_c)(type, e->integers, e->addresses, e->counts, e->parts, integers,
                              addresses, counts, parts);
#else
    PMPI(Type_get_contents)(type, e->integers, e->addresses, e->parts, integers, addresses, parts);
#endif
    return parts;
}

/* These lay their part out at one stride, so if they leave no gap they also keep its order. */
static bool is_regular(int combiner)
{
    return combiner == MPI_COMBINER_DUP || combiner == MPI_COMBINER_CONTIGUOUS ||
           combiner == MPI_COMBINER_VECTOR || combiner == MPI_COMBINER_HVECTOR ||
           combiner == MPI_COMBINER_SUBARRAY || combiner == MPI_COMBINER_RESIZED;
}

static bool inherit_from_parts(MPI_Datatype type, const struct envelope *e, struct layout *layout)
{
    MPI_Datatype *parts = parts_of(type, e);
    bool ok = parts != nullptr;

    layout->dense &= is_regular(e->combiner);
    for (envelope_count i = 0; parts && i < e->parts; i++) {
        struct layout part = {};

        ok = ok && layout_of(parts[i], &part);
        layout->dense &= part.dense;
        layout->element = i == 0 || layout->element == part.element ? part.element : nullptr;
        if (envelope_of(parts[i]).parts)
            PMPI(Type_free)(&parts[i]);
    }
    /* Packing drops the padding of a pair, which libcoll expects. */
    if (layout->element && layout->element->size != layout->element->extent)
        layout->element = nullptr;
    free(parts);
    return ok;
}

static bool inspect(MPI_Datatype type, struct layout *layout)
{
    struct envelope envelope = envelope_of(type);
    MPI_Count size, lower, extent, first, span;

    PMPI(Type_size_x)(type, &size);
    PMPI(Type_get_extent_x)(type, &lower, &extent);
    PMPI(Type_get_true_extent_x)(type, &first, &span);
    *layout = (struct layout){size, extent, first == 0 && span == size && extent == size, nullptr};
    return envelope.parts == 0 || inherit_from_parts(type, &envelope, layout);
}

bool layout_of(MPI_Datatype type, struct layout *layout)
{
    const struct element *known = element_of(type);

    if (!known)
        return inspect(type, layout);
    *layout = (struct layout){known->size, known->extent, known->size == known->extent, known};
    return true;
}

void layout_count_padding(struct layout *layout)
{
    if (layout->element->size != layout->element->extent) {
        layout->size = layout->element->extent;
        layout->dense = true;
    }
}
