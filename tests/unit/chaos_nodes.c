#include "tests/unit/chaos_world.h"

static void on_wake(void *context)
{
    struct node *node = context;

    node->woken = false;
    for (bool busy = node_runs(node); busy;) {
        busy = node->has_news;
        node->has_news = false;
        if (busy) {
            ranks_advance(node);
            hosts_start_calls(node);
        }
        busy |= cluster_poll(node->cluster);
        busy |= links_flush(node) || node->has_news;
    }
}

void node_wake(struct node *node)
{
    if (!node->woken)
        after(0, on_wake, node);
    node->woken = true;
}

void node_stir(struct node *node)
{
    node->has_news = true;
    node_wake(node);
}

static void on_tick(void *context)
{
    struct node *node = context;

    node->ticking = node_runs(node);
    if (!node->ticking)
        return;
    links_tick(node);
    cluster_tick(node->cluster, world.now_ns);
    if (!node->woken)
        on_wake(node);
    after(CLUSTER_TICK_NS, on_tick, node);
}

static void start_ticking(struct node *node, uint64_t delay_ns)
{
    if (!node->ticking)
        after(delay_ns, on_tick, node);
    node->ticking = true;
}

static void on_planned(void *context)
{
    struct node *node = context;

    if (!node->cluster || list_empty(&node->orders))
        return;
    if (!node_runs(node)) {
        after(CLUSTER_TICK_NS, on_planned, node);
        return;
    }

    struct order *order = CONTAINER_OF(node->orders.next, struct order, queued);

    if (!cluster_uses(node->cluster, order->view->fabric))
        broken("n%u would have freed the fabric that it plans on", node->index);
    list_remove(&order->queued);
    order_fill(order);
    order_deliver(order);
    node_wake(node);
}

/* Some plans are derived at once, and the others take from a microsecond to 65 ms. */
static bool order_plan(void *context, struct order *order)
{
    struct node *node = context;

    if (chaos_draw(2))
        return false;
    list_add(&node->orders, &order->queued);
    after(UINT64_C(1000) << chaos_draw(17), on_planned, node);
    return true;
}

static struct epoch epoch_of(const struct node *node)
{
    const struct config *config = node->config;

    return (struct epoch){config->fabric, config->vertex_of[node->index],
                          1 + (uint64_t)(config - world.configs), config->drained};
}

void node_start(struct node *node)
{
    /* A node's clock may be behind after a restart. */
    uint64_t clock_ns = chaos_draw(8) ? world.now_ns : world.now_ns / 100;

    TRACE("n%u starts", node->index);
    node->config = world.config;
    node->crashed = false;
    node->started_ns = world.now_ns;
    list_init(&node->hosts);
    list_init(&node->orders);
    node->cluster =
        cluster_create(&(struct cluster_config){.epoch = epoch_of(node),
                                                .incarnation = clock_ns * NODES + node->index,
                                                .grace_ns = 3 * SECOND,
                                                .host_ops = &model_host_ops,
                                                .send = links_send,
                                                .delegate = order_plan,
                                                .context = node},
                       world.now_ns);
    if (!node->cluster)
        broken("the simulation ran out of memory");
    node->receiver = cluster_receiver(node->cluster);
    links_open(node);
    start_ticking(node, 1 + chaos_draw(CLUSTER_TICK_NS));
}

void node_kill(struct node *node, bool silently)
{
    if (!node->cluster)
        return;
    TRACE("n%u dies", node->index);
    judge_death(node);
    node->crashed = silently;
    for (struct model_job *job = world.jobs; job < world.jobs + world.n_jobs; job++)
        for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++)
            if (rank->node == node)
                rank_exit(rank);
    links_close(node);

    struct cluster *cluster = node->cluster;

    node->cluster = nullptr;
    cluster_free(cluster);
    if (!list_empty(&node->hosts))
        broken("n%u has ended, and never released a call's memory", node->index);
}

void node_stop(struct node *node)
{
    node->stops++;
    world.links_changed = true;
}

void node_continue(struct node *node)
{
    node->stops--;
    world.links_changed = true;
    if (node->is_behind)
        node_update(node);
    /* The overdue tick may come before or after the frames that have waited. */
    start_ticking(node, chaos_draw(2) * world.latency_ns);
    links_resume(node);
    node_stir(node);
}

void node_update(struct node *node)
{
    node->is_behind = node->stops;
    if (node->stops)
        return;
    if (!(world.config->members & node_bit(node))) {
        node_kill(node, false);
    } else if (!node->cluster) {
        node_start(node);
    } else if (node->config != world.config) {
        TRACE("n%u is reconfigured", node->index);
        links_close(node);
        node->config = world.config;

        struct epoch epoch = epoch_of(node);

        if (!cluster_reconfigure(node->cluster, &epoch))
            broken("the simulation ran out of memory");
        links_open(node);
        node_wake(node);
    }
}
