"""coll_shrink, coll_agree and coll_failed_ranks, and the example that trains through failures."""
import os
import random
import re
import signal
import subprocess
import time

import pytest

from cluster import (EABORTED, EMISMATCH, EPEER, ETIMEOUT, OK, Call, do_all, eventually, expect,
                     expect_survivors, expect_working, numbers, send_all, shrink)
from test_launchers import mpirun

SEEDS = range(int(os.environ.get("SURVIVAL_SEEDS", 5)))
STEPS = 300
PLACEMENTS = {"one-node": [1, 1, 1, 1], "several": [0, 2, 0, 3]}
everywhere = pytest.mark.parametrize("placement", PLACEMENTS.values(), ids=PLACEMENTS)


@everywhere
def test_without_a_failure_all_survive(cluster, placement):
    ranks = cluster.job(placement)
    shrink(ranks, failed=[])
    expect_working(ranks)


@everywhere
def test_agreement_is_the_and_of_the_survivors(cluster, placement):
    ranks = cluster.job(placement)
    for failed, agreed in ([], 0b110000), ([0], 0b110001), ([0, 1], 0b110011):
        for rank in failed:
            ranks[rank].kill()
        for rank in range(len(failed), 4):
            ranks[rank].send("agree", flags=0b111111 ^ 1 << rank)
        for answer in expect(ranks[len(failed):]):
            assert numbers(answer) == [agreed, 4, *failed]


@everywhere
@pytest.mark.parametrize("code", [EMISMATCH, EABORTED])
def test_shrink_replaces_a_communicator_that_lost_no_rank(cluster, placement, code):
    ranks = cluster.job(placement)
    if code == EABORTED:
        do_all(ranks[:1], "abort")
    for count, rank in enumerate(ranks, 1):
        rank.send("call", collective=Call.allreduce, count=count)
    expect(ranks, code)
    shrink(ranks, failed=[])


@everywhere
@pytest.mark.parametrize("victim", [0, 2])
def test_shrink_outlasts_deaths_among_those_who_wait_and_those_awaited(cluster, placement, victim):
    *early, late = cluster.job(placement)
    send_all(early, "shrink", into=1)
    cluster.await_state(late, "recovering")
    early.pop(victim).kill()
    assert not early[0].has_answer(0.1)
    late.kill()
    expect_survivors(early, failed=[victim, 3])


@pytest.mark.parametrize("seed", SEEDS)
def test_survivors_get_one_communicator_whenever_others_die(cluster, seed):
    choice = random.Random(seed)
    ranks = cluster.job([choice.randrange(4) for _ in range(7)])
    victims = choice.sample(range(7), 3)
    survivors = [puppet for rank, puppet in enumerate(ranks) if rank not in victims]
    send_all(ranks, "shrink", into=1)
    for victim in victims:
        time.sleep(choice.random() ** 3 / 200)
        ranks[victim].kill()
    views = {tuple(numbers(answer)[1:]) for answer in expect(survivors)}
    ((size, *failed),) = views
    assert set(failed) <= set(victims) and size == 7 - len(failed)
    # Those who died too late to be left out fail the new communicator as any rank would.
    send_all(survivors, "call", comm=1, collective=Call.barrier)
    expect(survivors, OK if size == 4 else EPEER)
    do_all(survivors, "shrink", comm=1, into=2)
    expect_working(survivors, comm=2)


@everywhere
@pytest.mark.parametrize("verb", ["shrink", "agree"])
def test_abort_from_a_thread_ends_only_its_own_wait_for_survivors(cluster, placement, verb):
    impatient, *patient, late = cluster.job(placement)
    do_all([impatient], "arm_abort")
    send_all([impatient, *patient], verb, into=1)
    eventually(lambda: cluster.groups(late)[0]["ranks"][0].get("recovering"), "rank 0 waits")
    impatient.process.send_signal(signal.SIGUSR2)
    expect([impatient], EABORTED, "coll_abort")
    do_all([impatient], "free")
    late.send(verb, into=1)
    assert all(numbers(answer)[2:] == [0] for answer in expect([*patient, late]))


def test_timeout_ends_a_wait_for_survivors(cluster):
    *ranks, _ = cluster.job([0, 3, 3], COLL_TIMEOUT=2)
    send_all(ranks, "shrink", into=1)
    expect(ranks, ETIMEOUT, "survivors")


# ---- The example ----

def weights(output):
    return re.findall(r"weights (\w+)", output)


@pytest.fixture(scope="module")
def undisturbed(collrun, build):
    (digest,) = weights(collrun("-n", 1, build / "examples/train", STEPS).stdout)
    assert [digest] != weights(collrun("-n", 1, build / "examples/train", STEPS - 1).stdout)
    return digest


def train(cluster, placement, kills):
    """'kills' lists (step, rank). Gives the ranks and all their output."""
    reading, writing = os.pipe()
    ranks = cluster.launch(placement, cluster.build / "examples/train", STEPS, stdout=writing,
                           stderr=writing)
    os.close(writing)
    output = ""
    with open(reading) as lines:
        for line in lines:
            output += line
            while kills and line.startswith("step") and int(line.split()[1]) >= kills[0][0]:
                ranks[kills.pop(0)[1]].kill()
                time.sleep(random.random() / 500)
    return ranks, output


def test_training_ends_with_the_same_weights_whoever_is_killed(cluster, undisturbed):
    recoveries = 0
    for seed in SEEDS:
        choice = random.Random(seed)
        victims = choice.sample(range(7), 3)
        steps = sorted(choice.choices([0, choice.randrange(STEPS), STEPS * 9 // 10], k=3))
        ranks, output = train(cluster, choice.choices(range(4), k=7), list(zip(steps, victims)))
        assert all(ranks[r].wait() == 0 for r in range(7) if r not in victims), (seed, output)
        assert len(weights(output)) >= 4 and set(weights(output)) == {undisturbed}, (seed, output)
        recoveries += "lost rank" in output
    assert recoveries


def test_training_stops_without_a_majority(cluster):
    ranks = cluster.launch([0, 1], cluster.build / "examples/train", 10**9, stdout=subprocess.PIPE,
                           stderr=subprocess.PIPE)
    assert ranks[0].stdout.readline().startswith(b"step 0")
    ranks[0].kill()
    assert ranks[1].wait() == 1 and b"only 1 of 2" in ranks[1].stderr.read()


KEEP_GOING = {"collrun": ["--keep-going"], "openmpi": ["--enable-recovery"],
              "mpich": ["-disable-auto-cleanup", "sh", "-c", '"$@"; exit', "sh"]}


@pytest.mark.parametrize("launcher", KEEP_GOING)
def test_launcher_keeps_survivors_alive(collrun, build, undisturbed, launcher):
    launch = [] if launcher == "collrun" else mpirun(launcher).split()
    # Rank 0 kills itself when it reports its first step, and the others outlast a launcher's grace.
    script = f"""
        if [ "${{COLL_RANK:-${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}}}}" = 0 ]
        then exec {build}/examples/train {STEPS} > >(read -r; kill -KILL $$)
        else output=$({build}/examples/train {STEPS}); sleep 2; echo "$output"
        fi"""
    done = collrun("--topology", "mesh:2", *launch, "-n", 3, *KEEP_GOING[launcher], "bash", "-c",
                   script)
    assert weights(done.stdout).count(undisturbed) == 2, done.stdout + done.stderr
