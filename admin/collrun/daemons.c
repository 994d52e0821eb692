#include "admin/collrun/daemons.h"

#include <errno.h>
#include <jansson.h>
#include <stdio.h>

#include "admin/collrun/process.h"
#include "daemon/serve/ask.h"

#define LOG_TAIL_BYTES 4096

static pid_t start_daemon(const struct site *site, const char *colld, uint32_t daemon)
{
    struct path config = site_file(site, "colld.conf"), fabric = site_file(site, "fabric.conf");
    struct path key = site_file(site, "key"), socket = site_daemon_file(site, daemon, "sock");
    struct path state = site_daemon_file(site, daemon, "state");
    struct path log = site_daemon_file(site, daemon, "log");
    char *name = site->fabric->vertices[daemon].name;
    char *command[] = {(char *)colld, "--config",    config.text, "--fabric", fabric.text,
                       "--node",      name,          "--key",     key.text,   "--socket",
                       socket.text,   "--state-dir", state.text,  nullptr};

    return process_start(&(struct spawn){.command = command, .log = log.text});
}

int daemons_start(struct daemons *daemons, const char *colld, struct error *err)
{
    for (uint32_t i = 0; i < daemons->site->fabric->n_daemons; i++) {
        daemons->pids[i] = start_daemon(daemons->site, colld, i);
        if (daemons->pids[i] < 0)
            return fail(err, -EAGAIN, "cannot start a daemon: %m; check ulimit -u");
    }
    return 0;
}

static bool reports_healthy(const struct site *site, uint32_t daemon, struct error *why)
{
    json_t *status;

    if (ask_daemon(site_daemon_file(site, daemon, "sock").text, "status", &status, why) < 0)
        return false;

    bool healthy = json_is_true(json_object_get(status, "healthy"));
    const char *problem = json_string_value(json_array_get(json_object_get(status, "problems"), 0));

    error_set(why, "%s", problem ? problem : "its status names no problem");
    json_decref(status);
    return healthy;
}

bool daemons_healthy(struct daemons *daemons, struct error *why)
{
    for (; daemons->n_healthy < daemons->site->fabric->n_daemons; daemons->n_healthy++)
        if (!reports_healthy(daemons->site, daemons->n_healthy, why))
            return false;
    return true;
}

uint32_t daemons_forget(struct daemons *daemons, pid_t pid)
{
    for (uint32_t i = 0; i < daemons->site->fabric->n_daemons; i++) {
        if (daemons->pids[i] == pid) {
            daemons->pids[i] = 0;
            return i;
        }
    }
    return NO_VERTEX;
}

void daemons_show_log(const struct daemons *daemons, uint32_t daemon)
{
    FILE *log = fopen(site_daemon_file(daemons->site, daemon, "log").text, "re");
    char line[LOG_TAIL_BYTES];

    if (!log)
        return;
    /* A seek lands inside a line, which is dropped. */
    for (bool whole = fseek(log, -LOG_TAIL_BYTES, SEEK_END) != 0; fgets(line, sizeof(line), log);
         whole = true)
        if (whole)
            fputs(line, stderr);
    fclose(log);
}
