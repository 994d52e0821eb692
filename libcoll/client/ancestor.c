#include "libcoll/client/ancestor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool ancestor_read(const struct ancestor *at, const char *file, struct strings *strings)
{
    char path[64], block[4096];

    if (at->pid)
        snprintf(path, sizeof(path), "/proc/%d/%s", (int)at->pid, file);
    else
        snprintf(path, sizeof(path), "/proc/self/%s", file);

    FILE *from = fopen(path, "re");

    if (!from)
        return false;

    FILE *to = open_memstream(&strings->text, &strings->bytes);

    while (to && !feof(from) && !ferror(from))
        fwrite(block, 1, fread(block, 1, sizeof(block), from), to);

    bool whole = to && !ferror(from) && !ferror(to);

    fclose(from);
    if (!to)
        return false;
    if (fclose(to) == 0 && whole && strings->text)
        return true;
    free(strings->text);
    return false;
}

bool ancestor_next(struct ancestor *at)
{
    struct strings file;

    if (!ancestor_read(at, "status", &file))
        return false;

    const char *line = strstr(file.text, "\nPPid:");

    at->pid = line ? (pid_t)strtol(line + strlen("\nPPid:"), nullptr, 10) : 0;
    free(file.text);
    if (!at->pid || !ancestor_read(at, "comm", &file))
        return false;
    snprintf(at->name, sizeof(at->name), "%s", file.text);
    free(file.text);
    return true;
}

bool ancestor_is(const struct ancestor *at, const char *prefix)
{
    return strncmp(at->name, prefix, strlen(prefix)) == 0;
}

/* Finds the first string that begins with 'name' and 'separator', and returns what follows them. */
static const char *find_after(const struct strings *strings, const char *name, char separator)
{
    const char *end = strings->text + strings->bytes;
    size_t length = strlen(name);

    for (const char *s = strings->text; s < end; s += strlen(s) + 1)
        if (strncmp(s, name, length) == 0 && s[length] == separator && s + length < end)
            return s + length + 1;
    return nullptr;
}

const char *strings_option(const struct strings *command, const char *option)
{
    return find_after(command, option, '\0');
}

const char *strings_variable(const struct strings *environment, const char *name)
{
    return find_after(environment, name, '=');
}
