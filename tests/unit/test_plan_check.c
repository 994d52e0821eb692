/* The checker rejects broken plans. Each case spoils good plans in one way. */
#include <errno.h>
#include <string.h>

#include "tests/unit/plan_support.h"

static struct stage *nth(struct plan *plan, enum stage_kind kind, bool token, unsigned n)
{
    for (uint32_t s = 0; s < plan->n_stages; s++)
        if (plan->stages[s].kind == kind && !plan->stages[s].n_spans == token && !n--)
            return &plan->stages[s];
    fail_msg("the plan lacks the stage to spoil");
    return plan->stages;
}

static struct stage *first(struct plan *plan, enum stage_kind kind)
{
    return nth(plan, kind, false, 0);
}

static uint32_t *inputs(struct plan *plan, const struct stage *stage)
{
    return plan->inputs + stage->first_input;
}

static void change_tag(struct plan **plans)
{
    first(plans[1], STAGE_SEND)->tag += 7;
}

static void repeat_tag(struct plan **plans)
{
    nth(plans[1], STAGE_SEND, false, 1)->tag = first(plans[1], STAGE_SEND)->tag;
}

static void send_to_self(struct plan **plans)
{
    first(plans[1], STAGE_SEND)->peer = 1;
}

static void swap_streams(struct plan **plans)
{
    struct stage *a = first(plans[1], STAGE_SEND), *b = nth(plans[1], STAGE_SEND, false, 1);
    uint32_t tag = a->tag;

    a->tag = b->tag;
    b->tag = tag;
}

static void swap_operands(struct plan **plans)
{
    uint32_t *in = inputs(plans[1], first(plans[1], STAGE_REDUCE)), left = in[0];

    in[0] = in[1];
    in[1] = left;
}

static void send_the_sum_early(struct plan **plans)
{
    struct stage *send = nth(plans[0], STAGE_SEND, false, 1);

    inputs(plans[0], send)[0] = inputs(plans[0], first(plans[0], STAGE_SEND))[0];
}

static void add_twice(struct plan **plans)
{
    struct stage *send = first(plans[1], STAGE_SEND), *reduce = first(plans[1], STAGE_REDUCE);

    /* The SEND's input directly precedes the REDUCE's inputs, and is the host's own value. */
    assert_int_equal(send->first_input + 1, reduce->first_input);
    reduce->first_input--;
    reduce->n_inputs++;
}

static void pick_for_reduce(struct plan **plans)
{
    first(plans[1], STAGE_REDUCE)->kind = STAGE_PICK;
}

static void never_finish(struct plan **plans)
{
    first(plans[0], STAGE_REDUCE)->partial = true;
}

static void drop_result(struct plan **plans)
{
    struct stage *result = first(plans[1], STAGE_RESULT);

    result->kind = STAGE_PICK;
    result->n_spans = 0;
    plans[1]->gate = (uint32_t)(result - plans[1]->stages);
}

static void use_later_stage(struct plan **plans)
{
    inputs(plans[1], first(plans[1], STAGE_SEND))[0] = plans[1]->n_stages - 1;
}

static void leave_unused(struct plan **plans)
{
    first(plans[0], STAGE_REDUCE)->n_inputs--;
}

/* A leaf sends its token up only once the sum has come down. */
static void close_cycle(struct plan **plans)
{
    struct stage *up = nth(plans[3], STAGE_SEND, true, 0),
                 *down = nth(plans[3], STAGE_RECV, true, 0);
    struct stage send = *up;

    *up = *down;
    *down = send;
    inputs(plans[3], down)[0] = (uint32_t)(up - plans[3]->stages);
    plans[3]->gate = 0;
}

static void order_relayed_sends(struct plan **plans)
{
    plans[1]->sends_at_once = 1;
}

static void gate_on_part(struct plan **plans)
{
    plans[0]->gate = (uint32_t)(nth(plans[0], STAGE_OWN, true, 0) - plans[0]->stages);
}

static void release_early(struct plan **plans)
{
    first(plans[0], STAGE_SEND)->n_inputs = 1;
}

static void forget_gate(struct plan **plans)
{
    plans[0]->gate = NO_STAGE;
}

static void change_slice(struct plan **plans)
{
    plans[2]->slice /= 2;
}

static void grow_slice(struct plan **plans)
{
    for (int host = 0; host < 4; host++)
        plans[host]->slice = GIB;
}

static void shift_own_block(struct plan **plans)
{
    struct span *span = &plans[1]->spans[first(plans[1], STAGE_OWN)->first_span];

    *span = (struct span){0, 1};
    for (uint32_t s = 0; s < plans[0]->n_stages; s++)
        if (plans[0]->spans[plans[0]->stages[s].first_span].lo == 1)
            plans[0]->spans[plans[0]->stages[s].first_span] = *span;
    plans[1]->spans[first(plans[1], STAGE_SEND)->first_span] = *span;
}

