/* A failure is a code for the caller and a sentence for the user. The daemon's layers use negative
 * errno values as codes; the library uses COLL_E*. */
#ifndef CORE_ERROR_H
#define CORE_ERROR_H

#include <stddef.h>

#define ERROR_TEXT_MAX 512

struct error {
    char text[ERROR_TEXT_MAX];
};

/* Stores the sentence, with control characters replaced so that it stays one line of text. The
 * arguments may include err->text. */
void error_set(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Stores the sentence and yields 'code'. */
#define fail(err, code, ...) (error_set(err, __VA_ARGS__), (code))

#endif
