#include "admin/collctl/option.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/fabric/units.h"

enum status number_option(const struct command *command, const char *name, uint32_t least,
                          uint32_t most, uint32_t *number)
{
    const char *text = command_option(command, name);
    char *end;

    if (!text)
        return STATUS_OK;

    unsigned long long value = strtoull(text, &end, 10);

    if (!isdigit((unsigned char)*text) || *end || value < least || value > most)
        return complain(STATUS_USAGE, "--%s is '%s'; give a whole number from %u to %u", name, text,
                        least, most);
    *number = (uint32_t)value;
    return STATUS_OK;
}

enum status size_option(const struct command *command, const char *name, uint64_t *bytes)
{
    const char *text = command_option(command, name);
    struct error err;

    if (text && parse_size(text, bytes, &err) < 0)
        return complain(STATUS_USAGE, "--%s: %s", name, err.text);
    return STATUS_OK;
}

static enum status real_option(const struct command *command, const char *name,
                               int (*parse)(const char *, double *, struct error *), double *value)
{
    const char *text = command_option(command, name);
    struct error err;

    if (text && parse(text, value, &err) < 0)
        return complain(STATUS_USAGE, "--%s: %s", name, err.text);
    return STATUS_OK;
}

enum status rate_option(const struct command *command, const char *name, double *bytes_per_second)
{
    return real_option(command, name, parse_rate, bytes_per_second);
}

enum status time_option(const struct command *command, const char *name, double *seconds)
{
    return real_option(command, name, parse_seconds, seconds);
}

enum status word_option(const struct command *command, const char *name, const char *const *words,
                        unsigned *index)
{
    const char *text = command_option(command, name);
    struct error known = {""};

    if (!text)
        return STATUS_OK;
    for (unsigned i = 0; words[i]; i++) {
        const char *separator = words[i + 1] ? ", " : " or ";

        if (strcasecmp(text, words[i]) == 0) {
            *index = i;
            return STATUS_OK;
        }
        error_set(&known, "%s%s%s", known.text, i ? separator : "", words[i]);
    }
    return complain(STATUS_USAGE, "unknown %s '%.80s'; give %s", name, text, known.text);
}
