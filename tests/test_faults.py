"""Ranks and daemons that are missing, doubled, stopped or killed."""
import os
import signal

import pytest

from cluster import (EABORTED, EINVAL, ENODAEMON, EPEER, ETIMEOUT, KIB, MIB, OK, SANITIZED, Call,
                     Cluster, capped, do_all, eventually, expect, expect_working, fat_tree, grid,
                     send_all, switched)

PLACEMENTS = {"one-node": [1, 1, 1], "several": [0, 0, 3], "shares-a-node": [0, 3, 3]}
everywhere = pytest.mark.parametrize("placement", PLACEMENTS.values(), ids=PLACEMENTS)
sizes = pytest.mark.parametrize("count", [8, 6 * MIB])


# ---- Joining ----

def test_no_daemon(cluster):
    rank = cluster.puppet({"COLL_SOCKET": cluster.directory / "absent.sock"})
    for verb in "connect", "init":
        rank.send(verb)
        expect([rank], ENODAEMON, "absent.sock", "colld")


def test_no_launcher(cluster):
    ranks = [cluster.puppet({"COLL_SOCKET": cluster.socket(0)}) for _ in range(2)]
    do_all(ranks, "init")
    expect_working(ranks[:1])


@pytest.mark.parametrize("name, value", [
    ("COLL_JOB", ""), ("COLL_RANK", "1"), ("COLL_TIMEOUT", "soon"), ("COLL_TIMEOUT", "-1"),
    ("COLL_TIMEOUT", "nan")])
def test_bad_setting(cluster, name, value):
    ranks = cluster.puppets([0], **{name: value})
    send_all(ranks, "init")
    expect(ranks, EINVAL, name)


@pytest.mark.parametrize("host", [0, 3])
@pytest.mark.parametrize("change, words", [({}, ["rank 0"]),
                                           ({"COLL_RANK": 1, "COLL_SIZE": 4}, ["3", "4"])],
                         ids=["duplicate-rank", "other-size"])
def test_ranks_that_do_not_fit_together(cluster, host, change, words):
    env = cluster.environments([0, 0, 0], {})[0]
    ranks = [cluster.puppet(env),
             cluster.puppet(env | change | {"COLL_SOCKET": cluster.socket(host)})]
    send_all(ranks, "init")
    eventually(lambda: any(rank.has_answer(0) for rank in ranks), "one is refused")
    expect([rank for rank in ranks if rank.has_answer(0)], EINVAL, *words)


@everywhere
def test_missing_rank_is_named(cluster, placement):
    first, _, last = cluster.puppets(placement, COLL_TIMEOUT=1)
    do_all([first, last], "connect")
    send_all([first, last], "init")
    expect([first, last], ETIMEOUT, "rank 1")


def test_job_name_is_free_again_after_a_failed_start(cluster):
    environments = cluster.environments([0, 3], {})
    doomed = cluster.puppet(environments[0] | {"COLL_TIMEOUT": "0.2"})
    assert doomed.ask("init").code == ETIMEOUT
    doomed.kill()
    ranks = [cluster.puppet(env) for env in environments]
    do_all(ranks, "init")
    expect_working(ranks)


# ---- Ranks ----

@everywhere
def test_late_rank_is_named_at_the_timeout(cluster, placement):
    ranks = cluster.puppets(placement, COLL_TIMEOUT=2)
    do_all(ranks, "connect")
    do_all(ranks, "init")
    send_all(ranks[:2], "call", collective=Call.allreduce, count=8)
    expect(ranks[:2], ETIMEOUT, "rank 2")
    assert ranks[2].ask("call", collective=Call.barrier).code == ETIMEOUT


@everywhere
@sizes
@pytest.mark.parametrize("when", ["before", "awaited", "during"])
def test_killed_rank(cluster, placement, count, when):
    *survivors, victim = cluster.job(placement)
    bystanders = cluster.job(placement)
    call = dict(collective=Call.allreduce, count=count)
    if when == "before":
        victim.kill()
    send_all(survivors + [victim] * (when == "during"), "loop", **call)
    assert when == "before" or not survivors[0].has_answer(0.1)
    victim.kill()
    expect(survivors, EPEER, "rank 2")
    send_all(survivors, "call", collective=Call.barrier)
    expect(survivors, EPEER, "rank 2")
    do_all(survivors, "free")
    expect_working(bystanders)


@everywhere
def test_forked_child_does_not_keep_a_dead_rank_alive(cluster, placement):
    *survivors, victim = ranks = cluster.job(placement)
    do_all([victim], "fork")
    expect_working(ranks)
    victim.kill()
    send_all(survivors, "call", collective=Call.barrier)
    expect(survivors, EPEER, "rank 2")


@everywhere
@sizes
@pytest.mark.parametrize("collective", [Call.bcast, Call.reduce, Call.allreduce],
                         ids=lambda c: c.name)
def test_exit_after_the_last_call_is_no_fault(cluster, placement, collective, count):
    *others, leaver = cluster.job(placement)
    call = dict(collective=collective, count=count, root=2 if collective == Call.bcast else 0)
    leaver.send("call", **call)
    leaver.process.stdin.close()
    leaver.has_answer(0.05)  # it may be gone before the others even call
    do_all(others, "start", **call)
    others[0].send("wait")
    others[1].send("wait")
    expect(others + [leaver])
    assert leaver.process.wait() == 0
    send_all(others, "call", collective=Call.barrier)
    expect(others, EPEER, "rank 2")


@everywhere
def test_freed_communicator_fails_the_ranks_that_go_on(cluster, placement):
    ranks = cluster.job(placement)
    do_all(ranks, "split", into=1)
    do_all(ranks[2:], "free", comm=1)
    send_all(ranks[:2], "call", comm=1, collective=Call.barrier)
    expect(ranks[:2], EPEER, "rank 2")
    expect_working(ranks)


