#include "daemon/plan/mend.h"

#include <string.h>

#include "daemon/fabric/route.h"
#include "daemon/plan/cost.h"

/* These bound the time that planning takes: copies of one tree, of all, and of all vertices. */
#define COPIES_MAX 4
#define COPIED_TREES_MAX 24
#define COPIED_VERTICES_MAX 32768

/* Steps that a search may take: once it has some answer; for one edge; and for all edges. What is
 * still torn after that is left to transit's detours. */
#define STEPS_TO_IMPROVE 2000
#define STEPS_PER_EDGE 20000
#define STEPS_IN_ALL 200000

/* Turning an edge around that carries data both ways adds no load, but deepens the tree. */
#define TURN (1.0 / 16)

/* One of the algorithm's trees, as it would be with all links up. */
struct draft {
    uint32_t root, *parent;
    bool *torn; /* by child */
    bool any_torn;
    uint8_t ties;
};

/* What the search for one torn edge knows of a vertex. Each stamp says for which edge or probe the
 * fields after it hold. */
struct spot {
    uint32_t placed;
    uint32_t depth; /* below the root; or if 'loose', below the torn edge */
    bool loose;

    uint32_t reached;
    uint32_t child; /* the daemon before it on the cheapest way from the torn edge */
    double price;

    uint32_t probed;
};

struct mender {
    struct tree *tree;
    const struct fabric *fabric;
    struct live *live;
    bool both_ways; /* data goes up and down each edge */
    struct draft *drafts;
    uint32_t next_part;
    uint32_t *load; /* by arc: the parts that cross it */
    bool *torn;

    uint32_t edge, probe; /* counts of those so far */
    int64_t steps_left, edge_steps_left;
    struct spot *spots;
    uint32_t n_open, *open, *queue;
    uint32_t best; /* the daemon to hang the subtree from */
};

uint32_t mend_copies(const struct job *job, uint32_t n_trees)
{
    uint64_t most = min_u64(COPIED_TREES_MAX, COPIED_VERTICES_MAX / job->fabric->n_vertices);

    if (!live_has_cuts(job->live) || n_trees < 2)
        return 1;
    /* Only where data goes both ways can a tree be mended far from the cut, and so in more ways. */
    return (uint32_t)min_u64(max_u64(most / n_trees, 1),
                             job->root == NO_MEMBER ? COPIES_MAX : COPIES_WORTH_TRYING);
}

/* ---- Edges and their load ---- */

static void spend(struct mender *m, uint32_t steps)
{
    m->steps_left -= steps;
    m->edge_steps_left -= steps;
}

static struct trail route(struct mender *m, uint32_t from, uint32_t to, unsigned ties)
{
    struct trail trail = live_route(m->live, from, to, ties);

    spend(m, trail.n);
    return trail;
}

/* Whichever end becomes the parent. */
static bool is_sound(struct mender *m, uint32_t a, uint32_t b)
{
    for (unsigned way = 0; way < (m->fabric->kind == FABRIC_TORUS ? 4 : 2); way++) {
        unsigned ties = way < 2 ? m->tree->ties : route_back(m->tree->ties);
        struct trail trail = way % 2 ? route(m, b, a, ties) : route(m, a, b, ties);

        if (!live_is_up(m->live, trail))
            return false;
        if (trail.n == 1)
            break;
    }
    return true;
}

/* An edge that was drawn through a dead host may find another route, but none that was weighed. */
static bool is_torn(struct mender *m, uint32_t parent, uint32_t child)
{
    return !is_sound(m, parent, child) ||
           (live_is_at_cut(m->live, child) && route_length(m->fabric, parent, child) > 1);
}

static void add_load(struct mender *m, uint32_t parent, uint32_t child, int parts)
{
    struct trail trail = route(m, parent, child, m->tree->ties);

    for (uint32_t i = 0; i < trail.n; i++) {
        m->load[trail.arcs[i]] += parts;
        if (m->both_ways)
            m->load[m->fabric->arcs[trail.arcs[i]].reverse] += parts;
    }
}

/* Steep in the load, so that a long way over idle links beats a short one over the busiest. */
static double price_of(struct mender *m, uint32_t parent, uint32_t child, unsigned more_parts)
{
    struct trail trail = route(m, parent, child, m->tree->ties);
    double price = 0;

    for (uint32_t i = 0; i < trail.n; i++) {
        uint32_t arc = trail.arcs[i];
        double time =
            (m->load[arc] + more_parts) * m->fabric->link_rate / m->fabric->arcs[arc].rate;
        double cube = time * time * time;

        price += cube * cube;
    }
    return price;
}