static void name_other_run(struct plan **plans)
{
    first(plans[2], STAGE_RESULT)->tag = 3;
}

struct spoiler {
    void (*spoil)(struct plan **plans);
    enum call_kind kind;
    uint64_t bytes;
    const char *algorithm, *complaint;
};

static const struct spoiler spoilers[] = {
    {change_tag, CALL_ALLREDUCE, 64, "fitted", "lacks an end"},
    {repeat_tag, CALL_ALLREDUCE, 64, "blind-ring", "not unique"},
    {send_to_self, CALL_ALLREDUCE, 64, "fitted", "no other daemon"},
    {swap_streams, CALL_ALLREDUCE, 64, "blind-ring", "differ in extent"},
    {swap_operands, CALL_ALLREDUCE, 64, "recursive-doubling", "another order"},
    {swap_operands, CALL_SCAN, 64, "scan-chain", "out of order"},
    {send_the_sum_early, CALL_ALLREDUCE, 64, "recursive-doubling", "lacks a host's"},
    {add_twice, CALL_ALLREDUCE, 64, "recursive-doubling", "has one twice"},
    {pick_for_reduce, CALL_ALLREDUCE, 64, "recursive-doubling", "disagree"},
    {never_finish, CALL_REDUCE, 64, "fitted", "differs in form"},
    {drop_result, CALL_BCAST, 64, "fitted", "lack some units"},
    {use_later_stage, CALL_ALLREDUCE, 64, "fitted", "no earlier stage"},
    {leave_unused, CALL_REDUCE, 64, "fitted", "nothing uses it"},
    {close_cycle, CALL_BARRIER, 0, "fitted", "waits for itself"},
    {order_relayed_sends, CALL_BCAST, MIB, "chain", "may not wait"},
    {gate_on_part, CALL_BARRIER, 0, "fitted", "each host's proof"},
    {release_early, CALL_BCAST, 64, "fitted", "needs a gate"},
    {forget_gate, CALL_ALLGATHER, MIB, "direct", "needs a gate"},
    {forget_gate, CALL_ALLGATHERV, 64, "direct", "needs a gate"},
    {change_slice, CALL_BCAST, 64, "fitted", "differ from other"},
    {grow_slice, CALL_BCAST, 64, "fitted", "out of range"},
    {shift_own_block, CALL_GATHER, 64, "direct", "does not have"},
    {name_other_run, CALL_SCAN, 64, "scan-chain", "runs before"},
};

static void test_spoilt_plans_are_refused(void **)
{
    struct fabric *fabric = plan_test_fabric("switched:4");
    struct view *view = plan_test_full_view(fabric, 1);

    for (size_t i = 0; i < ARRAY_LEN(spoilers); i++) {
        struct call call = plan_test_call(spoilers[i].kind, spoilers[i].bytes, 0);
        struct choice choice = plan_test_choice(view, &call, spoilers[i].algorithm);
        struct plan **plans = plan_test_plans(view, &call, &choice);
        struct error err = {"accepted"};

        assert_int_equal(plan_check(view, &call, plans, &err), 0);
        spoilers[i].spoil(plans);
        if (plan_check(view, &call, plans, &err) != -EINVAL ||
            !strstr(err.text, spoilers[i].complaint))
            fail_msg("case %zu: wanted '%s', got '%s'", i, spoilers[i].complaint, err.text);
        plan_test_free(view, plans);
    }
    view_free(view);
    fabric_free(fabric);
}

/* Plans that are right for one view or call are wrong for another. */
static void test_plans_for_something_else_are_refused(void **)
{
    struct fabric *fabric = plan_test_fabric("fat-tree:4");
    struct view *view = plan_test_full_view(fabric, 1);
    struct call call = plan_test_call(CALL_ALLGATHER, 64, 0), other = call;
    struct choice choice = plan_test_choice(view, &call, "fitted");
    struct plan **plans = plan_test_plans(view, &call, &choice);
    struct error err;

    other.kind = CALL_ALLGATHERV;
    assert_int_equal(plan_check(view, &other, plans, &err), -EINVAL);
    assert_non_null(strstr(err.text, "variable counts"));
    other.kind = CALL_GATHER;
    assert_int_equal(plan_check(view, &other, plans, &err), -EINVAL);
    assert_non_null(strstr(err.text, "do not receive"));
    view->use_routers = false;
    assert_int_equal(plan_check(view, &call, plans, &err), -EINVAL);
    assert_non_null(strstr(err.text, "does not know the group"));
    plan_test_free(view, plans);
    view_free(view);
    fabric_free(fabric);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_spoilt_plans_are_refused),
        cmocka_unit_test(test_plans_for_something_else_are_refused),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
