#include "daemon/serve/watch/survey.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/cluster/query.h"
#include "daemon/serve/changes.h"
#include "daemon/serve/watch/examination.h"
#include "daemon/serve/watch/habits.h"
#include "daemon/serve/watch/health.h"
#include "daemon/serve/watch/jobs.h"

#define SURVEYS_PER_USER 8

struct survey {
    struct query *query;
    FILE *file; /* the answer so far */
    size_t n_answers;
    json_t *silent;
};

static const struct topic {
    const char *name;
    json_t *(*answer)(struct server *server, const struct inquiry *inquiry);
    bool for_admins;
} topics[] = {
    {"health", health_describe, false},
    {"links", health_links, false},
    {"top", habits_top, false},
    {"jobs", jobs_describe, false},
    {"view", jobs_view, false},
    {"abort", jobs_abort, false},
    {"examine", examination_start, true},
    {"examining", examination_progress, true},
    {"examined", examination_results, true},
    {"standing", changes_standing, false},
    {"claim", changes_claim, false},
    {"unclaim", changes_unclaim, true},
    {"keys", changes_keys, true},
};

static const struct topic *find_topic(const char *verb)
{
    size_t length = strcspn(verb, " ");

    for (const struct topic *topic = topics; topic < topics + ARRAY_LEN(topics); topic++)
        if (strlen(topic->name) == length && memcmp(topic->name, verb, length) == 0)
            return topic;
    return nullptr;
}

bool survey_knows(const char *verb)
{
    return find_topic(verb) != nullptr;
}

const char *inquiry_operand(const struct inquiry *inquiry)
{
    const char *space = strchr(inquiry->verb, ' ');

    return space ? space + 1 : "";
}

void *survey_answer(void *server, const void *question, size_t *bytes)
{
    struct inquiry inquiry = {};

    if (*bytes != sizeof(inquiry))
        return nullptr;
    memcpy(&inquiry, question, sizeof(inquiry) - 1);

    const struct topic *topic = find_topic(inquiry.verb);
    json_t *answer = topic ? topic->answer(server, &inquiry) : nullptr;
    char *text = json_object_set_new(answer, "node", json_string(server_name(server))) == 0
                     ? json_dumps(answer, JSON_COMPACT | JSON_REAL_PRECISION(9))
                     : nullptr;

    json_decref(answer);
    *bytes = text ? strlen(text) : 0;
    return text;
}

/* ---- The asked daemon ---- */

static void on_answered(void *context, const void *answer, size_t bytes)
{
    struct survey *survey = ((struct client *)context)->survey;

    if (survey->n_answers++)
        fputc(',', survey->file);
    fwrite(answer, 1, bytes, survey->file);
}

static void on_silent(void *context, const char *name)
{
    json_array_append_new(((struct client *)context)->survey->silent, json_string(name));
}

static void on_ended(void *context)
{
    struct client *client = context;
    struct survey *survey = client->survey;
    json_t *node = json_string(server_name(client->server));

    survey->query = nullptr;
    fputs("],\"silent\":", survey->file);
    json_dumpf(survey->silent, survey->file, JSON_COMPACT);
    fputs(",\"node\":", survey->file);
    json_dumpf(node, survey->file, JSON_ENCODE_ANY);
    fputc('}', survey->file);
    json_decref(node);
    if (fflush(survey->file) == 0 && !ferror(survey->file))
        client_reply(client, &(struct reply){}, fileno(survey->file));
    else
        client_refuse(client, COLL_ENOMEM,
                      &(struct error){"the daemon has no memory for the answer"});
}

void survey_free(struct survey *survey)
{
    if (!survey)
        return;
    if (survey->query)
        query_cancel(survey->query);
    if (survey->file)
        fclose(survey->file);
    json_decref(survey->silent);
    free(survey);
}

static FILE *open_answer(void)
{
    int fd = memfd_create("coll-answer", MFD_CLOEXEC);
    FILE *file = fd < 0 ? nullptr : fdopen(fd, "w");

    if (file)
        fputs("{\"answers\":[", file);
    else if (fd >= 0)
        close(fd);
    return file;
}

static unsigned count_surveys(const struct server *server, uint32_t uid)
{
    unsigned n = 0;

    LIST_EACH (client, &server->clients, struct client, in_server)
        n += client->survey && client->uid == uid;
    return n;
}

int survey_start(struct client *client, const char *verb, struct error *err)
{
    static const struct query_ops ops = {on_answered, on_silent, on_ended};
    struct inquiry inquiry = {client->uid, client_is_admin(client), ""};

    if (find_topic(verb)->for_admins && !inquiry.is_admin)
        return fail(err, COLL_EINVAL, ADMIN_ONLY);
    if (count_surveys(client->server, client->uid) >= SURVEYS_PER_USER)
        return fail(err, COLL_ENOMEM,
                    "one user may put %d questions to the cluster at once; try again in a moment",
                    SURVEYS_PER_USER);
    snprintf(inquiry.verb, sizeof(inquiry.verb), "%s", verb);

    struct survey *survey = client->survey = calloc(1, sizeof(*survey));

    if (!survey || !(survey->file = open_answer()) || !(survey->silent = json_array()) ||
        !(survey->query =
              query_start(client->server->cluster, &inquiry, sizeof(inquiry), &ops, client)))
        return fail(err, COLL_ENOMEM, "the daemon has no memory or descriptor for the answer");
    client->state = CLIENT_ASKING;
    return COLL_OK;
}
