"""The table of docs/faults.md on real daemons, with its deadlines.

The rows mostly wait, so they run side by side. FAULT_SLACK multiplies the deadlines, by 3 unless it
is set. With --reactions the rows run one at a time, and their times are printed.
"""
import contextlib
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster import (DEAD_AFTER, EABORTED, EMULATED, EPEER, ETIMEOUT, KIB, MIB, SLOWNESS, Call,
                     Cluster, do_all, eventually, expect, expect_success, expect_survivors,
                     expect_working, fat_tree, grid, send_all, shrink, switched)
from shaped_cluster import ShapedCluster
from testnet import sandbox

SLACK = float(os.environ.get("FAULT_SLACK", 3))
SIDE_BY_SIDE = 8
SMALL = dict(collective=Call.allreduce, count=8)
BULK = dict(collective=Call.allreduce, count=256 * KIB)  # some 20 ms on the shaped cables
LONG = dict(collective=Call.allreduce, count=8 * MIB)


class Timing(dict):
    def note(self, what, seconds, limit):
        self[what] = seconds, limit

    @contextlib.contextmanager
    def within(self, what, limit):
        start = time.monotonic()
        yield
        self.note(what, time.monotonic() - start, limit)


def longest_call(ranks):
    """Ends "persist", in which every call must have given the right bits."""
    ranks[0].process.send_signal(signal.SIGUSR1)
    return max(float(answer.value) for answer in expect(ranks))


def await_calls(cluster, ranks, node=0):
    def made():
        return cluster.groups(ranks[0], node)[0]["ranks"][0]["completed"]

    before = made()
    eventually(lambda: made() > before + 2, "calls go on")


def await_traffic(cluster, *cables):
    before = cluster.carried(*cables)
    eventually(lambda: cluster.carried(*cables) > before + 256 * KIB, f"{cables} carry data")


def await_view(cluster, ranks, **wanted):
    eventually(lambda: wanted.items() <= cluster.groups(ranks[0])[0].get("view", {}).items(),
               f"the view has {wanted}")


def traffic_of_a_call(cluster, ranks, *cables):
    before = cluster.carried(*cables)
    do_all(ranks, "call", collective=Call.allreduce, count=2 * MIB)
    return cluster.carried(*cables) - before


# ---- Paths ----

def link_goes_silent(build, timing):
    with ShapedCluster(build, "torus:3x2") as cluster:
        ranks = cluster.job(range(6))
        send_all(ranks, "persist", **BULK)
        await_traffic(cluster, (0, 2))
        cluster.network.cut(0, 2)
        await_view(cluster, ranks, avoided=[["n0", "n2"]])
        await_calls(cluster, ranks)
        pause = longest_call(ranks)
        assert pause > 0.5, "no call met the cut"
        timing.note("a link goes silent: the longest call", pause, 3)
        assert "avoids n0 to n2" in cluster.collctl("jobs", node=5).stdout
        expect_working(cluster.job([2, 0]))

        with timing.within("the link is mended: plans use it again", 10):
            cluster.network.mend(0, 2)
            await_view(cluster, ranks, avoided=[])
        assert traffic_of_a_call(cluster, ranks, (0, 2)) > 256 * KIB


def link_is_unplugged(build, timing):
    """In the middle of one long call, between two nodes that have no other ranks to go through."""
    with ShapedCluster(build, "torus:2x2") as cluster:
        ranks = cluster.job([0, 1])
        send_all(ranks, "call", **LONG)
        await_traffic(cluster, (0, 1))
        with timing.within("a link is unplugged: its call of 0.7 s ends", 3.7):
            cluster.network.sandbox.shell("ip -n n0 link set to1 down")
            expect(ranks)
        await_view(cluster, ranks, avoided=[["n0", "n1"]])
        assert traffic_of_a_call(cluster, ranks, (2, 3)) > 2 * MIB


def link_goes_silent_under_neighbour_calls(build, timing):
    with ShapedCluster(build, "torus:2x2") as cluster:
        ranks = cluster.launch([0, 1, 2, 3, 0], "neighbours", 1, 60)
        await_traffic(cluster, (0, 1))
        cluster.network.cut(0, 1)
        assert all(rank.poll() is None for rank in ranks), "no call met the cut"
        expect_success(ranks)


