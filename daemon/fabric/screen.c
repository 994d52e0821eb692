#include "daemon/fabric/screen.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "libcoll/core/util.h"

#define DEPTH_MAX 16
#define KEYS_MAX 64 /* in one group, which libconfig searches for each new key */
#define TOKENS_MAX 8000000
#define WORD_ENDS " \t\r\n\f=:;,{}[]()\"#"

struct scan {
    char *at;
    unsigned line;
    char *previous; /* the last token */
    unsigned depth;
    struct {
        unsigned line, n_keys;
        char bracket;
    } open[DEPTH_MAX + 1];
    unsigned long_string_line; /* where a string first ran over the end of a line */
    struct error *err;
};

static void advance(struct scan *scan, const char *to)
{
    for (; scan->at < to; scan->at++)
        scan->line += *scan->at == '\n';
}

/* After a lost quote, strings and the text between them change places, so later faults only point
 * back to it. */
static int refuse_open_string(struct scan *scan)
{
    if (scan->long_string_line)
        scan->line = scan->long_string_line;
    return fail(scan->err, -EINVAL, "a string starts here and is not closed; add or remove a '\"'");
}

static int scan_string(struct scan *scan)
{
    char *end = scan->at + 1;

    for (; *end && *end != '"'; end++) {
        if (*end == '\n' && !scan->long_string_line)
            scan->long_string_line = scan->line;
        if (strncasecmp(end, "\\x00", 4) == 0)
            return fail(scan->err, -EINVAL, "a string holds \\x00; remove it");
        end += *end == '\\';
    }
    if (!*end)
        return refuse_open_string(scan);
    if (*scan->previous == '"')
        return fail(scan->err, -EINVAL,
                    "two strings follow each other; put a comma between them, or make them one");
    advance(scan, end + 1);
    return 0;
}

static int check_number(struct scan *scan, int length)
{
    const char *digits = scan->at + (*scan->at == '-' || *scan->at == '+');
    char *end, *real_end;

    errno = 0;
    unsigned long long value = strtoull(digits, &end, tolower(digits[1]) == 'x' ? 16 : 10);
    bool wide = *end == 'L';
    if (errno == ERANGE || value > (wide ? INT64_MAX : INT32_MAX))
        return fail(scan->err, -EINVAL,
                    "the number %.*s is too large to stand bare; put it in quotes, as in \"4GiB\"",
                    length, scan->at);
    if (digits[0] == '0' && isdigit((unsigned char)digits[1]))
        return fail(scan->err, -EINVAL,
                    "%.*s could be octal or decimal; remove the leading zero, or put it in quotes",
                    length, scan->at);
    strtod(digits, &real_end);
    if (end + strspn(end, "L") < scan->at + length && real_end < scan->at + length)
        return fail(scan->err, -EINVAL, "%.*s is not a plain number; put it in double quotes",
                    length, scan->at);
    return 0;
}

static bool starts_comment(const char *at)
{
    return *at == '#' || (*at == '/' && (at[1] == '/' || at[1] == '*'));
}

static int scan_word(struct scan *scan)
{
    char *end = scan->at;

    for (; !strchr(WORD_ENDS, *end) && !starts_comment(end); end++)
        if (*end == '\'' || (unsigned char)*end > '~')
            return fail(scan->err, -EINVAL,
                        "a single quote or a character that is not ASCII stands outside a string; "
                        "use plain spaces and straight double quotes");

    int length = (int)min_u64(end - scan->at, 60);
    bool is_value = *scan->previous == '=' || *scan->previous == ':';
    if (*scan->at == '@')
        return fail(scan->err, -EINVAL,
                    "@include is not supported, since this one text is all that a node reads; "
                    "paste the other file in");
    if (isdigit((unsigned char)scan->at[*scan->at == '-' || *scan->at == '+'])) {
        if (check_number(scan, length) < 0)
            return -EINVAL;
    } else if (is_value && isalpha((unsigned char)*scan->at) &&
               strncasecmp(scan->at, "true", length) != 0 &&
               strncasecmp(scan->at, "false", length) != 0) {
        return fail(scan->err, -EINVAL, "the value %.*s is not quoted; put it in double quotes",
                    length, scan->at);
    }
    scan->at = end;
    return 0;
}

static int scan_punctuation(struct scan *scan)
{
    char c = *scan->at++;

    if (strchr("{[(", c)) {
        if (scan->depth == DEPTH_MAX)
            return fail(scan->err, -EINVAL, "brackets nest more than %d deep; close some",
                        DEPTH_MAX);
        scan->depth++;
        scan->open[scan->depth].line = scan->line;
        scan->open[scan->depth].n_keys = 0;
        scan->open[scan->depth].bracket = c;
    } else if (strchr("}])", c)) {
        scan->depth -= scan->depth > 0;
        if (*scan->previous == ',')
            *scan->previous = ' ';
    } else if (strchr("=:", c) && ++scan->open[scan->depth].n_keys > KEYS_MAX) {
        return fail(scan->err, -EINVAL,
                    "one group has more than %d settings; put repeated things in a list ( ... )",
                    KEYS_MAX);
    }
    return 0;
}

/* Moves to the next token, or to the end. */
static int skip_blanks(struct scan *scan)
{
    for (;;) {
        advance(scan, scan->at + strspn(scan->at, " \t\r\n\f"));
        if (!starts_comment(scan->at))
            return 0;

        bool block = scan->at[0] == '/' && scan->at[1] == '*';
        const char *end = block ? strstr(scan->at + 2, "*/") : strchrnul(scan->at, '\n');
        if (!end)
            return fail(scan->err, -EINVAL, "a comment starts here and is not closed; add '*/'");

        /* Blanked, so that libconfig cannot disagree about what is a comment. */
        for (end += block ? 2 : 0; scan->at < end; advance(scan, scan->at + 1))
            if (*scan->at != '\n')
                *scan->at = ' ';
    }
}

static int scan_tokens(struct scan *scan)
{
    for (unsigned n_tokens = 0; n_tokens < TOKENS_MAX; n_tokens++) {
        if (skip_blanks(scan) < 0)
            return -EINVAL;
        if (!*scan->at)
            return 0;

        char *token = scan->at;
        int rc = *token == '"'               ? scan_string(scan)
                 : strchr(WORD_ENDS, *token) ? scan_punctuation(scan)
                                             : scan_word(scan);
        if (rc < 0)
            return rc;
        scan->previous = token;
    }
    return fail(scan->err, -EINVAL, "the text is past the limit of %d words; use hostlists",
                TOKENS_MAX);
}

/* Drops a byte-order mark, and ends lines that only a carriage return ends. */
static void normalise(char *text)
{
    memset(text, ' ', byte_order_mark(text));
    for (char *c = text; (c = strchr(c, '\r'));)
        *c = c[1] == '\n' ? ' ' : '\n';
}

int screen_text(char *text, unsigned *line, struct error *err)
{
    char start = ';';
    struct scan scan = {.at = text, .line = 1, .previous = &start, .err = err};

    normalise(text);

    int rc = scan_tokens(&scan);
    if (rc < 0 && *scan.previous == '"' && scan.long_string_line && scan.at[-1] == '"')
        rc = refuse_open_string(&scan);
    if (rc == 0 && scan.depth > 0) {
        scan.line = scan.open[scan.depth].line;
        rc = fail(err, -EINVAL, "this '%c' is never closed; close it",
                  scan.open[scan.depth].bracket);
    }
    *line = scan.line;
    return rc;
}
