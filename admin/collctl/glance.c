#include "admin/collctl/glance.h"

#include <math.h>

#include "admin/collctl/load.h"
#include "admin/collctl/roster.h"

#define BUSIEST_KEPT 64
#define SAMPLES_MIN 16
#define GAP_MIN 0.15
/* Over the root of the samples, some 3.5 standard deviations of the gap between two equal ranks. */
#define GAP_BY_CHANCE 2.5

/* ---- Links and nodes ---- */

static json_t *busiest_links(const json_t *survey, const struct fabric *fabric)
{
    json_t *links = survey_links(survey), *busiest = json_array();

    EACH_ITEM (link, links) {
        const char *from = string_of(link, "from"), *to = string_of(link, "to");

        if (flag_of(link, "up") && json_array_size(busiest) < BUSIEST_KEPT)
            json_array_append_new(busiest, json_pack("{s:s,s:s,s:I,s:f}", "from", from, "to", to,
                                                     "sending", number_of(link, "sending"),
                                                     "capacity", link_capacity(fabric, from, to)));
    }
    json_decref(links);
    return busiest;
}

static double node_capacity(const struct fabric *fabric, const char *name)
{
    uint32_t daemon = fabric_find(fabric, name);
    double rate = 0;

    if (!fabric->rate_known || daemon == NO_VERTEX)
        return 0;
    for (uint32_t i = 0; i < fabric->vertices[daemon].n_arcs; i++)
        rate += fabric->arcs[fabric->vertices[daemon].first_arc + i].rate;
    return fabric->overlay ? fabric->link_rate : rate;
}

static int by_sending(const json_t *a, const json_t *b)
{
    return ascending(real_of(b, "sending"), real_of(a, "sending"));
}

static int by_node_load(const json_t *a, const json_t *b)
{
    return ascending(fmax(real_of(b, "sending"), real_of(b, "receiving")),
                     fmax(real_of(a, "sending"), real_of(a, "receiving")));
}

/* Only a node with a busy link tells of one that is well. */
static bool is_busy(const json_t *answer)
{
    EACH_OF (link, answer, "links")
        if (flag_of(link, "up"))
            return true;
    return false;
}

static json_t *busiest_nodes(const json_t *survey, const struct fabric *fabric)
{
    json_t *answers = sorted_values(json_object_get(survey, "answers"), by_node_load);
    json_t *busiest = json_array();

    EACH_ITEM (answer, answers)
        if (json_array_size(busiest) < BUSIEST_KEPT && is_busy(answer))
            json_array_append_new(busiest,
                                  json_pack("{s:s,s:I,s:I,s:f}", "node", string_of(answer, "node"),
                                            "sending", number_of(answer, "sending"), "receiving",
                                            number_of(answer, "receiving"), "capacity",
                                            node_capacity(fabric, string_of(answer, "node"))));
    json_decref(answers);
    return busiest;
}

/* ---- Jobs ---- */

static void add_real(json_t *job, const json_t *share, const char *key)
{
    json_object_set_new(job, key, json_real(real_of(job, key) + real_of(share, key)));
}

static void add_share(json_t *jobs, const json_t *share, const json_t *answer)
{
    json_t *job = entry_of(jobs, string_of(share, "id"));

    if (!json_object_size(job))
        json_object_update_new(
            job, json_pack("{s:s,s:s,s:I,s:o,s:[],s:[],s:f}", "id", string_of(share, "id"), "label",
                           string_of(share, "label"), "uid", number_of(share, "uid"), "user",
                           user_name(number_of(share, "uid")), "nodes", "least", "seconds", 0.0));
    add_number(job, "ranks", (long long)real_of(share, "ranks"));
    add_real(job, share, "inside");
    add_real(job, share, "calls");
    if (real_of(share, "seconds") > real_of(job, "seconds"))
        copy_member(job, share, "seconds");
    json_array_append(json_object_get(job, "nodes"), json_object_get(answer, "node"));
    EACH_OF (rank, share, "least") {
        copy_member(rank, answer, "node");
        json_array_append(json_object_get(job, "least"), rank);
    }
}

static void find_stragglers(const json_t *job, json_t *stragglers)
{
    double others = real_of(job, "ranks") - 1;

    EACH_OF (rank, job, "least") {
        double own = real_of(rank, "inside"), samples = real_of(rank, "samples");

        if (others < 1 || samples < SAMPLES_MIN)
            continue;

        double theirs = (real_of(job, "inside") - own) / others;

        if (theirs - own < fmax(GAP_MIN, GAP_BY_CHANCE / sqrt(samples)))
            continue;
        json_object_update_new(rank, json_pack("{s:s,s:s,s:f}", "job", string_of(job, "id"),
                                               "label", string_of(job, "label"), "others", theirs));
        json_array_append(stragglers, rank);
    }
}

/* The count falls when a communicator is freed. */
static json_t *call_rate(const json_t *job, const json_t *before, double seconds)
{
    double calls = real_of(job, "calls") - real_of(before, "calls");

    return before && calls >= 0 ? json_real(calls / seconds) : json_null();
}

static int by_gap(const json_t *a, const json_t *b)
{
    return ascending(real_of(b, "others") - real_of(b, "inside"),
                     real_of(a, "others") - real_of(a, "inside"));
}

/* Jobs that wait come first, and then the large. */
static int by_interest(const json_t *a, const json_t *b)
{
    int order = ascending(floor(real_of(b, "seconds")), floor(real_of(a, "seconds")));

    if (!order)
        order = ascending(real_of(b, "ranks"), real_of(a, "ranks"));
    return order ? order : strverscmp(string_of(a, "label"), string_of(b, "label"));
}

static void add_jobs(json_t *frame, const json_t *survey, const json_t *last, double seconds)
{
    json_t *jobs = json_object(), *before = json_object(), *stragglers = json_array(), *job;
    const char *id;

    EACH_OF (earlier, last, "jobs")
        json_object_set(before, string_of(earlier, "id"), earlier);
    EACH_OF (answer, survey, "answers")
        json_object_foreach(json_object_get(answer, "jobs"), id, job) add_share(jobs, job, answer);
    json_object_foreach(jobs, id, job)
    {
        find_stragglers(job, stragglers);
        json_object_del(job, "least");
        json_object_set_new(job, "inside",
                            json_real(real_of(job, "inside") / fmax(real_of(job, "ranks"), 1)));
        json_object_set_new(job, "calls_per_second",
                            call_rate(job, json_object_get(before, id), seconds));
    }
    json_object_set_new(frame, "jobs", sorted_values(jobs, by_interest));
    json_object_set_new(frame, "stragglers", sorted_values(stragglers, by_gap));
    json_decref(stragglers);
    json_decref(before);
    json_decref(jobs);
}

json_t *glance_take(const struct command *command, const json_t *last, double seconds)
{
    json_t *survey = command_ask(command, "top");
    struct fabric *fabric;

    if (!survey || command_fabric(command, &fabric) != STATUS_OK) {
        json_decref(survey);
        return nullptr;
    }

    json_t *links = busiest_links(survey, fabric);
    json_t *frame =
        json_pack("{s:s,s:I,s:o,s:o,s:o}", "node", string_of(survey, "node"), "answered",
                  (json_int_t)count_of(survey, "answers"), "totals", survey_totals(survey), "links",
                  sorted_values(links, by_sending), "nodes", busiest_nodes(survey, fabric));

    copy_member(frame, survey, "silent");
    add_jobs(frame, survey, last, seconds);
    fabric_free(fabric);
    json_decref(links);
    json_decref(survey);
    return frame;
}
