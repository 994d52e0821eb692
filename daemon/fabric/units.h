/* Sizes, rates and times as people write them. Each parser returns 0, or -EINVAL with a sentence
 * that quotes the text and shows a spelling that works. */
#ifndef FABRIC_UNITS_H
#define FABRIC_UNITS_H

#include "libcoll/core/error.h"
#include "libcoll/core/util.h"

/* "4096", "64K", "1.5 MiB", "2GB", in any letter case. K and KiB are 1024; KB is 1000. */
int parse_size(const char *text, uint64_t *bytes, struct error *err);
/* "100Gbit", "100G", "100 Gb/s" and "100Gbps" count bits; "12.5GB/s" counts bytes. */
int parse_rate(const char *text, double *bytes_per_second, struct error *err);
/* "500ns", "2.5us", "10 ms", "1s". */
int parse_seconds(const char *text, double *seconds, struct error *err);

/* Returned by value, so that format_size(n).text can be an argument of printf(). */
struct quantity {
    char text[24];
};

struct quantity format_size(uint64_t bytes);          /* "1.5 MiB" */
struct quantity format_rate(double bytes_per_second); /* "100 Gbit/s" */
struct quantity format_seconds(double seconds);       /* "12.3 us" */

#endif
