#include "daemon/fabric/units.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t"
#define RATE_MIN 1.0 /* bytes per second */
#define RATE_MAX 1e15
#define SECONDS_MAX 1e9

/* "1.5 MiB" is 1.5 and "MiB". */
struct reading {
    double number;
    char unit[16];
};

static bool split(const char *text, struct reading *reading)
{
    char *end;

    text += strspn(text, BLANKS);
    reading->number = strtod(text, &end);
    /* strtod() also takes signs, hexadecimal and "inf". */
    if (end == text || strchr("+-", *text) || end > text + strspn(text, "0123456789.eE+-"))
        return false;
    end += strspn(end, BLANKS);

    size_t length = strcspn(end, BLANKS);
    if (length >= sizeof(reading->unit) || end[length + strspn(end + length, BLANKS)] != '\0')
        return false;
    snprintf(reading->unit, sizeof(reading->unit), "%.*s", (int)length, end);
    return true;
}

/* Takes K, M, G, T or P off the front of a unit, as the power 1 to 5; 0 if there is none. */
static unsigned take_prefix(const char **unit)
{
    static const char prefixes[] = "kmgtp";
    const char *found = **unit ? strchr(prefixes, tolower((unsigned char)**unit)) : nullptr;

    if (!found)
        return 0;
    ++*unit;
    return found - prefixes + 1;
}

static bool among(const char *word, const char *const *words,
                  int (*compare)(const char *, const char *))
{
    while (*words && compare(word, *words) != 0)
        words++;
    return *words != nullptr;
}

/* Bytes in the unit, or 0 if it is none. */
static double size_unit(const char *unit)
{
    unsigned power = take_prefix(&unit);

    if (!*unit || (power && among(unit, (const char *[]){"i", "ib", nullptr}, strcasecmp)))
        return pow(1024, power);
    if (among(unit, (const char *[]){"b", "byte", "bytes", nullptr}, strcasecmp))
        return pow(1000, power);
    return 0;
}

int parse_size(const char *text, uint64_t *bytes, struct error *err)
{
    struct reading reading;
    double unit = split(text, &reading) ? size_unit(reading.unit) : 0;

    if (unit == 0 || (unit == 1 && reading.number != floor(reading.number)))
        return fail(err, -EINVAL, "'%.40s' is not a size; write one like 4096, 64KiB or 1.5MiB",
                    text);
    if (reading.number * unit >= 0x1p53)
        return fail(err, -EINVAL, "the size '%.40s' is too large; stay below 8PiB", text);
    *bytes = llround(reading.number * unit);
    return 0;
}

/* Bytes per second in the unit, or 0 if it is none or could mean either bits or bytes. */
static double rate_unit(const char *unit)
{
    static const char *const bits[] = {"bit", "bits", "bit/s", "bits/s", "be", nullptr};
    static const char *const bytes[] = {"byte/s", "bytes/s", nullptr};
    unsigned power = take_prefix(&unit);
    bool binary = power && tolower((unsigned char)*unit) == 'i';
    double scale = pow(binary ? 1024 : 1000, power);

    unit += binary;
    if ((power && !*unit) || among(unit, bits, strcasecmp) ||
        among(unit, (const char *[]){"b", "b/s", "bps", nullptr}, strcmp))
        return scale / 8;
    if (among(unit, bytes, strcasecmp) ||
        among(unit, (const char *[]){"B/s", "Bps", nullptr}, strcmp))
        return scale;
    return 0;
}

int parse_rate(const char *text, double *bytes_per_second, struct error *err)
{
    struct reading reading;
    double unit = split(text, &reading) ? rate_unit(reading.unit) : 0;

    if (unit == 0)
        return fail(err, -EINVAL,
                    "'%.40s' is not a rate in bits or in bytes; write one like 100Gbit or 12.5GB/s",
                    text);
    if (reading.number * unit < RATE_MIN || reading.number * unit > RATE_MAX)
        return fail(err, -EINVAL, "the rate '%.40s' is out of range; give 8bit to 8Pbit", text);
    *bytes_per_second = reading.number * unit;
    return 0;
}

int parse_seconds(const char *text, double *seconds, struct error *err)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {
        {"ns", 1e-9},   {"nsec", 1e-9}, {"us", 1e-6}, {"usec", 1e-6}, {"µs", 1e-6}, {"ms", 1e-3},
        {"msec", 1e-3}, {"s", 1},       {"sec", 1},   {"min", 60},    {"h", 3600},
    };
    struct reading reading;

    if (split(text, &reading))
        for (size_t i = 0; i < ARRAY_LEN(units); i++)
            if (strcasecmp(reading.unit, units[i].name) == 0 &&
                reading.number * units[i].seconds <= SECONDS_MAX) {
                *seconds = reading.number * units[i].seconds;
                return 0;
            }
    return fail(err, -EINVAL, "'%.40s' is not a time; write one like 500ns, 2.5us or 10ms", text);
}

static struct quantity format_scaled(double value, double base, const char *const *units)
{
    struct quantity quantity;

    for (; value >= base - 0.5 && units[1]; units++)
        value /= base;
    snprintf(quantity.text, sizeof(quantity.text), "%.*g %s", value < 999.5 ? 3 : 4, value, *units);
    return quantity;
}

struct quantity format_size(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB", nullptr};

    return format_scaled((double)bytes, 1024, units);
}

struct quantity format_rate(double bytes_per_second)
{
    static const char *const units[] = {"bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s", nullptr};

    return format_scaled(bytes_per_second * 8, 1000, units);
}

struct quantity format_seconds(double seconds)
{
    static const char *const units[] = {"ns", "us", "ms", "s", nullptr};

    return format_scaled(seconds * 1e9, 1000, units);
}