/* ---- The search for a way back to the tree ---- */

static void locate(struct mender *m, uint32_t vertex)
{
    const uint32_t *parent = m->tree->parent;
    uint32_t known = vertex, climbed = 0;

    for (; m->spots[known].placed != m->edge; known = parent[known])
        climbed++;
    spend(m, climbed / 8);
    for (uint32_t v = vertex; v != known; v = parent[v]) {
        m->spots[v].placed = m->edge;
        m->spots[v].depth = m->spots[known].depth + climbed--;
        m->spots[v].loose = m->spots[known].loose;
    }
}

static bool beats_best(const struct mender *m, const struct spot *spot)
{
    if (m->best == NO_VERTEX)
        return true;

    const struct spot *best = &m->spots[m->best];
    return cost_is_less(spot->price, best->price) ||
           (!cost_is_less(best->price, spot->price) && spot->depth < best->depth);
}

/* Weighs 'parent' as the new parent of 'child'. */
static void offer(struct mender *m, uint32_t parent, uint32_t child)
{
    struct spot *spot = &m->spots[parent];
    bool turns = m->both_ways && m->tree->parent[parent] == child && !m->torn[parent];
    bool known = spot->reached == m->edge, in_tree = tree_has(m->tree, parent);
    double price = m->spots[child].price + price_of(m, parent, child, !turns) * (turns ? TURN : 1);

    if ((known && price >= spot->price) || !is_sound(m, parent, child))
        return;
    spot->reached = m->edge;
    spot->child = child;
    spot->price = price;
    if (in_tree)
        locate(m, parent);
    if (!in_tree || spot->loose) {
        if (!known)
            m->open[m->n_open++] = parent;
    } else if (beats_best(m, spot)) {
        if (m->best == NO_VERTEX)
            m->edge_steps_left = STEPS_TO_IMPROVE;
        m->best = parent;
    }
}

static bool may_search(const struct mender *m)
{
    return m->steps_left > 0 && m->edge_steps_left > 0;
}

static bool runs_stages(const struct mender *m, uint32_t vertex)
{
    return tree_has(m->tree, vertex) ||
           (m->tree->job->routers && vertex >= m->fabric->n_hosts && vertex < m->fabric->n_daemons);
}

/* Offers the daemons that live links lead to, past vertices that run no stages. */
static void probe(struct mender *m, uint32_t child)
{
    uint32_t n = 1;

    m->spots[child].probed = ++m->probe;
    m->queue[0] = child;
    for (uint32_t i = 0; i < n; i++) {
        const struct vertex *vertex = &m->fabric->vertices[m->queue[i]];

        for (uint32_t a = vertex->first_arc; a < vertex->first_arc + vertex->n_arcs; a++) {
            uint32_t to = m->fabric->arcs[a].to;

            if (!may_search(m))
                return;
            spend(m, 1);
            if (live_is_down(m->live, a) || m->spots[to].probed == m->probe)
                continue;
            m->spots[to].probed = m->probe;
            if (runs_stages(m, to))
                offer(m, to, child);
            else
                m->queue[n++] = to;
        }
    }
}

static uint32_t take_cheapest(struct mender *m)
{
    uint32_t *cheapest = m->open;

    for (uint32_t *v = m->open + 1; v < m->open + m->n_open; v++)
        if (m->spots[*v].price < m->spots[*cheapest].price)
            cheapest = v;
    spend(m, m->n_open / 8);

    uint32_t vertex = *cheapest;
    *cheapest = m->open[--m->n_open];
    return vertex;
}

/* Dijkstra's search, from the top of the loose subtree to any daemon outside it. */
static void search(struct mender *m, uint32_t top)
{
    m->edge++;
    m->edge_steps_left = STEPS_PER_EDGE;
    m->spots[m->tree->root] = (struct spot){.placed = m->edge};
    m->spots[top] = (struct spot){.placed = m->edge, .loose = true, .reached = m->edge};
    m->open[0] = top;
    m->n_open = 1;
    m->best = NO_VERTEX;
    while (m->n_open && may_search(m)) {
        uint32_t child = take_cheapest(m);

        if (m->best != NO_VERTEX && m->spots[child].price >= m->spots[m->best].price)
            return;
        probe(m, child);
    }
}

