#include "libcoll/mpi/settings.h"

#include <stdlib.h>
#include <string.h>

#include "libcoll/core/seconds.h"
#include "libcoll/core/util.h"
#include "libcoll/mpi/report.h"

#define ROLL_CALL_SECONDS 30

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
    uint64_t ns;

    if (!seconds_parse(text, &ns))
        die("%s is \"%s\"; set it to seconds, such as 30 or 0.5", name, text);
    return ns ? (double)ns / SECOND : otherwise;
}

void settings_read(void)
{
    settings.stats = read_flag("COLL_STATS");
    settings.require = read_flag("COLL_REQUIRE");
    settings.host_buffers = read_flag("COLL_HOST_BUFFERS");
    settings.roll_call_seconds =
        read_seconds("COLL_ROLL_CALL", read_seconds("COLL_TIMEOUT", ROLL_CALL_SECONDS));
}
