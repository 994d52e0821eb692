/* Defines every kernel, and KERNEL_TABLE to initialise a set with them. The includer first defines
 * KERNEL_TARGET, and also KERNEL_F16C if that target has those instructions. */
#ifndef CORE_KERNEL_TABLE_H
#define CORE_KERNEL_TABLE_H

#include "libcoll/core/kernel_binned.h"
#include "libcoll/core/kernel_float.h"
#include "libcoll/core/kernel_integer.h"
#include "libcoll/core/kernel_long_mean.h"
#include "libcoll/core/kernel_order.h"

#define ENTRY_ABOVE(op, name, leaner)                                                              \
    [op] = {name, name##_partial_size, name##_widens, FOLD_MAX_RANKS, leaner}
#define ENTRY(op, name) ENTRY_ABOVE(op, name, nullptr)

#define INTEGER_ROW(type, form, bits, lean_mean)                                                   \
    [type] = {ENTRY(COLL_SUM, sum_u##bits),                                                        \
              ENTRY(COLL_PROD, prod_u##bits),                                                      \
              ENTRY(COLL_MIN, least_##form),                                                       \
              ENTRY(COLL_MAX, most_##form),                                                        \
              ENTRY_ABOVE(COLL_AVG, avg_##form, lean_mean),                                        \
              ENTRY(COLL_BAND, band_u##bits),                                                      \
              ENTRY(COLL_BOR, bor_u##bits),                                                        \
              ENTRY(COLL_BXOR, bxor_u##bits),                                                      \
              ENTRY(COLL_LAND, land_u##bits),                                                      \
              ENTRY(COLL_LOR, lor_u##bits),                                                        \
              ENTRY(COLL_LXOR, lxor_u##bits),                                                      \
              ENTRY(COLL_SUM_REPRODUCIBLE, sum_u##bits)}

#define FLOAT_ROW(type, form)                                                                      \
    [type] = {ENTRY(COLL_SUM, sum_##form),                                                         \
              ENTRY(COLL_PROD, prod_##form),                                                       \
              ENTRY(COLL_MIN, least_##form),                                                       \
              ENTRY(COLL_MAX, most_##form),                                                        \
              ENTRY(COLL_AVG, avg_##form),                                                         \
              ENTRY_ABOVE(COLL_SUM_REPRODUCIBLE, binned_##form, &form##_LARGE_kernel)}

#define PAIR_ROW(type, form)                                                                       \
    [type] = {ENTRY(COLL_MINLOC, least_##form), ENTRY(COLL_MAXLOC, most_##form)}

#define KERNEL_TABLE                                                                               \
    {                                                                                              \
        INTEGER_ROW(COLL_I8, i8, 8, &lean_avg_i8_kernel),                                          \
        INTEGER_ROW(COLL_I16, i16, 16, &lean_avg_i16_kernel),                                      \
        INTEGER_ROW(COLL_I32, i32, 32, nullptr),                                                   \
        INTEGER_ROW(COLL_I64, i64, 64, nullptr),                                                   \
        INTEGER_ROW(COLL_U8, u8, 8, &lean_avg_u8_kernel),                                          \
        INTEGER_ROW(COLL_U16, u16, 16, &lean_avg_u16_kernel),                                      \
        INTEGER_ROW(COLL_U32, u32, 32, nullptr),                                                   \
        INTEGER_ROW(COLL_U64, u64, 64, nullptr),                                                   \
        FLOAT_ROW(COLL_F16, f16),                                                                  \
        FLOAT_ROW(COLL_BF16, bf16),                                                                \
        FLOAT_ROW(COLL_F32, f32),                                                                  \
        FLOAT_ROW(COLL_F64, f64),                                                                  \
        PAIR_ROW(COLL_I32_LOC, i32_loc),                                                           \
        PAIR_ROW(COLL_I64_LOC, i64_loc),                                                           \
        PAIR_ROW(COLL_F32_LOC, f32_loc),                                                           \
        PAIR_ROW(COLL_F64_LOC, f64_loc),                                                           \
    }

#endif
