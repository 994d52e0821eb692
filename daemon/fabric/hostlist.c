#include "daemon/fabric/hostlist.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r\n"
#define SEPARATORS "," BLANKS
#define DIGITS "0123456789"
#define DIGITS_MAX 18
#define BRACKETS_MAX 16

struct range {
    uint64_t low, high;
    int width; /* that of the low bound, whose leading zeros pad the whole range */
};

/* One bracket of a pattern, as a wheel of an odometer. */
struct wheel {
    const char *open, *after; /* its '[', and what follows its ']' */
    const char *next;         /* the ',' or ']' after 'range' */
    struct range range;
    uint64_t value;
};

struct pattern {
    const char *start, *end;
    unsigned n_wheels;
    struct wheel wheels[BRACKETS_MAX];
    double count;
};

static const char *read_number(const char *at, uint64_t *value, int *width)
{
    at += strspn(at, BLANKS);

    size_t digits = strspn(at, DIGITS);
    if (digits == 0 || digits > DIGITS_MAX)
        return nullptr;
    *value = strtoull(at, nullptr, 10);
    *width = (int)digits;
    return at + digits + strspn(at + digits, BLANKS);
}

/* Returns the ',' or ']' after the range, or NULL if it is malformed. */
static const char *read_range(const char *at, struct range *range)
{
    int width;

    at = read_number(at, &range->low, &range->width);
    if (!at)
        return nullptr;
    range->high = range->low;
    if (*at == '-')
        at = read_number(at + 1, &range->high, &width);
    return at && (*at == ',' || *at == ']') ? at : nullptr;
}

static void enter_range(struct wheel *wheel, const char *before)
{
    wheel->next = read_range(before + 1, &wheel->range);
    wheel->value = wheel->range.low;
}

static int read_wheel(struct pattern *pattern, const char *open, struct error *err)
{
    const char *at = open;
    double count = 0;

    if (pattern->n_wheels == BRACKETS_MAX)
        return fail(err, -EINVAL, "'%.60s' has more than %d brackets in one name; use fewer",
                    pattern->start, BRACKETS_MAX);
    while (*at != ']') {
        struct range range;

        at = read_range(at + 1, &range);
        if (!at)
            return fail(err, -EINVAL,
                        "'%.60s' has a malformed bracket; write numbers and ranges as in n[0-3,8]",
                        pattern->start);
        if (range.high < range.low)
            return fail(err, -EINVAL,
                        "the range %" PRIu64 "-%" PRIu64 " runs backward; put the low end first",
                        range.low, range.high);
        count += (double)(range.high - range.low + 1);
    }

    struct wheel *wheel = &pattern->wheels[pattern->n_wheels++];
    *wheel = (struct wheel){.open = open, .after = at + 1};
    enter_range(wheel, open);
    pattern->count *= count;
    pattern->end = wheel->after;
    return 0;
}

static int read_pattern(const char *text, struct pattern *pattern, struct error *err)
{
    pattern->start = pattern->end = text;
    pattern->n_wheels = 0;
    pattern->count = 1;
    while (*pattern->end && !strchr(SEPARATORS, *pattern->end)) {
        unsigned char c = *pattern->end;

        if (c == ']')
            return fail(err, -EINVAL, "'%.60s' has a ']' without a '['; write it as in n[0-3]",
                        text);
        if (c < ' ' || c > '~')
            return fail(err, -EINVAL,
                        "the name that starts '%.*s' holds the byte 0x%02x; use printable ASCII",
                        (int)min_u64(pattern->end - text, 60), text, c);
        if (c != '[')
            pattern->end++;
        else if (read_wheel(pattern, pattern->end, err) < 0)
            return -EINVAL;
    }
    return 0;
}

/* Writes the name that the wheels show. False if it is too long. */
static bool spell(const struct pattern *pattern, char name[HOSTLIST_NAME_MAX + 1])
{
    const char *from = pattern->start;
    size_t used = 0, size = HOSTLIST_NAME_MAX + 1;

    for (unsigned i = 0; i < pattern->n_wheels && used < size; i++) {
        const struct wheel *wheel = &pattern->wheels[i];

        used += snprintf(name + used, size - used, "%.*s%0*" PRIu64, (int)(wheel->open - from),
                         from, wheel->range.width, wheel->value);
        from = wheel->after;
    }
    if (used < size)
        used += snprintf(name + used, size - used, "%.*s", (int)(pattern->end - from), from);
    return used < size;
}