def forwarding_host_dies(build, timing):
    with ShapedCluster(build, "torus:2x2") as cluster:
        ranks = cluster.job([0, 3])
        send_all(ranks, "persist", **BULK)
        await_traffic(cluster, (0, 1))
        cluster.kill(1)
        await_view(cluster, ranks, avoided=[["n0", "n1"], ["n1", "n3"]])
        await_calls(cluster, ranks)
        timing.note("a forwarding host dies: the longest call", longest_call(ranks), 3)

        cluster.start(1)
        await_view(cluster, ranks, avoided=[])
        assert traffic_of_a_call(cluster, ranks, (0, 1)) > 256 * KIB


def forwarding_host_hangs(build, timing):
    with Cluster(build, grid("torus", 2, 2)) as cluster:
        ranks = cluster.job([0, 3])
        cluster.pause(1)
        send_all(ranks, "persist", rest_ms=50, **BULK)
        time.sleep(DEAD_AFTER + 1)
        timing.note("a forwarding host hangs: the longest call", longest_call(ranks), 3)


def router_dies(build, timing):
    with ShapedCluster(build, "fat-tree:2x2") as cluster:
        spine, cables = 6, [(4, 6), (5, 6)]
        ranks, idle = cluster.job(range(4)), cluster.job(range(4))
        await_view(cluster, idle, routers=True)
        send_all(ranks, "loop", **LONG)
        await_traffic(cluster, *cables)
        with timing.within("a router dies: COLL_EPEER", 5):
            cluster.kill(spine)
            expect(ranks, EPEER, "router n6")
        shrink(ranks, failed=[])
        await_view(cluster, idle, routers=False)
        do_all(idle, "call", **BULK)

        cluster.start(spine)
        cluster.wait_healthy()
        await_view(cluster, idle, avoided=[])
        assert traffic_of_a_call(cluster, idle, *cables) > 256 * KIB


def router_hangs(build, timing):
    with Cluster(build, fat_tree(4, [4], [2], routers=2)) as cluster:
        ranks = cluster.job(range(4))
        await_view(cluster, ranks, routers=True)
        with timing.within("a router hangs: COLL_EPEER", 5):
            cluster.pause(4)
            send_all(ranks, "call", **LONG)
            expect(ranks, EPEER, "router n4")
        shrink(ranks, failed=[])


# ---- Ranks ----

def rank_goes(build, timing):
    with Cluster(build, grid("torus", 2, 2)) as cluster:
        for how, go in ("is killed", lambda r: r.kill()), ("leaves", lambda r: r.ask("free")):
            ranks = cluster.job([0, 1, 1, 2, 3])
            victim = ranks.pop(2)
            send_all(ranks, "call", **BULK)
            cluster.await_state(victim, "waiting")
            with timing.within(f"a rank {how}: COLL_EPEER", 1):
                go(victim)
                expect(ranks, EPEER, "rank 2 on node n1")
            with timing.within(f"a rank {how}: coll_shrink and a call", 1):
                shrink(ranks, failed=[2])


def rank_is_stopped(build, timing):
    def daemons_seconds():
        return sum(map(cluster.processor_seconds, cluster.nodes))

    with Cluster(build, switched(2)) as cluster:
        ranks, others = cluster.job([0, 1, 1]), cluster.job([0, 1, 1])
        ranks[2].process.send_signal(signal.SIGSTOP)
        send_all(ranks, "call", **LONG)
        cluster.await_state(ranks[0], "waiting")
        used = daemons_seconds()
        send_all(others, "persist", rest_ms=100, **SMALL)
        assert not ranks[0].has_answer(DEAD_AFTER + 1)
        timing.note("a rank is stopped: another job's longest call", longest_call(others), 0.5)
        share = (daemons_seconds() - used) / (DEAD_AFTER + 1)
        assert share < 0.1 * SLOWNESS, "waiting takes the other jobs' processors"
        ranks[2].process.send_signal(signal.SIGCONT)
        expect(ranks)