/* ---- Mending ---- */

/* Each daemon on the way takes the next as its parent, and brings along what hangs from it. */
static void rehang(struct mender *m, uint32_t top)
{
    uint32_t *parent = m->tree->parent;

    search(m, top);
    if (m->best == NO_VERTEX) {
        add_load(m, parent[top], top, 1);
        m->torn[top] = false;
        return;
    }
    for (uint32_t v = m->best; v != top; v = m->spots[v].child) {
        uint32_t child = m->spots[v].child;

        if (parent[child] != NO_VERTEX && !m->torn[child])
            add_load(m, parent[child], child, -1);
        add_load(m, v, child, 1);
        parent[child] = v;
        m->torn[child] = false;
    }
}

/* Routers may be left with nothing below them, or at the top with one branch. */
static void prune(struct tree *tree)
{
    tree_index(tree);
    for (uint32_t i = 1; i < tree->n; i++)
        if (!tree->ranks[tree->order[i]])
            tree->parent[tree->order[i]] = NO_VERTEX;
    for (uint32_t i = 1; i < tree->n && tree->job->member_at[tree->root] == NO_MEMBER; i++) {
        uint32_t v = tree->order[i];

        if (tree->ranks[v] == tree->job->view->n_ranks) {
            tree->parent[v] = NO_VERTEX;
            tree->root = v;
        }
    }
}

static void mend_draft(struct mender *m, const struct draft *draft)
{
    struct tree *tree = m->tree;
    size_t n = m->fabric->n_vertices;

    memcpy(tree->parent, draft->parent, n * sizeof(*tree->parent));
    tree->root = draft->root;
    tree->ties = draft->ties;
    tree->parts = draft->any_torn ? 1 : tree->job->choice.copies;
    if (!draft->any_torn)
        return;
    memcpy(m->torn, draft->torn, n);
    for (bool *torn; m->steps_left > 0 && (torn = memchr(m->torn, true, n));)
        rehang(m, (uint32_t)(torn - m->torn));
    prune(tree);
}

static void make_draft(struct mender *m, uint32_t index)
{
    struct tree *tree = m->tree;
    struct arena *arena = tree->job->arena;
    struct draft *draft = &m->drafts[index];
    size_t n = m->fabric->n_vertices;

    tree_draft(tree, index);
    *draft = (struct draft){tree->root, arena_unset(arena, n), ARENA_ARRAY(arena, bool, n),
                            .ties = tree->ties};
    memcpy(draft->parent, tree->parent, n * sizeof(*tree->parent));
    for (uint32_t i = 1; i < tree->n; i++) {
        uint32_t v = tree->order[i];

        if (!live_affords(m->live, tree->parent[v], v) ||
            !live_affords(m->live, v, tree->parent[v]))
            continue;
        draft->torn[v] = is_torn(m, tree->parent[v], v);
        draft->any_torn |= draft->torn[v];
        if (!draft->torn[v])
            add_load(m, tree->parent[v], v, (int)tree->job->choice.copies);
    }
}

static struct mender *mender_create(struct tree *tree)
{
    const struct job *job = tree->job;
    struct arena *arena = job->arena;
    struct mender *m = ARENA_ARRAY(arena, struct mender, 1);
    uint32_t n = job->fabric->n_vertices, n_drafts = tree_count(job);

    *m = (struct mender){
        .tree = tree,
        .fabric = job->fabric,
        .live = job->live,
        .both_ways = job->root == NO_MEMBER,
        .drafts = ARENA_ARRAY(arena, struct draft, n_drafts),
        .load = ARENA_ARRAY(arena, uint32_t, job->fabric->n_arcs),
        .torn = ARENA_ARRAY(arena, bool, n),
        .spots = ARENA_ARRAY(arena, struct spot, n),
        .open = arena_unset(arena, n),
        .queue = arena_unset(arena, n),
    };
    live_renew(m->live);
    for (uint32_t index = 0; index < n_drafts; index++)
        make_draft(m, index);
    m->steps_left = STEPS_IN_ALL;
    return m;
}

void mend_tree(struct tree *tree, uint32_t part)
{
    if (!tree->mender)
        tree->mender = mender_create(tree);
    for (struct mender *m = tree->mender; m->next_part <= part; m->next_part += tree->parts)
        mend_draft(m, &m->drafts[m->next_part / tree->job->choice.copies]);
    tree_index(tree);
}
