"""collctl jobs and collctl abort, on real daemons."""
import json
import os
import signal
import socket

import pytest

from cluster import (EABORTED, EPEER, OK, Call, Cluster, Type, do_all, eventually, expect,
                     expect_working, send_all, switched)
from users import NOBODY, STRANGER, as_root, user

SUM = dict(collective=Call.allreduce, count=8, type=Type.F32)


def jobs(cluster, *arguments, **options):
    return cluster.ask("jobs", *arguments, **options)["jobs"]


def test_stuck_job_names_its_late_ranks(cluster):
    ranks = cluster.job([0, 1, 1, 3])
    do_all(ranks, "call", collective=Call.barrier)
    assert [group["state"] for group in cluster.groups(ranks[0])] == ["running"]
    late = ranks.pop(2)
    late.process.send_signal(signal.SIGSTOP)
    send_all(ranks, "call", **SUM)
    cluster.await_state(late, "waiting")
    for node in cluster.nodes:
        (group,) = cluster.groups(late, node)
        assert (group["size"], group["call"], group["missing"]) == (4, 2, "")
        assert group["seconds"] >= 1
        assert group["view"] == {"number": 0, "routers": False, "avoided": []}
        assert [(r["node"], r["made"], r["late"]) for r in group["ranks"]] == [
            ("n0", 2, False), ("n1", 2, False), ("n1", 1, True), ("n3", 2, False)]
    text = cluster.collctl("jobs", node=2).stdout
    assert f"rank 2 on n1 (pid {late.process.pid}): late, stopped, after call 1, barrier" in text
    assert "ranks 0-1,3 on n[0-1,3]: in call 2, allreduce(count 8, f32, sum)" in text

    late.process.send_signal(signal.SIGCONT)
    late.send("call", **SUM)
    expect([*ranks, late])
    cluster.await_state(late, "running")


def test_job_that_cannot_form_names_its_missing_ranks(cluster):
    environments = cluster.environments([0, 1, 1, 1, 3, 3], {})
    ranks = [cluster.puppet(environments[rank]) for rank in (0, 4)]
    send_all(ranks, "init")
    eventually(lambda: [g["missing"] for g in cluster.groups(ranks[0])] == ["1-3,5"], "both wait")
    assert "ranks 1-3,5: not arrived" in cluster.collctl("jobs").stdout


@pytest.mark.parametrize("placement", [[1, 1], [0, 3]], ids=str)
def test_dead_job_keeps_its_last_calls(cluster, placement):
    survivor, victim = ranks = cluster.job(placement)
    do_all(ranks, "call", **SUM)
    victim.kill()
    survivor.send("call", collective=Call.barrier)
    expect([survivor], EPEER)
    cluster.await_state(victim, "failed")
    survivor.kill()
    eventually(lambda: "view" not in cluster.groups(victim)[0], "the group is gone")
    cluster.await_state(victim, "died")
    assert f"(pid {victim.process.pid}) exited" in cluster.collctl("jobs").stdout
    assert ": exited after call 1, allreduce(count 8," in cluster.collctl("jobs", victim.job).stdout
    assert cluster.collctl("abort", victim.job).returncode == 1


def test_job_that_ended_well_is_not_listed(cluster):
    tidy, hasty = cluster.job([0, 3]), cluster.job([0, 3])
    do_all(tidy, "free")
    for rank in hasty:
        rank.kill()
    eventually(lambda: not cluster.groups(tidy[0]), "it is forgotten")
    cluster.await_state(hasty[0], "ended")
    assert f"{hasty[0].job}," not in cluster.collctl("jobs").stdout


def slurm_step(cluster, job, step):
    ranks = [cluster.puppet(dict(
        COLL_SOCKET=cluster.socket(rank), SLURM_JOB_ID=job, SLURM_STEP_ID=step, SLURM_PROCID=rank,
        SLURM_STEP_NUM_TASKS=2, SLURM_NTASKS=2)) for rank in range(2)]
    do_all(ranks, "init")
    return ranks


def test_slurm_ids_name_jobs_and_all_their_communicators(cluster):
    first, second, other = (slurm_step(cluster, *ids) for ids in [(471, 0), (471, 1), (4711, 0)])
    do_all(first, "split", into=1)
    do_all(first, "shrink", into=2)
    for number, rank in enumerate(first):
        rank.send("create", id=9, rank=number, size=2, into=3)
    expect(first)
    assert [(job["label"], len(job["groups"])) for job in jobs(cluster, "471")] == [
        ("slurm 471.0", 4), ("slurm 471.1", 1)]
    (step,) = jobs(cluster, "471.1")
    assert [job["label"] for job in jobs(cluster, step["id"])] == ["slurm 471.1"]

    assert cluster.collctl("abort", "471", node=3).stdout.count("aborted slurm 471.") == 2
    for ranks, comm in [(second, 0), *((first, comm) for comm in range(4))]:
        send_all(ranks, "call", comm=comm, collective=Call.barrier)
        expect(ranks, EABORTED, "collctl abort")
    expect_working(other)


def test_slurm_ids_find_what_another_launcher_started(cluster):
    """The second rank was reached by ssh, and knows nothing of the allocation."""
    allocation = dict(SLURM_JOB_ID=914, SLURM_ARRAY_JOB_ID=911, SLURM_ARRAY_TASK_ID=3)
    ranks = [cluster.puppet(dict(COLL_SOCKET=cluster.socket(rank), RANK=rank, WORLD_SIZE=2,
                                 MASTER_ADDR="head", MASTER_PORT=29500, **known))
             for rank, known in enumerate([allocation, {}])]
    do_all(ranks, "init")
    for name in "914", "911", "911_3", "head:29500":
        (job,) = jobs(cluster, name, node=1)
        assert job["label"] == "torchrun head:29500 (slurm 914 911_3)"
    for name in "91", "911_4", "3", "":
        assert cluster.collctl("jobs", name).returncode == 1