@everywhere
def test_abort_ends_calls_in_flight(cluster, placement):
    first, second, last = cluster.job(placement)
    do_all([first], "start", collective=Call.alltoall, count=2 * MIB)
    second.send("call", collective=Call.alltoall, count=2 * MIB)
    do_all([last], "abort")
    first.send("poll")
    expect([first, second], EABORTED, "rank 2")


@everywhere
def test_stopped_rank_stalls_only_its_own_job(cluster, placement):
    ranks, bystanders = cluster.job(placement), cluster.job(placement)
    call = dict(collective=Call.allreduce, count=capped(32 * MIB))
    ranks[2].send("call", **call)
    assert not ranks[2].has_answer(0.1)
    ranks[2].process.send_signal(signal.SIGSTOP)
    send_all(ranks[:2], "call", **call)
    do_all(bystanders, "call", **call)
    ranks[2].process.send_signal(signal.SIGCONT)
    expect(ranks)


@pytest.mark.skipif(SANITIZED, reason="a sanitizer holds on to freed memory")
@pytest.mark.deadline(600)
def test_jobs_killed_at_random_leave_nothing_behind(build):
    def use():
        files = {path: path.stat().st_size for path in cluster.directory.rglob("*")}
        return files, sum(cluster.memory(node, "RssAnon") for node in cluster.nodes)

    def kill_jobs(count, seed):
        cluster.run([0, 0, 1], "doomed", count, seed)
        for node in cluster.nodes:
            eventually(lambda: cluster.held(node) <= held[node], f"n{node} lets go")

    with Cluster(build, switched(2)) as cluster:
        held = [cluster.held(node) for node in cluster.nodes]
        kill_jobs(200, seed=1)  # fills the caches, and the record of dead jobs
        files, memory = use()
        kill_jobs(int(os.environ.get("KILLED_JOBS", 1000)), seed=2)
        eventually(lambda: use()[1] < memory + 512 * KIB, f"memory is back near {memory}")
        print("memory", memory, use()[1])
        assert use()[0] == files
        expect_working(cluster.job([0, 0, 1]))


# ---- Daemons ----

@pytest.mark.parametrize("topology, how, node", [
    (switched(4), signal.SIGKILL, 0), (switched(4), signal.SIGTERM, 2),
    (grid("torus", 2, 2), signal.SIGKILL, 2)], ids=["leader", "terminated", "torus"])
def test_lost_daemon_and_its_return(build, topology, how, node):
    with Cluster(build, topology) as cluster:
        ranks, bystanders = cluster.job(range(4)), cluster.job([1, 3])
        send_all(ranks, "loop", collective=Call.allreduce, count=MIB)
        assert not ranks[0].has_answer(0.1)
        cluster.kill(node, how)
        expect([ranks.pop(node)], EPEER, "daemon")
        expect(ranks, EPEER, f"n{node}")
        expect_working(bystanders)
        expect_working(cluster.job([3, 1]))
        assert not cluster.healthy(1)
        cluster.start(node)
        cluster.wait_healthy()
        expect_working(cluster.job(range(4)))


def test_timeout_and_abort_need_no_answer_from_the_daemon(build):
    with Cluster(build, switched(1)) as cluster:
        waiting, aborting, leaving = ranks = cluster.puppets([0, 0, 0], COLL_TIMEOUT=2)
        do_all(ranks, "connect")
        do_all(ranks, "init")
        connected, new = cluster.puppets([0, 0], COLL_TIMEOUT=1)
        do_all([connected], "connect")
        cluster.pause(0)
        waiting.send("call", collective=Call.barrier)
        aborting.send("abort")
        leaving.send("free")
        send_all([connected, new], "init")
        expect([waiting], ETIMEOUT)
        expect([aborting, leaving])
        assert aborting.ask("call", collective=Call.barrier).code == EABORTED
        expect([connected, new], ETIMEOUT, "daemon")
        cluster.resume(0)
        expect_working(cluster.job([0, 0]))


@pytest.mark.parametrize("topology, ends, node", [(grid("mesh", 3), [0, 2], 1),
                                                  (fat_tree(2, [2], [1], 1), [0, 1], 2)],
                         ids=["relay", "router"])
def test_job_that_is_cut_in_two(build, topology, ends, node):
    with Cluster(build, topology) as cluster:
        ranks = cluster.job(ends)
        send_all(ranks, "loop", collective=Call.allreduce, count=MIB)
        assert not ranks[0].has_answer(0.1)
        cluster.kill(node)
        expect(ranks, EPEER)


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0], [0, 2, 1]], ids=str)
def test_daemons_and_ranks_start_in_any_order(build, order):
    with Cluster(build, grid("mesh", 3), start=False) as cluster:
        ranks = cluster.puppets(range(3))
        for node in order:
            assert not ranks[order[0]].has_answer(0.2)
            cluster.start(node)
            ranks[node].send("init")
        expect(ranks)
        expect_working(ranks)


def test_daemon_with_another_key_stays_out(build):
    with Cluster(build, switched(3), start=False) as cluster:
        cluster.start(0)
        cluster.start(1, key=cluster.make_key("other"))
        cluster.start(2)
        expect_working(cluster.job([0, 2]))
        ranks = cluster.puppets([0, 1], COLL_TIMEOUT=1)
        send_all(ranks, "init")
        assert all(rank.answer().code != OK for rank in ranks)
        assert not cluster.healthy(0)
        assert "does not hold this daemon's cluster key" in cluster.log(0)
