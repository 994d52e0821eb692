"""Draws fabrics and placements for programs/property.c, which draws the calls.

PROPERTY_SEEDS=FIRST-LAST and PROPERTY_CASES=N run other seeds, or longer.
"""
import os
import random

import pytest

from cluster import MIB, Cluster, Topology, expect_success, fat_tree, grid, switched, with_settings

GRAPH = Topology(5, """kind = "graph"; switches = "s[0-1]"; links = (
    { from = "n[0-1]"; to = "s0"; }, { from = "n[2-3]"; to = "s1"; }, { from = "s0"; to = "s1"; },
    { from = "n3"; to = "n4"; });""")
TOPOLOGIES = {
    "one-node": switched(1),
    "pair": switched(2),
    "switched": switched(7),
    "line": grid("mesh", 4),
    "mesh": grid("mesh", 3, 3),
    "ring": grid("torus", 5),
    "torus": grid("torus", 4, 3),
    "cube": grid("torus", 2, 2, 2),
    "one-router": fat_tree(4, [4], [1], routers=1),
    "routers": fat_tree(6, [3, 2], [1, 2], routers=4),
    "passive-fat-tree": fat_tree(8, [2, 2, 2], [1, 2, 2]),
    "graph": GRAPH,
    "overlay-torus": with_settings(grid("torus", 3, 2), 'over = "switched";'),
    "overlay-tree": with_settings(fat_tree(4, [2, 2], [1, 1], routers=3), 'over = "switched";'),
}
RATES = ["", 'link_rate = "100Mbit";', 'link_rate = "10Gbit";', 'link_rate = "400Gbit";']
FIRST, LAST = map(int, os.environ.get("PROPERTY_SEEDS", f"1-{len(TOPOLOGIES)}").split("-"))
CASES = int(os.environ.get("PROPERTY_CASES", 100))


def draw_placement(draws, hosts):
    """Uneven, on some of the hosts, and mostly not in their order."""
    used = draws.sample(range(hosts), draws.randint(min(2, hosts), hosts))
    placement = sorted(used + draws.choices(used, k=draws.randint(1, 5)))
    if draws.random() < 0.7:
        draws.shuffle(placement)
    return placement


def topology_name(seed):
    return list(TOPOLOGIES)[(seed - 1) % len(TOPOLOGIES)]


def test_many_ranks_and_many_small_calls(build):
    placement = random.Random(FIRST).choices(range(3), weights=[8, 3, 1], k=36)
    with Cluster(build, switched(3)) as cluster:
        cluster.run(placement, "property", FIRST, CASES // 2, MIB)
        cluster.run([0, 1, 0], "property", FIRST, 10 * CASES, 20000)


@pytest.mark.parametrize("ranks", [2, 3, 7])
def test_ranks_with_a_processor_each(build, ranks):
    """They spin, and deal an allreduce into each other's staging."""
    with Cluster(build, switched(1)) as cluster:
        cluster.run([0] * ranks, "property", FIRST + ranks, 4 * CASES, 3 * MIB,
                    TEST_PROCESSORS=ranks)


def test_plans_of_a_large_fabric_come_from_another_thread(build):
    """Hosts hold their calls meanwhile, and the router its frames."""
    topology = Topology(3, """kind = "graph"; routers = "n3"; switches = "s[0-69]"; links = (
        { from = "n3"; to = "s[0-69]"; }, { from = "n0"; to = "s0"; }, { from = "n1"; to = "s1"; },
        { from = "n2"; to = "s2"; });""", 1)
    with Cluster(build, topology) as cluster:
        expect_success(cluster.launch([0, 1, 2], "property", FIRST, CASES, MIB) +
                       cluster.launch([2, 0, 1, 0], "property", FIRST + 1, CASES, MIB))


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1), ids=lambda s: f"{s}-{topology_name(s)}")
@pytest.mark.parametrize("workers", [1, 2])
def test_collectives_match_the_serial_reference(build, seed, workers):
    draws = random.Random(seed)
    topology = with_settings(TOPOLOGIES[topology_name(seed)], draws.choice(RATES))
    placements = [list(range(topology.hosts)), draw_placement(draws, topology.hosts)]
    print(f"seed {seed}: {topology}; the two jobs' hosts are {placements}")
    with Cluster(build, topology, workers=workers) as cluster:
        jobs = [cluster.launch(placement, "property", 4 * seed + 2 * workers + i, CASES * 2 // 3,
                               10 * MIB)
                for i, placement in enumerate(placements)]
        expect_success(jobs[0] + jobs[1])