@pytest.mark.parametrize("verb, state", [("init", "forming"), ("split", "waiting"),
                                         ("shrink", "recovering"), ("agree", "recovering")])
def test_abort_ends_every_kind_of_wait(cluster, verb, state):
    *ranks, late = (cluster.puppets if verb == "init" else cluster.job)([0, 3, 3])
    if state == "recovering":
        do_all(ranks[:1], "abort")
    do_all(ranks, "connect")
    send_all(ranks, verb, into=1)
    eventually(lambda: [(group["state"], sum(not rank["late"] for rank in group["ranks"]))
                        for group in cluster.groups(late)] == [(state, 2)], "both wait")
    result = json.loads(cluster.collctl("--json", "abort", late.job, node=2).stdout)
    assert [job["label"] for job in result["aborted"]] == [late.job] and result["silent"] == []
    expect(ranks, EABORTED, "collctl abort")
    if verb != "init":
        assert late.ask("shrink", into=1).code == EABORTED


@as_root
def test_users_see_and_abort_only_their_own_jobs(cluster):
    def start(uid, name):
        ranks = [cluster.puppet(env | {"COLL_JOB": name}, user(uid))
                 for env in cluster.environments([0, 3], {})]
        do_all(ranks, "init")
        return ranks

    mine, theirs, dead = start(NOBODY, "same"), start(STRANGER, "same"), start(STRANGER, "dead")
    for rank in dead:
        rank.kill()
    cluster.await_state(dead[0], "ended")
    assert [job["uid"] for job in jobs(cluster, wrapper=user(NOBODY))] == [NOBODY]
    (foreign,) = jobs(cluster, "same", "--user", str(STRANGER))
    assert cluster.collctl("abort", foreign["id"], wrapper=user(NOBODY)).returncode == 1
    for verb in "abort", "tree":
        assert "choose with --user" in cluster.collctl(verb, "same").stderr
    expect_working(mine)

    cluster.collctl("abort", "same", node=1, wrapper=user(NOBODY)).check_returncode()
    assert mine[0].ask("call", collective=Call.barrier).code == EABORTED
    expect_working(theirs)
    cluster.collctl("abort", "same", "--user", str(STRANGER)).check_returncode()
    assert theirs[0].ask("call", collective=Call.barrier).code == EABORTED


@as_root
@pytest.mark.parametrize("uid, code", [(NOBODY, OK), (0, EABORTED)])
def test_daemons_check_the_owner_themselves(cluster, uid, code):
    """collctl asks only for what it may, so its request is recorded and sent with another verb."""
    ranks = cluster.job([0, 3])
    verb = b"abort " + jobs(cluster, ranks[0].job)[0]["id"].encode()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as recorder:
        recorder.bind(str(cluster.socket(f"recorder{uid}")))
        recorder.listen()
        cluster.spawn(cluster.build / "bin/collctl", "--socket", recorder.getsockname(), "jobs")
        with recorder.accept()[0] as connection:
            request = connection.recv(4096).replace(b"jobs".ljust(len(verb), b"\0"), verb)
    cluster.directory.chmod(0o711)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
        os.seteuid(uid)
        try:
            client.connect(str(cluster.socket(1)))
        finally:
            os.seteuid(0)
        client.send(request)
        assert client.recv(4) == bytes(4)
    send_all(ranks, "call", collective=Call.barrier)
    expect(ranks, code)


def test_label_stays_text(cluster):
    cluster.job([0], COLL_JOB='a"\x1b[2J\n\udcff')
    assert 'a"\x1b[2J\n?' in [job["label"] for job in jobs(cluster)]
    text = cluster.collctl("jobs").stdout
    assert 'a"' in text and "\x1b" not in text


@pytest.mark.parametrize("verb", ["jobs", "abort"])
def test_unknown_job(cluster, verb):
    result = cluster.collctl(verb, "absent")
    assert result.returncode == 1 and "'absent'" in result.stderr


def test_many_ranks_and_communicators_fit_a_screen(cluster):
    ranks = cluster.job([rank // 12 for rank in range(48)])
    for comm in range(1, 4):
        do_all(ranks, "split", into=comm, color=0)
    do_all(ranks, "shrink", into=4)
    send_all(ranks[::2], "call", **SUM)
    cluster.await_state(ranks[0], "waiting")
    lines = cluster.collctl("jobs", "--user", str(os.geteuid())).stdout.splitlines()
    assert lines[0].startswith(ranks[0].job) and "1 more communicator" in lines[8]
    assert f"rank 1 is pid {ranks[1].process.pid} on n0" in lines[3]
    assert max(map(len, lines[:9])) < 160


def test_silent_nodes_are_named(build):
    with Cluster(build, switched(4)) as cluster:
        ranks = cluster.job([0, 1, 2])
        cluster.kill(3)
        cluster.pause(2)
        result = cluster.collctl("--json", "jobs")
        answer = json.loads(result.stdout)
        assert answer["silent"] == ["n2", "n3"] and "did not answer: n[2-3]" in result.stderr
        assert answer["jobs"][0]["groups"][0]["missing"] == "2"
        assert "n[2-3]" in cluster.collctl("abort", ranks[0].job).stderr
        assert ranks[1].ask("call", collective=Call.barrier).code in (EABORTED, EPEER)
