/* Looks at this process's ancestors through /proc. They show which launcher started it, where the
 * environment also holds the stale values of outer ones. */
#ifndef CLIENT_ANCESTOR_H
#define CLIENT_ANCESTOR_H

#include <stddef.h>
#include <sys/types.h>

struct ancestor {
    pid_t pid; /* 0 stands for this process */
    char name[16];
};

/* Steps to the parent. Returns false where /proc shows no more. */
bool ancestor_next(struct ancestor *at);

/* Whether the ancestor's name begins with 'prefix'. */
bool ancestor_is(const struct ancestor *at, const char *prefix);

/* Strings, each with its terminator, one after another. */
struct strings {
    char *text; /* the caller frees it */
    size_t bytes;
};

/* Reads "cmdline" or "environ". Returns false, with nothing to free, unless it is read whole. */
bool ancestor_read(const struct ancestor *at, const char *file, struct strings *strings);

/* The word after 'option' in a command line, and a variable's value. NULL if there is none. */
const char *strings_option(const struct strings *command, const char *option);
const char *strings_variable(const struct strings *environment, const char *name);

#endif
