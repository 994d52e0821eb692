#include <signal.h>
#include <sys/resource.h>

#include "daemon/serve/server.h"
#include "daemon/system/log.h"

static void raise_limit(int resource)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(resource, &limit);
    }
}

int main(int argc, char **argv)
{
    static struct options options;
    struct error err;
    enum options_outcome outcome = options_read(argc, argv, &options, &err);

    if (outcome == OPTIONS_DONE)
        return 0;
    /* Both would end the daemon for what is one client's failure. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    raise_limit(RLIMIT_NOFILE);
    raise_limit(RLIMIT_MEMLOCK);
    if (outcome == OPTIONS_RUN && server_run(&options, &err) == 0)
        return 0;
    log_line("%s", err.text);
    return outcome == OPTIONS_USAGE ? 2 : 1;
}
