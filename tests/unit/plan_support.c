#include "tests/unit/plan_support.h"

#include <stdlib.h>
#include <string.h>

#include "tests/unit/fabric_text.h"

struct fabric *plan_test_fabric(const char *text)
{
    return strchr(text, '=') ? must_fabric("%s", text) : must_shape(text);
}

uint32_t plan_test_random(uint64_t *seed, uint32_t limit)
{
    *seed = hash_mix(*seed, 1);
    return (uint32_t)((*seed >> 32) * limit >> 32);
}

static struct view *view_of(const struct fabric *fabric, uint32_t *host_of, uint32_t n_ranks)
{
    struct view *view = view_create(fabric, host_of, n_ranks, true);

    assert_non_null(view);
    test_free(host_of);
    return view;
}

struct view *plan_test_full_view(const struct fabric *fabric, uint32_t ranks)
{
    uint32_t n = fabric->n_hosts * ranks, *host_of = test_calloc(n, sizeof(*host_of));

    for (uint32_t rank = 0; rank < n; rank++)
        host_of[rank] = rank / ranks;
    return view_of(fabric, host_of, n);
}

struct view *plan_test_random_view(const struct fabric *fabric, uint64_t *seed, unsigned percent,
                                   uint32_t most_ranks)
{
    uint32_t *host_of = test_calloc((size_t)fabric->n_hosts * most_ranks, sizeof(*host_of));
    uint32_t n = 0;

    while (!n || host_of[0] == host_of[n - 1]) {
        n = 0;
        for (uint32_t host = 0; host < fabric->n_hosts; host++)
            if (plan_test_random(seed, 100) < percent)
                for (uint32_t i = 1 + plan_test_random(seed, most_ranks); i > 0; i--)
                    host_of[n++] = host;
    }
    for (uint32_t i = n; i > 1; i--) {
        uint32_t j = plan_test_random(seed, i), host = host_of[j];

        host_of[j] = host_of[i - 1];
        host_of[i - 1] = host;
    }
    return view_of(fabric, host_of, n);
}

void plan_test_cut(struct view *view, uint32_t from, uint32_t to)
{
    const struct fabric *fabric = view->fabric;
    const struct vertex *vertex = &fabric->vertices[from];

    if (!view->avoided)
        view->avoided = calloc(fabric->n_arcs, sizeof(*view->avoided));
    assert_non_null(view->avoided);
    for (uint32_t a = vertex->first_arc; a < vertex->first_arc + vertex->n_arcs; a++)
        if (fabric->arcs[a].to < fabric->n_daemons && (to == NO_VERTEX || fabric->arcs[a].to == to))
            view->avoided[a] = view->avoided[fabric->arcs[a].reverse] = true;
}

void plan_test_random_cuts(struct view *view, uint64_t *seed, unsigned count)
{
    while (count--) {
        const struct arc *arc = &view->fabric->arcs[plan_test_random(seed, view->fabric->n_arcs)];
        bool whole = arc->from < view->fabric->n_hosts && !plan_test_random(seed, 4);

        if (arc->from < view->fabric->n_daemons)
            plan_test_cut(view, arc->from, whole ? NO_VERTEX : arc->to);
    }
}

struct call plan_test_call(enum call_kind kind, uint64_t bytes, uint32_t root)
{
    const struct call_traits *traits = &call_traits[kind];
    bool has_count = traits->base != CALL_BARRIER && traits->counts != COUNTS_PAIRED;

    return (struct call){.count = has_count ? bytes / sizeof(float) : 0,
                         .root = traits->rooted ? root : 0,
                         .kind = kind,
                         .type = COLL_F32};
}

struct choice plan_test_choice(const struct view *view, const struct call *call, const char *name)
{
    struct choice choice;

    assert_int_equal(
        choice_make(view, call, name ? &(struct wish){.algorithm = name} : nullptr, &choice), 0);
    return choice;
}

struct plan **plan_test_plans(const struct view *view, const struct call *call,
                              const struct choice *choice)
{
    struct plan **plans = test_calloc(view->fabric->n_daemons, sizeof(*plans));

    for (uint32_t d = 0; d < view->fabric->n_daemons; d++)
        assert_int_equal(choice_plan(view, call, choice, d, &plans[d]), 0);
    return plans;
}

void plan_test_free(const struct view *view, struct plan **plans)
{
    for (uint32_t d = 0; d < view->fabric->n_daemons; d++)
        plan_free(plans[d]);
    test_free(plans);
}

void plan_test_check(const char *label, const struct view *view, const struct call *call,
                     const struct choice *choice)
{
    struct plan **plans = plan_test_plans(view, call, choice);
    struct error err;
    char text[128];

    call_describe(call, text, sizeof(text));
    if (plan_check(view, call, plans, &err))
        fail_msg("%s, %u ranks on %u hosts, %s by %s: %s", label, view->n_ranks, view->n_members,
                 text, choice->algorithm, err.text);
    plan_test_free(view, plans);
}