def wait_is_ended(build, timing):
    with Cluster(build, switched(2)) as cluster:
        def waiting_ranks(**env):
            *ranks, late = cluster.job([0, 1, 1], **env)
            late.process.send_signal(signal.SIGSTOP)
            do_all(ranks, "arm_abort")
            send_all(ranks, "call", **BULK)
            return ranks

        ranks = waiting_ranks(COLL_TIMEOUT=3)
        with timing.within("COLL_TIMEOUT=3: COLL_ETIMEOUT", 4):
            assert not ranks[0].has_answer(1)
            expect(ranks, ETIMEOUT, "rank 2 on node n1")

        ranks = waiting_ranks()
        cluster.await_state(ranks[0], "waiting")
        with timing.within("coll_abort in another thread: COLL_EABORTED", 1):
            ranks[1].process.send_signal(signal.SIGUSR2)
            expect(ranks, EABORTED, "rank 1")

        ranks = waiting_ranks()
        cluster.await_state(ranks[0], "waiting")
        with timing.within("collctl abort: COLL_EABORTED", 1):
            cluster.collctl("abort", ranks[0].job).check_returncode()
            expect(ranks, EABORTED, "collctl abort")


def wait_for_a_stopped_daemon_is_ended(build, timing):
    """Each of these asks the daemon something, and is then given 2 s more to tell it the end."""
    waits = [("listen", {}), ("call", BULK), ("split", dict(into=1)), ("shrink", dict(into=1))]
    with Cluster(build, switched(2)) as cluster:
        timed = [cluster.job([0, 1], COLL_TIMEOUT=1)[0] for _ in waits]
        aborted = [cluster.job([0, 1])[0] for _ in waits]
        do_all(aborted, "arm_abort")
        cluster.pause(0)
        with timing.within("the daemon is stopped: COLL_ETIMEOUT and COLL_EABORTED", 4):
            for rank, (verb, settings) in zip(timed + aborted, waits * 2):
                rank.send(verb, **settings)
            assert not aborted[0].has_answer(1)
            for rank in aborted:
                rank.process.send_signal(signal.SIGUSR2)
            expect(timed, ETIMEOUT)
            expect(aborted, EABORTED)


def stopped_daemons_socket_fills_up(build, timing):
    with Cluster(build, switched(2)) as cluster:
        ranks = cluster.job([0, 1], COLL_TIMEOUT=3)
        do_all(ranks, "swarm", communicators=600, held_up_s=2)
        cluster.pause(0)
        with timing.within("the daemon is stopped, with a full socket: COLL_ETIMEOUT", 6):
            ranks[0].process.send_signal(signal.SIGUSR1)
            expect(ranks[:1], ETIMEOUT)


# ---- Nodes ----

def daemon_is_killed(build, timing):
    with Cluster(build, grid("torus", 2, 2)) as cluster:
        orphan, *ranks = cluster.job([0, 1, 2, 3, 3])
        send_all([orphan, *ranks], "persist", rest_ms=10, **BULK)
        await_calls(cluster, ranks)
        with timing.within("a daemon is killed: COLL_EPEER", 5):
            cluster.kill(0)
            expect([orphan], EPEER, "daemon")
            expect(ranks, EPEER, "rank 0", "n0")
        assert orphan.ask("shrink", into=1).code == EPEER
        shrink(ranks, failed=[0])
        with timing.within("the daemon is restarted: a job runs on it", 5):
            cluster.start(0)
            expect_working(cluster.job(range(4)))
        expect_working(ranks, comm=1)


def daemon_restarts_at_once(build, timing):
    with Cluster(build, switched(3)) as cluster:
        *ranks, _ = cluster.job(range(3))
        send_all(ranks, "call", **SMALL)
        with timing.within("a daemon restarts at once: COLL_EPEER", 5):
            cluster.kill(2)
            cluster.start(2)
            expect(ranks, EPEER, "rank 2", "n2")
        shrink(ranks, failed=[2])


def node_hangs(build, timing):
    with Cluster(build, switched(3)) as cluster:
        *ranks, hung = cluster.job(range(3))
        with timing.within("a node hangs: COLL_EPEER", 5):
            cluster.pause(2)
            send_all([*ranks, hung], "call", **BULK)
            expect(ranks, EPEER, "rank 2", "n2")
        shrink(ranks, failed=[2])

        cluster.resume(2)
        expect([hung], EPEER)
        shrink([hung], failed=[0, 1])
        cluster.wait_healthy()
        expect_working(cluster.job(range(3)))
        expect_working(ranks, comm=1)


