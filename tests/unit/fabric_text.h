/* Fabrics for tests, from the text of a fabric.conf. */
#ifndef TESTS_FABRIC_TEXT_H
#define TESTS_FABRIC_TEXT_H

#include "daemon/fabric/fabric.h"

/* Parses the formatted text as "test.conf", with each ' read as ". Returns what fabric_parse()
 * does.
 */
int try_fabric(struct fabric **fabric, struct error *err, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The same, for text that must be valid: otherwise the test fails. */
struct fabric *must_fabric(const char *format, ...)
    __attribute__((format(printf, 1, 2), returns_nonnull));

/* From a valid shape, such as "torus:4x4". */
struct fabric *must_shape(const char *shape) __attribute__((returns_nonnull));

#endif