/* Turns to the next name. False after the last. */
static bool turn(struct pattern *pattern)
{
    for (unsigned i = pattern->n_wheels; i-- > 0;) {
        struct wheel *wheel = &pattern->wheels[i];

        if (wheel->value++ < wheel->range.high)
            return true;

        bool wraps = *wheel->next == ']';
        enter_range(wheel, wraps ? wheel->open : wheel->next);
        if (!wraps)
            return true;
    }
    return false;
}

static int expand_pattern(struct pattern *pattern, struct names *names, struct error *err)
{
    char name[HOSTLIST_NAME_MAX + 1];

    do {
        if (!spell(pattern, name))
            return fail(err, -EINVAL,
                        "the name '%.40s...' is longer than %d characters; shorten it", name,
                        HOSTLIST_NAME_MAX);

        int rc = names_add(names, name);
        if (rc == -EEXIST)
            return fail(err, -EINVAL, "'%s' is listed twice; remove one", name);
        if (rc < 0)
            return fail(err, rc, "out of memory");
    } while (turn(pattern));
    return 0;
}

int hostlist_expand(const char *text, uint32_t limit, struct names *names, struct error *err)
{
    text += strspn(text, SEPARATORS);
    if (!*text)
        return fail(err, -EINVAL, "the list of names is empty; write one like n[0-15]");
    while (*text) {
        struct pattern pattern;

        if (read_pattern(text, &pattern, err) < 0)
            return -EINVAL;
        if (names->count + pattern.count > limit)
            return fail(err, -E2BIG, "'%.60s' goes past the limit of %u names; list fewer", text,
                        limit);

        int rc = expand_pattern(&pattern, names, err);
        if (rc < 0)
            return rc;
        text = pattern.end + strspn(pattern.end, SEPARATORS);
    }
    return 0;
}

/* A name cut around its last number: "rack1-n07-ib" is "rack1-n", 7 of width 2, and "-ib". */
struct parts {
    const char *name, *suffix;
    int prefix, width;
    uint64_t number;
};

static struct parts cut(const char *name)
{
    const char *end = name + strlen(name);

    while (end > name && !isdigit((unsigned char)end[-1]))
        end--;

    const char *start = end;
    while (start > name && isdigit((unsigned char)start[-1]) && end - start < DIGITS_MAX)
        start--;
    return (struct parts){name, end, (int)(start - name), (int)(end - start),
                          strtoull(start, nullptr, 10)};
}

static bool same_family(struct parts a, struct parts b)
{
    return a.width && b.width && a.prefix == b.prefix && strncmp(a.name, b.name, a.prefix) == 0 &&
           strcmp(a.suffix, b.suffix) == 0;
}

/* Writes the longest range that starts at names[0], and returns how many names it holds. */
static size_t write_range(FILE *out, const char *const *names, size_t count)
{
    struct parts low = cut(names[0]);
    size_t n = 1;

    for (; n < count; n++) {
        struct parts next = cut(names[n]);

        if (next.number != low.number + n ||
            next.width != snprintf(nullptr, 0, "%0*" PRIu64, low.width, next.number))
            break;
    }
    fprintf(out, "%0*" PRIu64, low.width, low.number);
    if (n > 1)
        fprintf(out, "-%0*" PRIu64, low.width, low.number + n - 1);
    return n;
}

void hostlist_write(FILE *out, const char *const *names, size_t count)
{
    for (size_t i = 0, end; i < count; i = end) {
        struct parts first = cut(names[i]);

        for (end = i + 1; end < count && same_family(first, cut(names[end]));)
            end++;
        if (i > 0)
            fputc(',', out);
        if (end == i + 1) {
            fputs(names[i], out);
            continue;
        }
        fprintf(out, "%.*s[", first.prefix, first.name);
        while (i < end) {
            i += write_range(out, names + i, end - i);
            fputc(i < end ? ',' : ']', out);
        }
        fputs(first.suffix, out);
    }
}

char *hostlist_text(const char *const *names, size_t count)
{
    char *text = nullptr;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    if (!out)
        return nullptr;
    hostlist_write(out, names, count);
    if (fclose(out) == 0)
        return text;
    free(text);
    return nullptr;
}