def leaders_die_during_a_shrink(build, timing):
    with Cluster(build, switched(5)) as cluster:
        ranks = cluster.job(range(5))
        ranks[2].kill()
        send_all([*ranks[:2], ranks[3]], "shrink", into=1)
        cluster.await_state(ranks[0], "recovering")
        cluster.kill(0)
        time.sleep(2)
        with timing.within("two daemons die during coll_shrink: it ends", 5):
            cluster.pause(1)
            ranks[4].send("shrink", into=1)
            expect_survivors(ranks[3:], failed=[0, 1, 2])


def network_splits(build, timing):
    with ShapedCluster(build, "mesh:4") as cluster:
        ranks = cluster.job([0, 1, 2, 1, 3])
        send_all(ranks, "persist", **BULK)
        await_traffic(cluster, (1, 2))
        with timing.within("the network splits: COLL_EPEER on both sides", 5):
            cluster.network.cut(1, 2)
            expect(ranks, EPEER, "cannot be reached")
        shrink([ranks[0], ranks[1], ranks[3]], failed=[2, 4])
        shrink([ranks[2], ranks[4]], failed=[0, 1, 3])
        with timing.within("the split is mended: a job runs across it", 10):
            cluster.network.mend(1, 2)
            expect_working(cluster.job(range(4)))
        expect_working([ranks[2], ranks[4]], comm=1)


def daemon_is_stopped_for_2_s(build, timing):
    with Cluster(build, grid("torus", 2, 2)) as cluster:
        ranks, idle = cluster.job([0, 1, 2, 3, 3]), cluster.job(range(4))
        send_all(ranks, "persist", rest_ms=10, **BULK)
        for node in 3, 0:  # the second leads both groups
            await_calls(cluster, ranks)
            cluster.pause(node)
            time.sleep(2)
            cluster.resume(node)
        time.sleep(DEAD_AFTER - 1)  # in which a wrong verdict would fall
        timing.note("a daemon is stopped for 2 s: the longest call", longest_call(ranks), 4)
        expect_working(idle)


def daemons_compete_with_busy_loops(build, timing):
    """All on one processor, however many the machine has."""
    processor = {min(os.sched_getaffinity(0))}
    with Cluster(build, grid("mesh", 3)) as cluster:
        ranks = cluster.job(range(3))
        loops = [cluster.spawn("sh", "-c", "while :; do :; done") for _ in range(8)]
        for process in [*loops, *cluster.daemons.values()]:
            os.sched_setaffinity(process.pid, processor)
        send_all(ranks, "persist", rest_ms=10, **BULK)
        time.sleep(5)
        timing.note("eight busy loops: the longest call", longest_call(ranks), 3)


NO_NAMESPACES = "test_softroce.py cuts RDMA links" if EMULATED else sandbox.unavailable()
SHAPED = [link_goes_silent, link_is_unplugged, link_goes_silent_under_neighbour_calls,
          forwarding_host_dies, router_dies, network_splits]
ON_LOOPBACK = [daemon_is_stopped_for_2_s, leaders_die_during_a_shrink, wait_is_ended,
               rank_is_stopped, forwarding_host_hangs, daemon_is_killed, node_hangs, rank_goes,
               daemon_restarts_at_once, wait_for_a_stopped_daemon_is_ended,
               stopped_daemons_socket_fills_up, router_hangs]
ALONE = [daemons_compete_with_busy_loops]


def run_row(row, build):
    timing = Timing()
    row(build, timing)
    return timing


@pytest.fixture(scope="module")
def started(request, build):
    """The chosen rows that run in the background."""
    rows = [item.callspec.params["row"] for item in request.session.items
            if item.module is request.module and not request.config.option.reactions]
    with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        yield {row: pool.submit(run_row, row, build) for row in rows
               if row in ON_LOOPBACK or row in SHAPED and not NO_NAMESPACES}


@pytest.mark.parametrize("row", SHAPED + ON_LOOPBACK + ALONE)
def test_row(build, started, record_property, row):
    if row in SHAPED and NO_NAMESPACES:
        pytest.skip(NO_NAMESPACES)
    timing = started[row].result() if row in started else run_row(row, build)
    for what, (seconds, limit) in timing.items():
        record_property(what, (seconds, limit))
        assert seconds < limit * SLACK, what
