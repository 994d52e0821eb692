/* The loop that the kernels share. The includer defines KERNEL_TARGET, the attribute that selects
 * its instruction set.
 *
 * A kernel is scalar C over a block of accumulators. The block has a constant length and cannot
 * alias the caller's memory, so the compiler turns it into vector registers. All inputs of a block
 * are read before its output is written, which is why 'out' may be any input. The tail runs the
 * same source on shorter blocks. */
#ifndef CORE_KERNEL_FOLD_H
#define CORE_KERNEL_FOLD_H

#include "libcoll/core/kernel_set.h"

#define INLINE KERNEL_TARGET __attribute__((always_inline)) static inline
#define OUTLINE KERNEL_TARGET __attribute__((noinline)) static

#define LONG_BLOCK(form) (128 / sizeof(form##_acc))
#define SHORT_BLOCK 8

#define BIT_CAST(to_type, from_type, value)                                                        \
    (((union {                                                                                     \
         from_type from;                                                                           \
         to_type to;                                                                               \
     }){value})                                                                                    \
         .to)

/* Element 'i' of an array of 'type' that has any alignment and any declared type. */
#define ELEMENT(type, array, i)                                                                    \
    (((struct __attribute__((packed, may_alias)) { type value; } *)(array))[i].value)

/* Defines a step that reads elements from 'at' on, and makes an accumulator of each 'x'. */
#define DEFINE_LOAD(name, stored_type, acc_type, expression)                                       \
    INLINE void name(acc_type acc[], const void *in, size_t at, size_t lanes)                      \
    {                                                                                              \
        for (size_t i = 0; i < lanes; i++) {                                                       \
            stored_type x = ELEMENT(stored_type, in, at + i);                                      \
            acc[i] = (expression);                                                                 \
        }                                                                                          \
    }

/* Defines a step that writes an element for each accumulator 'x'. It may use 'ranks'. */
#define DEFINE_STORE(name, stored_type, acc_type, expression)                                      \
    INLINE void name(void *out, size_t at, const acc_type acc[], size_t lanes, uint32_t ranks)     \
    {                                                                                              \
        (void)ranks;                                                                               \
        for (size_t i = 0; i < lanes; i++) {                                                       \
            acc_type x = acc[i];                                                                   \
            ELEMENT(stored_type, out, at + i) = (expression);                                      \
        }                                                                                          \
    }

/* A form is how values get into accumulators and out again. The steps 'widen' and 'load' read raw
 * and partial inputs; 'narrow' and 'store' write final and partial results. 'computes' tells
 * whether the floating-point mode matters. */
#define DEFINE_FORM(form, acc_type, widens, computes, widen, load, narrow, store)                  \
    typedef acc_type form##_acc;                                                                   \
    enum {                                                                                         \
        form##_widens = (widens),                                                                  \
        form##_computes = (computes)                                                               \
    };                                                                                             \
    INLINE void form##_read(const struct fold *fold, unsigned k, size_t at, acc_type acc[],        \
                            size_t lanes)                                                          \
    {                                                                                              \
        if (form##_widens && k < fold->n_partial) {                                                \
            load(acc, fold->in[k], at, lanes);                                                     \
            return;                                                                                \
        }                                                                                          \
        widen(acc, fold->in[k], at, lanes);                                                        \
    }                                                                                              \
    INLINE void form##_write(const struct fold *fold, size_t at, const acc_type acc[],             \
                             size_t lanes)                                                         \
    {                                                                                              \
        if (fold->ranks) {                                                                         \
            narrow(fold->out, at, acc, lanes, fold->ranks);                                        \
            return;                                                                                \
        }                                                                                          \
        store(fold->out, at, acc, lanes, 0);                                                       \
    }

/* A form whose raw, partial and final values look alike. */
#define DEFINE_PLAIN_FORM(form, acc_type, computes, load, store)                                   \
    DEFINE_FORM(form, acc_type, false, computes, load, load, store, store)

/* Defines the kernel NAME, in which 'expression' combines the accumulators 'a' and 'b'. Blocks are
 * a function of their own, so that a fold of a few elements pays for no vector set-up. */
#define DEFINE_FOLD(name, form, expression)                                                        \
    enum {                                                                                         \
        name##_partial_size = sizeof(form##_acc),                                                  \
        name##_widens = form##_widens                                                              \
    };                                                                                             \
    INLINE void name##_block(const struct fold *fold, size_t at, size_t lanes)                     \
    {                                                                                              \
        form##_acc acc[LONG_BLOCK(form)], next[LONG_BLOCK(form)];                                  \
                                                                                                   \
        form##_read(fold, 0, at, acc, lanes);                                                      \
        for (unsigned k = 1; k < fold->n; k++) {                                                   \
            form##_read(fold, k, at, next, lanes);                                                 \
            for (size_t i = 0; i < lanes; i++) {                                                   \
                form##_acc a = acc[i], b = next[i];                                                \
                acc[i] = (expression);                                                             \
            }                                                                                      \
        }                                                                                          \
        form##_write(fold, at, acc, lanes);                                                        \
    }                                                                                              \
    OUTLINE size_t name##_blocks(const struct fold *given)                                         \
    {                                                                                              \
        const struct fold fold = *given; /* a copy, which stores to 'out' cannot alias */          \
        size_t at = 0;                                                                             \
                                                                                                   \
        for (; fold.count - at >= LONG_BLOCK(form); at += LONG_BLOCK(form))                        \
            name##_block(&fold, at, LONG_BLOCK(form));                                             \
        for (; fold.count - at >= SHORT_BLOCK; at += SHORT_BLOCK)                                  \
            name##_block(&fold, at, SHORT_BLOCK);                                                  \
        return at;                                                                                 \
    }                                                                                              \
    OUTLINE void name(const struct fold *fold)                                                     \
    {                                                                                              \
        if (form##_computes && !float_mode_is_default()) {                                         \
            fold_in_default_mode(name, fold);                                                      \
            return;                                                                                \
        }                                                                                          \
        for (size_t at = fold->count < SHORT_BLOCK ? 0 : name##_blocks(fold); at < fold->count;    \
             at++)                                                                                 \
            name##_block(fold, at, 1);                                                             \
    }

#endif
