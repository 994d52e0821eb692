/* What the libFuzzer targets share. */
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include "libcoll/core/error.h"
#include "libcoll/core/util.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Aborts, which libFuzzer reports with the input. */
#define DEMAND(condition) ((condition) ? (void)0 : fuzz_abort(__FILE__, __LINE__, #condition))
[[noreturn]] void fuzz_abort(const char *file, int line, const char *condition);

/* Demands that an error is one line of text, and not an empty one. */
void demand_sentence(const struct error *err);

/* The unread part of an input. Past its end it reads as zeros. */
struct input {
    const uint8_t *at;
    size_t left;
};

void input_read(struct input *input, void *to, size_t bytes);
uint8_t input_byte(struct input *input);
uint16_t input_short(struct input *input);

/* Two bytes that reach the small numbers, the powers of two and their neighbours, and negatives. */
uint64_t input_number(struct input *input);

#define FUZZ_KEY "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

/* A file in memory that only its owner may read. */
struct memory_file {
    int fd;
    char path[32];
};

struct memory_file memory_file_create(const void *bytes, size_t size);

#endif
