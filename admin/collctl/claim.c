/* Keeping other changes out: a change goes ahead once most daemons have granted it their claim. */
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "admin/collctl/answer.h"
#include "admin/collctl/change.h"
#include "daemon/serve/changes.h"
#include "libcoll/core/clock.h"

#define BACK_OFF_MAX_US 200000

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

/* At epoch 0, linked daemons may have files that only mean the same. */
static bool runs(const json_t *answer, const struct record *record)
{
    if (!record->stamp.epoch)
        return number_of(answer, "epoch") == 0;
    return strtoull(string_of(answer, "record"), nullptr, 16) == record->stamp.digest;
}

static struct votes count_votes(const struct change *change)
{
    struct votes votes = {};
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
        votes.overtaken |= !runs(answer, change->record);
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

/* Most of all voters, since two changes may each reach a different majority. */
static bool has_won(struct votes votes)
{
    uint64_t among = 2 * votes.reached > votes.all ? votes.all : votes.reached;

    return !among || 2 * votes.granted > among;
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
    const json_t *own = change_answer(change, string_of(change->config, "node"));

    if (json_object_get(own, "in_the_way"))
        return complain(STATUS_PROBLEM, "%s cannot take a new config: %s",
                        text_of(own, "node").text, text_of(own, "in_the_way").text);
    return STATUS_OK;
}

enum status change_claim(struct change *change, bool look_only)
{
    for (uint64_t start = clock_ns();; usleep(randombytes_uniform(BACK_OFF_MAX_US))) {
        if (change_survey(change, look_only ? "claim 0" : "claim") != STATUS_OK)
            return STATUS_PROBLEM;

        struct votes votes = count_votes(change);
        uint64_t waited = clock_ns() - start;
        bool enough = may_go_ahead(change, votes);

        change->claimed = !look_only && !votes.refused;
        if (!look_only && votes.refused)
            return complain(STATUS_PROBLEM, ADMIN_ONLY);
        if (votes.overtaken)
            return change_lose(change);
        if (enough && (look_only || has_won(votes)))
            return check_obstacles(change);
        if (!enough && waited > SETTLE_NS)
            return refuse_minority(change);
        if (waited > CLAIM_NS + SETTLE_NS)
            return complain(STATUS_PROBLEM, "another change is under way; try again after it");
        change_unclaim(change);
    }
}
