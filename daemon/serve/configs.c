#include "daemon/serve/configs.h"

#include <event2/event.h>
#include <inttypes.h>
#include <stdlib.h>

#include "daemon/serve/store.h"
#include "daemon/serve/watch/answers.h"
#include "daemon/system/log.h"
#include "daemon/system/timer.h"
#include "libcoll/core/clock.h"

/* How long a switch waits for a neighbour to take the record, and how often it looks. */
#define SWITCH_PATIENCE_NS (500 * MILLISECOND)
#define SWITCH_POLL_NS (5 * MILLISECOND)
#define STORE_RETRY_NS (10 * SECOND)

/* Reading or storing one record. The options are a copy, as the errand may outlive the server. */
struct chore {
    struct configs *configs;
    struct record *record;
    struct options options;
    struct edition *edition;
    struct error err;
};

static void release_chore(void *work)
{
    struct chore *chore = work;

    record_release(chore->record);
    edition_free(chore->edition);
    free(chore);
}

/* On failure, the next tick tries again. */
static struct errand *start_chore(struct configs *configs, const struct errand_ops *ops)
{
    struct chore *chore = malloc(sizeof(*chore));

    if (!chore)
        return nullptr;
    *chore = (struct chore){.configs = configs,
                            .record = record_hold(configs->newest),
                            .options = *configs->server->options};
    return errand_start(configs->server->base, ops, chore);
}

static struct error summarise(const struct configs *configs)
{
    const struct edition *edition = configs->running;
    const char *file = edition_file(configs->server->options);
    struct error sentence;

    if (edition->record->stamp.epoch && edition->alone)
        error_set(&sentence, "%s leaves this node out, so it stands alone",
                  record_describe(edition->record).text);
    else if (edition->record->stamp.epoch)
        error_set(&sentence, "the pushed config is in force, and %s is not: %s", file,
                  record_describe(edition->record).text);
    else if (edition->alone)
        error_set(&sentence, "there is no %s, so this node stands alone", file);
    else
        error_set(&sentence, "the file %s is in force, as it was when the daemon started", file);
    return sentence;
}

/* ---- Storing ---- */

static void store_newest(struct configs *configs);

static void save(void *work)
{
    struct chore *chore = work;

    store_save(chore->options.state_dir, chore->record, &chore->err);
}

static void on_saved(void *work)
{
    const struct chore *chore = work;
    struct configs *configs = chore->configs;

    configs->storing = nullptr;
    if (!*chore->err.text) {
        configs->stored_digest = chore->record->stamp.digest;
        configs->unstored = chore->err;
    } else if (chore->record == configs->newest) {
        if (!*configs->unstored.text)
            log_line("%s", chore->err.text);
        configs->unstored = chore->err;
        configs->store_at_ns = clock_ns() + STORE_RETRY_NS;
    }
    store_newest(configs);
}

/* Only what this daemon can read, so that it can always start again. */
static void store_newest(struct configs *configs)
{
    static const struct errand_ops ops = {save, on_saved, release_chore};
    const struct record *newest = configs->newest;

    if (newest->stamp.epoch && newest->stamp.digest != configs->stored_digest &&
        (configs->next || newest == configs->running->record) && !configs->storing &&
        clock_ns() >= configs->store_at_ns)
        configs->storing = start_chore(configs, &ops);
}

/* ---- Switching ---- */

static void try_switch(evutil_socket_t fd, short what, void *context)
{
    struct configs *configs = context;
    struct edition *next = configs->next;

    (void)fd, (void)what;
    if (!next)
        return;
    if ((!peers_have_news(configs->server->peers) && clock_ns() < configs->switch_by_ns) ||
        !server_switch(configs->server, next)) {
        timer_start(configs->switching, SWITCH_POLL_NS);
        return;
    }
    list_add(&configs->editions, &next->in_configs);
    configs->running = next;
    configs->next = nullptr;
    configs->claimed_until_ns = 0;
    log_line("%s", summarise(configs).text);
}

static void read_chore(void *work)
{
    struct chore *chore = work;

    edition_create(chore->record, &chore->options, &chore->edition, &chore->err);
}

static void on_read(void *work)
{
    struct chore *chore = work;
    struct configs *configs = chore->configs;

    configs->reading = nullptr;
    if (!chore->edition) {
        error_set(&configs->unreadable,
                  "colld " COLL_VERSION " cannot run the newest config; upgrade it, or roll the "
                  "config back: %s",
                  chore->err.text);
        log_line("%s", configs->unreadable.text);
        return;
    }
    configs->next = chore->edition;
    chore->edition = nullptr;
    store_newest(configs);
    event_active(configs->switching, EV_TIMEOUT, 0);
}

