#include "daemon/system/shell.h"

#include <string.h>

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%+,-./:=@_"

void shell_put_word(FILE *out, const char *word)
{
    const char *quote = !*word || word[strspn(word, PLAIN)] ? "'" : "";

    fputs(quote, out);
    for (; *word; word++)
        fputs(*word == '\'' ? "'\\''" : (char[]){*word, '\0'}, out);
    fputs(quote, out);
}
