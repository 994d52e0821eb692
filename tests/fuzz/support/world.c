#include "tests/fuzz/support/world.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libcoll/core/clock.h"
#include "tests/fuzz/support/fuzz.h"
#include "tests/fuzz/support/system.h"

#define SETTLING_FRAMES 1000
#define PASSES_MAX 8

struct server world[WORLD_NODES];
static struct options options[WORLD_NODES];
static struct packet_queue links[WORLD_NODES][WORLD_NODES];
static unsigned turn;

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's name */
void __wrap_peers_send(struct peers *peers, uint32_t peer, struct packet *packet)
{
    uint32_t self = 0;

    while (world[self].peers != peers)
        self++;
    DEMAND(peer < WORLD_NODES && peer != self && fabric_adjacent(world[self].fabric, self, peer));
    packet_push(&links[self][peer], packet);
}

static struct memory_file text_file(const char *text)
{
    return memory_file_create(text, strlen(text));
}

static void open_node(uint32_t node, char *config, char *fabric, char *key)
{
    char name[] = {'n', (char)('0' + node), 0};
    char *arguments[] = {"colld", "--config", config, "--fabric",    fabric,         "--key",
                         key,     "--node",   name,   "--state-dir", "/proc/self/fd"};
    struct error err;

    optind = 0;
    DEMAND(options_read(ARRAY_LEN(arguments), arguments, &options[node], &err) == OPTIONS_RUN);
    DEMAND(server_open(&world[node], &options[node], &err) == 0);
}

void world_open(unsigned shape)
{
    static const char *const shapes[] = {
        "kind = \"mesh\"; dims = [3];",
        "kind = \"fat-tree\"; down = [2]; up = [1]; routers = \"n2\";",
        "kind = \"torus\"; dims = [3];",
    };
    static const char limits[] = "user_memory = \"16MiB\"; user_groups = 4; user_connections = 6;";
    char text[256];

    system_begin();
    snprintf(text, sizeof(text),
             "nodes = ({ name = \"n[0-2]\"; address = \"127.0.0.[1-3]\"; });"
             "transport = \"tcp\"; topology = { %s };",
             shapes[shape % ARRAY_LEN(shapes)]);

    struct memory_file files[] = {text_file(limits), text_file(text), text_file(FUZZ_KEY)};

    for (uint32_t node = 0; node < WORLD_NODES; node++)
        open_node(node, files[0].path, files[1].path, files[2].path);
    for (size_t i = 0; i < ARRAY_LEN(files); i++)
        close(files[i].fd);
    turn = 0;
    for (uint32_t node = 0; node < WORLD_NODES; node++)
        world_set_link(node, (node + 1) % WORLD_NODES, true);
    world_settle();
}

static void lose_frames(uint32_t from, uint32_t to)
{
    packets_finish(&links[from][to]);
}

static bool has_frames(uint32_t from)
{
    return links[from][(from + 1) % WORLD_NODES].head || links[from][(from + 2) % WORLD_NODES].head;
}

void world_close(void)
{
    for (uint32_t node = 0; node < WORLD_NODES; node++) {
        while (has_frames(node))
            for (uint32_t to = 0; to < WORLD_NODES; to++)
                lose_frames(node, to);
        server_close(&world[node]);
        world[node].peers = nullptr;
    }
    system_end();
}

static bool take_next(struct letter *letter)
{
    for (unsigned i = 0; i < WORLD_NODES * WORLD_NODES; i++, turn++) {
        uint32_t from = turn / WORLD_NODES % WORLD_NODES, to = turn % WORLD_NODES;
        struct packet *packet = packet_pop(&links[from][to]);

        if (!packet)
            continue;
        DEMAND(packet->frame.length <= FRAME_PAYLOAD_MAX);
        *letter = (struct letter){from, to, packet->frame, malloc(packet->frame.length + 1)};
        if (packet->frame.length)
            memcpy(letter->payload, packet->payload, packet->frame.length);
        packet->done(packet);
        return true;
    }
    return false;
}

bool world_take(struct letter *letter)
{
    bool busy = true;

    for (unsigned pass = 0; busy && pass < PASSES_MAX; pass++) {
        if (take_next(letter))
            return true;
        busy = false;
        for (uint32_t node = 0; node < WORLD_NODES; node++)
            busy |= server_pass(&world[node]);
    }
    return take_next(letter);
}

void world_deliver(const struct letter *letter, bool whole)
{
    const struct receiver *receiver = &world[letter->to].receiver;
    struct landing landing = receiver->place(receiver->context, letter->from, &letter->frame);

    if (landing.at)
        memcpy(landing.at, letter->payload, letter->frame.length);
    receiver->landed(receiver->context, letter->from, &letter->frame, landing, whole);
}

void world_run(unsigned frames)
{
    for (struct letter letter; frames-- && world_take(&letter); free(letter.payload))
        world_deliver(&letter, true);
}

void world_settle(void)
{
    world_run(SETTLING_FRAMES);
}

void world_tick(void)
{
    system_wait(CLUSTER_TICK_NS);
    for (uint32_t node = 0; node < WORLD_NODES; node++)
        server_tick(&world[node], clock_ns());
}

void world_set_link(uint32_t a, uint32_t b, bool up)
{
    if (a == b || !fabric_adjacent(world[a].fabric, a, b))
        return;
    for (unsigned end = 0; end < 2; end++) {
        uint32_t from = end ? a : b, to = end ? b : a;

        if (!up)
            lose_frames(from, to);
        cluster_link_changed(world[from].cluster, to, up ? LINK_UP : 0);
    }
}
