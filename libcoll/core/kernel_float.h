/* Floating-point formats, and their sums, products and means. */
#ifndef CORE_KERNEL_FLOAT_H
#define CORE_KERNEL_FLOAT_H

#include "libcoll/core/kernel_fold.h"

#ifdef KERNEL_F16C
#include <immintrin.h>
#endif

/* Which NaN an operation yields depends on the CPU and on the order of the operands, so every
 * result gets the same one. */
INLINE float canonical_f32(float x)
{
    return x != x ? __builtin_nanf("") : x;
}

INLINE double canonical_f64(double x)
{
    return x != x ? __builtin_nan("") : x;
}

DEFINE_LOAD(f32_load, float, float, x)
DEFINE_LOAD(f64_load, double, double, x)
DEFINE_STORE(f32_store, float, float, canonical_f32(x))
DEFINE_STORE(f64_store, double, double, canonical_f64(x))

INLINE float bf16_to_f32(uint32_t x)
{
    return BIT_CAST(float, uint32_t, x << 16);
}

INLINE uint16_t f32_to_bf16(float x)
{
    uint32_t bits = BIT_CAST(uint32_t, float, canonical_f32(x));

    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

#ifdef KERNEL_F16C
/* Compilers vectorise these conversions badly or not at all, so they take eight at a time here. */
INLINE __m256 canonical_eight(__m256 x)
{
    return _mm256_blendv_ps(x, _mm256_set1_ps(__builtin_nanf("")),
                            _mm256_cmp_ps(x, x, _CMP_UNORD_Q));
}

INLINE __m256 bf16_widen_eight(__m128i x)
{
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(x), 16));
}

INLINE __m128i bf16_narrow_eight(__m256 x)
{
    typedef uint32_t words __attribute__((vector_size(32)));
    words bits = (words)canonical_eight(x);
    __m256i rounded = (__m256i)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);

    return _mm_packus_epi32(_mm256_castsi256_si128(rounded), _mm256_extracti128_si256(rounded, 1));
}

INLINE __m128i f16_narrow_eight(__m256 x)
{
    return _mm256_cvtps_ph(canonical_eight(x), _MM_FROUND_TO_NEAREST_INT);
}

INLINE uint16_t f32_to_f16(float x)
{
    return _cvtss_sh(canonical_f32(x), _MM_FROUND_TO_NEAREST_INT);
}