static void read_newest(struct configs *configs)
{
    static const struct errand_ops ops = {read_chore, on_read, release_chore};

    if (configs->newest != configs->running->record && !configs->next && !configs->reading &&
        !*configs->unreadable.text)
        configs->reading = start_chore(configs, &ops);
}

void configs_take(struct configs *configs, struct record *record)
{
    if (!stamp_beats(&record->stamp, &configs->newest->stamp))
        return;
    errand_cancel(configs->reading);
    edition_free(configs->next);
    record_release(configs->newest);
    configs->reading = nullptr;
    configs->next = nullptr;
    configs->newest = record_hold(record);
    configs->unreadable = configs->unstored = (struct error){""};
    configs->store_at_ns = 0;
    configs->switch_by_ns = clock_ns() + SWITCH_PATIENCE_NS;
    peers_announce(configs->server->peers, record);
    read_newest(configs);
}

void configs_tick(struct configs *configs)
{
    read_newest(configs);
    store_newest(configs);
    LIST_EACH (edition, &configs->editions, struct edition, in_configs)
        if (!cluster_uses(configs->server->cluster, edition->epoch.fabric))
            edition_free(edition);
}

/* ---- Life ---- */

static int find_first(struct configs *configs, struct error *err)
{
    const struct options *options = configs->server->options;
    int rc = store_load(options->state_dir, &configs->newest, err);

    if (rc == -EBADMSG)
        log_line("%s; this node learns the config anew from its neighbours", err->text);
    else if (rc < 0)
        return rc;
    if (!configs->newest)
        return edition_read_file(options, &configs->newest, err);
    configs->stored_digest = configs->newest->stamp.digest;
    return 0;
}

int configs_open(struct server *server, struct error *err)
{
    struct configs *configs = server->configs = calloc(1, sizeof(*configs));

    if (!configs)
        return fail(err, -ENOMEM, "out of memory");
    configs->server = server;
    list_init(&configs->editions);
    configs->switching = evtimer_new(server->base, try_switch, configs);

    int rc = configs->switching ? find_first(configs, err) : fail(err, -ENOMEM, "out of memory");

    if (rc < 0)
        return rc;
    rc = edition_create(configs->newest, server->options, &configs->running, err);
    if (rc < 0 && configs->newest->stamp.epoch)
        return fail(err, rc,
                    "cannot run %s/" STORE_FILE "; install the release that stored it, or remove "
                    "it: %s",
                    server->options->state_dir, err->text);
    if (rc < 0)
        return rc;
    list_add(&configs->editions, &configs->running->in_configs);
    server_enter(server, configs->running);
    log_line("%s", summarise(configs).text);
    return 0;
}

void configs_close(struct configs *configs)
{
    if (!configs)
        return;
    errand_cancel(configs->reading);
    errand_cancel(configs->storing);
    if (configs->switching)
        event_free(configs->switching);
    edition_free(configs->next);
    LIST_EACH (edition, &configs->editions, struct edition, in_configs)
        edition_free(edition);
    record_release(configs->newest);
    free(configs);
}

const char *configs_problem(const struct configs *configs)
{
    if (*configs->unreadable.text)
        return configs->unreadable.text;
    return *configs->unstored.text ? configs->unstored.text : peers_problem(configs->server->peers);
}

json_t *configs_describe(const struct configs *configs, bool with_drained)
{
    const struct edition *edition = configs->running;
    const struct record *record = edition->record;
    const char *source = record->stamp.epoch ? "pushed" : edition->alone ? "none" : "file";
    const char *problem = configs_problem(configs);
    json_t *drained = with_drained ? json_array() : nullptr;

    for (uint32_t i = 0; drained && i < record->drained.count; i++)
        json_array_append_new(drained, json_string(record->drained.items[i]));
    return json_pack("{s:I,s:s,s:o,s:b,s:o,s:b,s:o?,s:o*}", "epoch",
                     (json_int_t)record->stamp.epoch, "source", source, "digest",
                     json_sprintf("%016" PRIx64, edition->epoch.digest), "alone", edition->alone,
                     "summary", answer_text(summarise(configs).text), "stored",
                     !record->stamp.epoch || record->stamp.digest == configs->stored_digest,
                     "problem", problem ? answer_text(problem) : nullptr, "drained", drained);
}
