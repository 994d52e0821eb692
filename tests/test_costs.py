"""What calls send and copy on real daemons, counted and not timed."""
import time
from pathlib import Path

import pytest

from cluster import (EMULATED, KIB, MIB, OK, Call, Cluster, do_all, expect, expect_working,
                     fat_tree, switched)


def collbench(cluster, collective, size, calls, *options):
    """One rank on each host. It makes one more call than it times, and a few small ones."""
    cluster.collbench(range(cluster.topology.hosts), collective, "-b", size, "-e", size,
                      "-n", calls - 1, *options)


def test_sparse_alltoallv_costs_what_it_sends(build):
    hosts, per_host, block, calls = 4, 6, 32 * KIB, 20
    with Cluster(build, switched(hosts)) as cluster:
        ranks = cluster.job(sorted(list(range(hosts)) * per_host))
        expect_working(ranks)
        bytes_before, frames_before = cluster.sent("bytes_sent"), cluster.sent("frames_sent")
        for _ in range(calls):
            do_all(ranks, "call", collective=Call.alltoallv, ring=True, count=block)
        payload = calls * hosts * block  # only each host's last rank sends to another host
        assert payload <= cluster.sent("bytes_sent") - bytes_before < 1.25 * payload
        remote_pairs = len(ranks) * (len(ranks) - per_host)
        assert cluster.sent("frames_sent") - frames_before < calls * remote_pairs / 4


@pytest.mark.parametrize("size, frames", [(8, 1), (16 * KIB, 2), (64 * KIB, 2)],
                         ids=["data alone", "with a token", "the longest"])
def test_a_root_that_runs_ahead_asks_for_no_grants(build, size, frames):
    calls = 3000 if size == 8 else 500
    returns = max(0.2, size / (128 * KIB) + 0.1)
    with Cluster(build, switched(2)) as cluster:
        before = cluster.sent("frames_sent")
        collbench(cluster, "bcast", size, calls)
        assert frames <= (cluster.sent("frames_sent") - before) / calls < frames + returns


def test_lone_ranks_send_short_floats_as_they_are(build):
    hosts, calls = 3, 8
    with Cluster(build, fat_tree(hosts, [hosts], [1], routers=1)) as cluster:
        before = cluster.sent("bytes_sent")
        collbench(cluster, "allreduce", MIB, calls, "-d", "bf16")
        assert 1 <= (cluster.sent("bytes_sent") - before) / (2 * hosts * MIB * calls) < 1.05


@pytest.mark.skipif(EMULATED, reason="only TCP lends pages to the kernel")
@pytest.mark.parametrize("memory, share", [("malloc", 1), ("coll", 0)])
def test_staging_is_lent_to_sockets_and_the_programs_memory_is_not(build, memory, share):
    """A program may reuse its memory after a failure, while a socket still sends from it."""
    def lent():
        """The kernel counts sendfile() here, and not sendmsg()."""
        lines = Path(f"/proc/{cluster.daemons[0].pid}/io").read_text().splitlines()
        return int(dict(line.split(": ") for line in lines)["wchar"])

    calls = 4
    with Cluster(build, switched(2)) as cluster:
        before = lent()
        collbench(cluster, "allreduce", 4 * MIB, calls, "-m", memory)
        assert round((lent() - before) / (4 * MIB * calls), 1) == share


@pytest.mark.parametrize("others", [[0] * 24, [0] * 23 + [1]], ids=["one node", "two nodes"])
def test_a_sleeper_is_not_woken_as_its_neighbours_finish_the_call_before(build, others):
    def wakings():
        lines = Path(f"/proc/{sleeper.process.pid}/status").read_text().splitlines()
        return int(dict(line.split(":", 1) for line in lines)["voluntary_ctxt_switches"])

    with Cluster(build, switched(2)) as cluster:
        sleeper, *late = ranks = cluster.job([0] + others)
        for rank in [*late, sleeper]:
            do_all([rank], "start", slot=0, collective=Call.allreduce, count=1)
        do_all([sleeper], "wait", slot=0)
        sleeper.send("call", collective=Call.barrier)
        assert not sleeper.has_answer(0.2)
        before, began = wakings(), time.monotonic()
        for rank in late:
            do_all([rank], "wait", slot=0)
        looks_at_the_daemon = (time.monotonic() - began) / 0.1
        assert wakings() - before < 3 + looks_at_the_daemon
        do_all(late, "call", collective=Call.barrier)
        expect([sleeper], OK)
        expect_working(ranks)
