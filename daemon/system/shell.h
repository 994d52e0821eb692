/* Commands that are printed for a user to copy. */
#ifndef SYSTEM_SHELL_H
#define SYSTEM_SHELL_H

#include <stdio.h>

/* Writes 'word' so that a shell reads it back as it is. */
void shell_put_word(FILE *out, const char *word);

#endif