#define DEFINE_HALF(form, widen_eight, widen_one)                                                  \
    INLINE void form##_widen(float acc[], const void *in, size_t at, size_t lanes)                 \
    {                                                                                              \
        size_t i = 0;                                                                              \
                                                                                                   \
        for (; i < lanes / 8 * 8; i += 8) {                                                        \
            const void *halves = (const char *)in + 2 * (at + i);                                  \
                                                                                                   \
            _mm256_storeu_ps(&acc[i], widen_eight(_mm_loadu_si128(halves)));                       \
        }                                                                                          \
        for (; i < lanes; i++)                                                                     \
            acc[i] = widen_one(ELEMENT(uint16_t, in, at + i));                                     \
    }                                                                                              \
    INLINE void form##_narrow(void *out, size_t at, const float acc[], size_t lanes,               \
                              uint32_t ranks)                                                      \
    {                                                                                              \
        size_t i = 0;                                                                              \
                                                                                                   \
        (void)ranks;                                                                               \
        for (; i < lanes / 8 * 8; i += 8) {                                                        \
            void *halves = (char *)out + 2 * (at + i);                                             \
                                                                                                   \
            _mm_storeu_si128(halves, form##_narrow_eight(_mm256_loadu_ps(&acc[i])));               \
        }                                                                                          \
        for (; i < lanes; i++)                                                                     \
            ELEMENT(uint16_t, out, at + i) = f32_to_##form(acc[i]);                                \
    }

DEFINE_HALF(f16, _mm256_cvtph_ps, _cvtsh_ss)
DEFINE_HALF(bf16, bf16_widen_eight, bf16_to_f32)
#else
#define F16_REBIAS ((127 - 15) << 23)

INLINE float f16_to_f32(uint32_t x)
{
    int32_t magnitude = x & 0x7fff;
    uint32_t normal = (magnitude << 13) + F16_REBIAS + (magnitude >= 0x7c00 ? F16_REBIAS : 0);
    uint32_t subnormal = BIT_CAST(uint32_t, float, (float)magnitude * 0x1p-24F);

    return BIT_CAST(float, uint32_t, (magnitude < 0x400 ? subnormal : normal) | (x & 0x8000) << 16);
}

INLINE uint16_t f32_to_f16(float x)
{
    uint32_t bits = BIT_CAST(uint32_t, float, x), magnitude = bits & 0x7fffffff;
    float size = __builtin_fabsf(x);
    uint32_t normal = (magnitude - F16_REBIAS + 0xfff + (magnitude >> 13 & 1)) >> 13;
    /* The last place of 0.5 is that of a subnormal half, so the addition does the rounding. */
    uint32_t subnormal = BIT_CAST(uint32_t, float, size + 0.5F) & 0x7ff;
    uint32_t finite = size < 0x1p-14F ? subnormal : normal;
    uint32_t half = (size < 0x1p16F ? finite : 0x7c00) | (bits >> 16 & 0x8000);

    return x != x ? 0x7e00 : half;
}

DEFINE_LOAD(f16_widen, uint16_t, float, f16_to_f32(x))
DEFINE_STORE(f16_narrow, uint16_t, float, f32_to_f16(x))
DEFINE_LOAD(bf16_widen, uint16_t, float, bf16_to_f32(x))
DEFINE_STORE(bf16_narrow, uint16_t, float, f32_to_bf16(x))
#endif

#define DEFINE_FLOAT(form, acc_form, acc_type, widens, widen, narrow)                              \
    DEFINE_FORM(form, acc_type, widens, true, widen, acc_form##_load, narrow, acc_form##_store)    \
    DEFINE_FOLD(sum_##form, form, a + b)                                                           \
    DEFINE_FOLD(prod_##form, form, (a * b))

DEFINE_FLOAT(f16, f32, float, true, f16_widen, f16_narrow)
DEFINE_FLOAT(bf16, f32, float, true, bf16_widen, bf16_narrow)
DEFINE_FLOAT(f32, f32, float, false, f32_load, f32_store)
DEFINE_FLOAT(f64, f64, double, false, f64_load, f64_store)

/* 'widen' multiplies by 'scale', and the division takes that out again. */
#define DEFINE_FLOAT_MEAN(form, acc_form, widen, narrow, scale)                                    \
    INLINE void mean_##form##_narrow(void *out, size_t at, const form##_acc acc[], size_t lanes,   \
                                     uint32_t ranks)                                               \
    {                                                                                              \
        form##_acc mean[LONG_BLOCK(form)];                                                         \
                                                                                                   \
        for (size_t i = 0; i < lanes; i++) {                                                       \
            mean[i] = acc[i] / ((form##_acc)ranks * (scale));                                      \
        }                                                                                          \
        narrow(out, at, mean, lanes, ranks);                                                       \
    }                                                                                              \
    DEFINE_FORM(mean_##form, form##_acc, form##_widens, true, widen, acc_form##_load,              \
                mean_##form##_narrow, acc_form##_store)                                            \
    DEFINE_FOLD(avg_##form, mean_##form, a + b)

/* bf16 has the range of fp32, so a sum could overflow on the way to a finite mean. The 16 spare
 * bits of the accumulator let it scale down with no loss, even for subnormals. */
#define BF16_MEAN_SCALE 0x1p-16F

INLINE void bf16_widen_scaled(float acc[], const void *in, size_t at, size_t lanes)
{
    bf16_widen(acc, in, at, lanes);
    for (size_t i = 0; i < lanes; i++) {
        acc[i] *= BF16_MEAN_SCALE;
    }
}

DEFINE_FLOAT_MEAN(f16, f32, f16_widen, f16_narrow, 1)
DEFINE_FLOAT_MEAN(bf16, f32, bf16_widen_scaled, bf16_narrow, BF16_MEAN_SCALE)
DEFINE_FLOAT_MEAN(f32, f32, f32_load, f32_store, 1)
DEFINE_FLOAT_MEAN(f64, f64, f64_load, f64_store, 1)

/* Adding this rounds a double below 2^51 to an integer, and leaves that in the low bits. */
#define ROUNDER 0x1.8p52

INLINE uint64_t bits_of(double x)
{
    return BIT_CAST(uint64_t, double, x);
}

INLINE double double_of(uint64_t bits)
{
    return BIT_CAST(double, uint64_t, bits);
}

/* For integers below 2^51 in size. Unlike a cast, it vectorises without AVX-512. */
INLINE double from_integer(uint64_t x)
{
    return double_of(x + bits_of(ROUNDER)) - ROUNDER;
}

#endif
