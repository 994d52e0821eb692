#include "libcoll/mpi/settings.h"

#include <stdlib.h>
#include <string.h>

#include "libcoll/mpi/report.h"

#define ROLL_CALL_SECONDS 30
#define SECONDS_MAX 1e9

struct settings settings;

static bool read_flag(const char *name)
{
    const char *text = getenv(name);

    if (!text || !*text || strcmp(text, "0") == 0)
        return false;
    if (strcmp(text, "1") != 0)
        die("%s is \"%s\"; set it to 0 or 1", name, text);
    return true;
}

static double read_seconds(const char *name, double otherwise)
{
    const char *text = getenv(name);
    char *end;

    if (!text || !*text)
        return otherwise;

    double seconds = strtod(text, &end);

    if (*end || !(seconds > 0 && seconds <= SECONDS_MAX))
        die("%s is \"%s\"; set it to a positive number of seconds", name, text);
    return seconds;
}

void settings_read(void)
{
    settings.stats = read_flag("COLL_STATS");
    settings.require = read_flag("COLL_REQUIRE");
    settings.host_buffers = read_flag("COLL_HOST_BUFFERS");
    settings.roll_call_seconds =
        read_seconds("COLL_ROLL_CALL", read_seconds("COLL_TIMEOUT", ROLL_CALL_SECONDS));
}
