#include "libcoll/core/seconds.h"

#include "libcoll/core/util.h"

#define SECONDS_MAX 1000000000

/* By hand, since strtod() follows the application's locale. */
bool seconds_parse(const char *text, uint64_t *ns)
{
    const char *at = text;
    uint64_t seconds = 0, fraction = 0;

    *ns = 0;
    if (!text)
        return true;
    for (; *at >= '0' && *at <= '9' && seconds <= SECONDS_MAX; at++)
        seconds = seconds * 10 + (uint64_t)(*at - '0');
    if (*at == '.')
        for (uint64_t unit = SECOND / 10; *++at >= '0' && *at <= '9'; unit /= 10)
            fraction += unit * (uint64_t)(*at - '0');
    if (*at == 's' && at > text)
        at++;
    if (*at)
        return false;
    *ns = seconds * SECOND + fraction;
    return true;
}
