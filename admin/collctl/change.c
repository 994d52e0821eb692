#include "admin/collctl/change.h"

#include <inttypes.h>
#include <pwd.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "admin/collctl/answer.h"
#include "daemon/fabric/hostlist.h"
#include "daemon/serve/ask.h"
#include "daemon/serve/changes.h"
#include "libcoll/core/clock.h"

/* Links that have just changed epoch are back after this. */
#define SETTLE_NS SECOND
/* How long an epoch may take to reach the nodes that were up, and those that are new. */
#define SPREAD_NS (15 * SECOND)
#define JOIN_NS (3 * SECOND)
#define POLL_US 30000
#define BACK_OFF_MAX_US 200000
#define IDLE_POLL_US 250000

static int compare_names(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

char *hostlist_of(const json_t *names)
{
    size_t count = json_array_size(names), length;
    const char **items = allocate(count, sizeof(*items));
    char *text = NULL;
    FILE *out = open_memstream(&text, &length);

    for (size_t i = 0; i < count; i++)
        items[i] = json_string_value(json_array_get(names, i));
    qsort(items, count, sizeof(*items), compare_names);
    if (out)
        hostlist_write(out, items, count);
    free(items);
    if (!out || fclose(out) != 0)
        exit(complain(STATUS_PROBLEM, "out of memory"));
    return text;
}

static enum status survey(struct change *change, const char *topic)
{
    char request[64];

    snprintf(request, sizeof(request), "%s %" PRIx64, topic, change->token);
    json_decref(change->survey);
    change->survey = command_ask(change->command, request);
    return change->survey ? STATUS_OK : STATUS_PROBLEM;
}

/* ---- What is in force ---- */

static enum status fetch_record(const struct command *command, struct record **record)
{
    struct error err;
    int file = ask_for_file(command->socket, "record", &err);

    if (file < 0)
        return complain(STATUS_PROBLEM, "%s", err.text);

    int rc = record_read(file, record, &err);

    close(file);
    return rc < 0 ? complain(STATUS_PROBLEM, "the daemon's config %s", err.text) : STATUS_OK;
}

static void forget(struct change *change)
{
    record_release(change->record);
    fabric_free(change->fabric);
    json_decref(change->config);
    change->record = NULL;
    change->fabric = NULL;
    change->config = NULL;
}

/* The record goes first. If the rest is of a later epoch, the claim will show that. */
static enum status learn(struct change *change)
{
    forget(change);
    if (fetch_record(change->command, &change->record) != STATUS_OK ||
        !(change->config = command_ask(change->command, "config")))
        return STATUS_PROBLEM;
    return command_fabric(change->command, &change->fabric);
}

enum status change_open(const struct command *command, struct change *change)
{
    *change = (struct change){.command = command, .missed = json_array()};
    randombytes_buf(&change->token, sizeof(change->token));
    return learn(change);
}

static void unclaim(struct change *change)
{
    if (change->claimed)
        survey(change, "unclaim");
    change->claimed = false;
}

void change_close(struct change *change)
{
    unclaim(change);
    forget(change);
    json_decref(change->survey);
    json_decref(change->missed);
}

static bool runs(const json_t *answer, const struct record *record)
{
    return strtoull(text_of(answer, "record").text, NULL, 16) == record->stamp.digest;
}

static enum status lose(const struct command *command)
{
    struct record *winner;

    if (fetch_record(command, &winner) != STATUS_OK)
        return STATUS_PROBLEM;
    print_complaint("another change came at the same time and won: %s; see collctl config, and "
                    "repeat yours if it still applies",
                    record_describe(winner).text);
    record_release(winner);
    return STATUS_PROBLEM;
}

/* ---- The claim ---- */

/* Drained nodes may be switched off, so they have no say, unless no others are left. */
static bool has_vote(const struct change *change, uint32_t daemon)
{
    const struct names *drained = &change->record->drained;

    return daemon < change->fabric->n_daemons &&
           (drained->count >= change->fabric->n_daemons ||
            names_find(drained, change->fabric->vertices[daemon].name) == NO_NAME);
}

/* The first voter counts a little more, so that of two halves exactly one is the larger. */
struct votes {
    uint32_t voters;
    uint64_t all, reached, granted;
    bool overtaken, refused;
};

static struct votes count_votes(const struct change *change)
{
    struct votes votes = {0};
    uint32_t first = NO_VERTEX;

    for (uint32_t daemon = change->fabric->n_daemons; daemon--;)
        if (has_vote(change, daemon)) {
            first = daemon;
            votes.voters++;
        }
    votes.all = 2 * (uint64_t)votes.voters + 1;
    EACH_OF (answer, change->survey, "answers") {
        uint32_t daemon = fabric_find(change->fabric, string_of(answer, "node"));
        uint64_t weight = has_vote(change, daemon) ? 2 + (daemon == first) : 0;

        votes.reached += weight;
        votes.granted += flag_of(answer, "granted") ? weight : 0;
        votes.overtaken |= (uint64_t)number_of(answer, "epoch") != change->record->stamp.epoch;
        votes.refused |= !json_object_get(answer, "granted");
    }
    return votes;
}

/* Before the first push, daemons with other files or none are not linked, but can take it. */
static bool may_go_ahead(const struct change *change, struct votes votes)
{
    const json_t *config = change->config;

    return 2 * votes.reached > votes.all || command_option(change->command, "force") ||
           (!change->record->stamp.epoch && number_of(config, "unlike") > 0 &&
            2 * number_of(config, "answered") > number_of(config, "neighbours"));
}

static enum status refuse_minority(const struct change *change)
{
    const json_t *silent = json_object_get(change->survey, "silent");
    char *names = hostlist_of(silent);

    print_complaint("%zu of %u nodes are out of reach (%.200s), so the rest might make a different "
                    "change; bring them back, run this on their side, or use --force if they are "
                    "gone for good",
                    json_array_size(silent), change->fabric->n_daemons, names);
    free(names);
    return STATUS_PROBLEM;
}

static enum status check_obstacles(const struct change *change)
{
    EACH_OF (answer, change->survey, "answers")
        if (json_object_get(answer, "in_the_way") &&
            strcasecmp(string_of(answer, "node"), string_of(change->config, "node")) == 0)
            return complain(STATUS_PROBLEM, "%s cannot take a new config: %s",
                            text_of(answer, "node").text, text_of(answer, "in_the_way").text);
    return STATUS_OK;
}

enum status change_claim(struct change *change, bool look_only)
{
    for (uint64_t start = clock_ns();; usleep(randombytes_uniform(BACK_OFF_MAX_US))) {
        if (survey(change, look_only ? "claim 0" : "claim") != STATUS_OK)
            return STATUS_PROBLEM;

        struct votes votes = count_votes(change);
        uint64_t waited = clock_ns() - start;
        bool enough = may_go_ahead(change, votes);

        change->claimed = !look_only && !votes.refused;
        if (!look_only && votes.refused)
            return complain(STATUS_PROBLEM, ADMIN_ONLY);
        if (votes.overtaken)
            return lose(change->command);
        if (enough && (look_only || !votes.reached || 2 * votes.granted > votes.reached))
            return check_obstacles(change);
        if (!enough && waited > SETTLE_NS)
            return refuse_minority(change);
        if (waited > CLAIM_NS + SETTLE_NS)
            return complain(STATUS_PROBLEM, "another change is under way; try again after it");
        unclaim(change);
    }
}

/* ---- The commit ---- */

static enum status install(const struct change *change, const char *verb,
                           const struct record *given, struct record **record)
{
    const struct passwd *user = getpwuid(getuid());
    struct record fields = {.stamp = {change->record->stamp.epoch + 1, (uint64_t)time(NULL)},
                            .config = given->config,
                            .previous = given->previous,
                            .drained = given->drained};
    json_t *name = user ? json_string(user->pw_name) : NULL;
    struct error err;

    snprintf(fields.change, sizeof(fields.change), "%s", verb);
    if (name)
        snprintf(fields.by, sizeof(fields.by), "%s on %s", user->pw_name,
                 string_of(change->config, "node"));
    else
        snprintf(fields.by, sizeof(fields.by), "uid %u on %s", getuid(),
                 string_of(change->config, "node"));
    json_decref(name);
    if (record_create(&fields, record, &err) < 0)
        return complain(STATUS_PROBLEM, "%s", err.text);

    int file = record_as_file(*record);
    int rc = file < 0 ? fail(&err, -1, "out of memory for the config")
                      : ask_to_install(change->command->socket, file, &err);

    if (file >= 0)
        close(file);
    return rc < 0 ? complain(STATUS_PROBLEM, "%s", err.text) : STATUS_OK;
}

/* Whether any node may yet take or store the epoch. Those in 'absent' were down before. */
static bool is_spreading(const struct change *change, const struct names *absent, uint64_t waited)
{
    const json_t *silent = json_object_get(change->survey, "silent");

    for (size_t i = 0; i < json_array_size(silent); i++) {
        const char *name = json_string_value(json_array_get(silent, i));
        bool is_new = fabric_find(change->fabric, name) >= change->fabric->n_daemons ||
                      change->record->stamp.epoch == 0;

        if (names_find(absent, name) == NO_NAME
                ? waited < (is_new ? JOIN_NS : SPREAD_NS)
                : number_of(change->config, "unlike") && waited < JOIN_NS)
            return true;
    }
    EACH_OF (answer, change->survey, "answers")
        if (!flag_of(answer, "stored") && !*text_of(answer, "problem").text)
            return waited < SPREAD_NS;
    return false;
}

static const json_t *own_answer(const struct change *change)
{
    EACH_OF (answer, change->survey, "answers")
        if (strcmp(string_of(answer, "node"), string_of(change->survey, "node")) == 0)
            return answer;
    return NULL;
}

static enum status await_spread(struct change *change, const struct record *record,
                                const struct names *absent)
{
    for (uint64_t start = clock_ns();; usleep(POLL_US)) {
        if (survey(change, "standing") != STATUS_OK)
            return STATUS_PROBLEM;

        const json_t *own = own_answer(change);
        uint64_t waited = clock_ns() - start, epoch = (uint64_t)number_of(own, "epoch");

        /* A later epoch builds on this one, unless this node has only now met its cluster. */
        if (epoch >= record->stamp.epoch && !runs(own, record) &&
            (epoch == record->stamp.epoch || flag_of(change->config, "alone")))
            return lose(change->command);
        if (epoch >= record->stamp.epoch && !is_spreading(change, absent, waited))
            return STATUS_OK;
        if (epoch < record->stamp.epoch &&
            waited > (*text_of(own, "problem").text ? JOIN_NS : SPREAD_NS))
            return complain(STATUS_PROBLEM, "this node's daemon has not taken the config; %s",
                            *text_of(own, "problem").text ? text_of(own, "problem").text
                                                          : "see its log");
    }
}

enum status change_commit(struct change *change, const char *verb, const struct record *fields)
{
    const json_t *silent = json_object_get(change->survey, "silent");
    struct record *record = NULL;
    struct names absent = {0};

    for (size_t i = 0; i < json_array_size(silent); i++)
        names_add(&absent, json_string_value(json_array_get(silent, i)));

    enum status status = install(change, verb, fields, &record);

    if (status == STATUS_OK) {
        change->claimed = false;
        status = await_spread(change, record, &absent);
    }
    names_clear(&absent);
    record_release(record);
    if (status != STATUS_OK)
        return status;
    json_array_clear(change->missed);
    json_array_extend(change->missed, json_object_get(change->survey, "silent"));
    return learn(change);
}

enum status change_report(const struct change *change, json_t *more)
{
    const struct fabric *fabric = change->fabric;
    size_t n_missed = json_array_size(change->missed);
    enum status status = STATUS_OK;

    EACH_OF (answer, change->survey, "answers")
        if (*text_of(answer, "problem").text)
            status = complain(STATUS_PROBLEM, "%s: %s", text_of(answer, "node").text,
                              text_of(answer, "problem").text);
    if (change->command->json) {
        json_t *result = json_pack("{s:I,s:O}", "epoch", (json_int_t)change->record->stamp.epoch,
                                   "missed", change->missed);

        json_object_update_new(result, more);
        return print_json(result) == STATUS_OK ? status : STATUS_PROBLEM;
    }
    json_decref(more);
    if (flag_of(change->config, "alone")) {
        printf("%s; run collctl status on another node\n", text_of(change->config, "summary").text);
        return status;
    }
    paint(n_missed ? YELLOW : GREEN, "epoch %" PRIu64 " is in force", change->record->stamp.epoch);
    printf(" on %zu of %u node%s\n", fabric->n_daemons - n_missed, fabric->n_daemons,
           plural(fabric->n_daemons));
    if (n_missed) {
        char *names = hostlist_of(change->missed);

        printf("missed %s, which will catch up once in reach\n", names);
        free(names);
    }
    return status;
}

/* ---- Draining ---- */

enum status change_drain(struct change *change, const struct names *nodes, bool drained)
{
    const struct record *now = change->record;
    struct record fields = {.config = now->config, .previous = now->previous};
    enum status status = STATUS_OK;

    for (uint32_t i = 0; i < now->drained.count; i++)
        if (drained || names_find(nodes, now->drained.items[i]) == NO_NAME)
            names_add(&fields.drained, now->drained.items[i]);
    for (uint32_t i = 0; drained && i < nodes->count; i++)
        names_add(&fields.drained, nodes->items[i]);
    if (fields.drained.count != now->drained.count &&
        (status = change_claim(change, false)) == STATUS_OK)
        status = change_commit(change, drained ? "drain" : "resume", &fields);
    names_clear(&fields.drained);
    return status;
}

/* Empty if nothing keeps the nodes busy. */
static struct error find_work(const struct change *change, const struct names *nodes)
{
    struct error work = {""};
    long long aggregating = 0;
    bool routers = false;

    for (uint32_t i = 0; i < nodes->count; i++)
        routers |= fabric_find(change->fabric, nodes->items[i]) >= change->fabric->n_hosts;
    EACH_OF (answer, change->survey, "answers") {
        long long ranks = number_of(answer, "ranks");

        aggregating += number_of(answer, "aggregating");
        if (names_find(nodes, string_of(answer, "node")) != NO_NAME &&
            (ranks || number_of(answer, "groups")))
            error_set(&work, "%s%s%s has %lld rank%s", work.text, *work.text ? ", " : "",
                      string_of(answer, "node"), ranks, plural(ranks));
    }
    if (routers && aggregating && !*work.text)
        error_set(&work, "calls are still using the routers");
    return work;
}

enum status change_await_idle(struct change *change, const struct names *nodes, double seconds)
{
    struct error shown = {""};

    for (uint64_t start = clock_ns();; usleep(IDLE_POLL_US)) {
        if (survey(change, "standing") != STATUS_OK)
            return STATUS_PROBLEM;

        struct error work = find_work(change, nodes);
        const json_t *silent = json_object_get(change->survey, "silent");
        uint64_t waited = clock_ns() - start;

        /* While another change renews the links, a busy node may only seem to be away. */
        if (!*work.text && (json_array_size(silent) <= json_array_size(change->missed) ||
                            (!*shown.text && waited > SETTLE_NS)))
            return STATUS_OK;
        if ((double)waited > seconds * SECOND)
            return complain(STATUS_PROBLEM, "gave up after %g s: %s; see collctl jobs", seconds,
                            work.text);
        if (*work.text && waited > SETTLE_NS && strcmp(work.text, shown.text) != 0)
            print_complaint("waiting: %s; see collctl jobs", work.text);
        if (waited > SETTLE_NS)
            shown = work;
    }
}
