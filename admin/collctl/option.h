/* The values of a verb's options. Each reader complains of a wrong value and returns STATUS_USAGE,
 * and leaves its result as it was if the option was not given. */
#ifndef COLLCTL_OPTION_H
#define COLLCTL_OPTION_H

#include "admin/collctl/command.h"

enum status number_option(const struct command *command, const char *name, uint32_t least,
                          uint32_t most, uint32_t *number);
enum status size_option(const struct command *command, const char *name, uint64_t *bytes);
enum status rate_option(const struct command *command, const char *name, double *bytes_per_second);
enum status time_option(const struct command *command, const char *name, double *seconds);

/* One of 'words', which end with NULL, in any letter case. */
enum status word_option(const struct command *command, const char *name, const char *const *words,
                        unsigned *index);

#endif
