"""What coll.h promises while nothing fails."""
import math
import random
import struct
import time

import pytest

from cluster import (ADDRESS, EINVAL, EMULATED, GIB, HEAP, KIB, MIB, OK, PATIENCE, SHARED,
                     TRANSPORT, Call, Cluster, Op, Type, capped, do_all, eventually, expect,
                     fat_tree, grid, switched)

PLACEMENTS = {"one-node": [1, 1, 1], "several": [0, 3, 0, 1]}
everywhere = pytest.mark.parametrize("placement", PLACEMENTS.values(), ids=PLACEMENTS)
pairs = pytest.mark.parametrize("placement", [[0, 0], [0, 1]], ids=PLACEMENTS)
huge = pytest.mark.skipif(EMULATED, reason="too large for an emulated device")


@everywhere
@pytest.mark.parametrize("name", [
    "zero_counts", "offsets", "every_operation", "bad_collectives", "bad_arguments", "from_id",
    "init_again", "many_communicators", "many_requests", "threads", "abort_from_thread", "forks",
    "wait_hook"])
def test_scenario(cluster, name, placement):
    cluster.run(placement, "scenario", name)


def test_example(collrun, build):
    done = collrun("-n", 4, "--topology", "torus:2x2", "--transport", TRANSPORT,
                   "--address", ADDRESS, build / "examples/allreduce")
    assert (done.returncode, done.stdout) == (0, "4 ranks: sum 6, mean 1.5\n"), done.stderr


def test_rank_in_namespaces_of_its_own(cluster, run):
    unshare = ["unshare", "--map-root-user", "--pid", "--ipc", "--net", "--mount-proc",
               "--kill-child"]
    if run(*unshare, "true").returncode:
        pytest.skip("this user cannot make namespaces")
    small_shm = ["sh", "-c", 'mount -t tmpfs -o size=64k none /dev/shm && exec "$0"']
    ranks = [cluster.puppet(env, unshare + small_shm)
             for env in cluster.environments([0, 0, 1], {})]
    do_all(ranks, "init")
    for memory in HEAP, SHARED:
        do_all(ranks, "call", collective=Call.allreduce, count=9 * MIB, memory=memory)


# ---- Numerics ----

def reduce_bytes(ranks, inputs, type, op):
    for rank, data in zip(ranks, inputs):
        rank.send("reduce_bytes", type=type, op=op, hex=data.hex())
    results = {answer.value for answer in expect(ranks)}
    assert len(results) == 1, "ranks got different bits"
    return bytes.fromhex(results.pop())


def pack(type, *values):
    if type == Type.BF16:
        return b"".join(struct.pack("<f", value)[2:] for value in values)
    letter = {Type.F16: "e", Type.F32: "f", Type.F64: "d"}[type]
    return struct.pack(f"<{len(values)}{letter}", *values)


@everywhere
@pytest.mark.parametrize("type", [Type.F16, Type.BF16, Type.F32, Type.F64], ids=lambda t: t.name)
def test_special_values_win_from_every_rank(cluster, placement, type):
    ranks = cluster.job(placement)
    for op, special, usual in [(Op.MIN, math.nan, 1), (Op.MAX, math.nan, 1), (Op.MIN, -0.0, 0.0),
                               (Op.MAX, 0.0, -0.0), (Op.MIN, -math.inf, 1), (Op.SUM, math.inf, 1)]:
        holders = range(len(ranks))
        inputs = [pack(type, *(special if holder == rank else usual for holder in holders))
                  for rank in holders]
        assert reduce_bytes(ranks, inputs, type, op) == pack(type, special) * len(ranks)


def test_short_floats_round_once(cluster):
    ranks = cluster.job([0, 1, 2, 3, 0, 1, 2, 3, 0])
    inputs = [pack(Type.BF16, 256)] + [pack(Type.BF16, 1)] * 8
    assert reduce_bytes(ranks, inputs, Type.BF16, Op.SUM) == pack(Type.BF16, 264)
    largest = pack(Type.F16, 65504)
    assert reduce_bytes(ranks, [largest] * 9, Type.F16, Op.AVG) == largest


def test_reproducible_sum_depends_only_on_the_values(build):
    draws = random.Random(1)
    columns = [[1e8, 1, -1e8, 1, 0, 0]] + [
        [draws.uniform(-1, 1) * 2 ** draws.randint(-20, 20) for _ in range(6)] for _ in range(99)]
    sums = {op: set() for op in (Op.SUM, Op.REPRODUCIBLE)}
    large = set()
    for topology in switched(1), switched(5), grid("torus", 3, 2), fat_tree(4, [4], [1], 1):
        with Cluster(build, topology) as cluster:
            for _ in range(2):
                ranks = cluster.job(draws.choices(range(topology.hosts), k=6))
                for op, results in sums.items():
                    before, after = draws.randrange(400), draws.randrange(400)
                    inputs = [pack(Type.F32, *[7] * before, *row, *[7] * after)
                              for row in draws.sample(list(zip(*columns)), 6)]
                    result = reduce_bytes(ranks, inputs, Type.F32, op)
                    results.add(result[4 * before:][:4 * len(columns)])
                large.update(answer.value for answer in do_all(
                    ranks, "call", collective=Call.allreduce, count=MIB + 9, type=Type.F32,
                    op=Op.REPRODUCIBLE, rounds=True, digest=True))
    assert len(sums[Op.REPRODUCIBLE]) == 1 and len(large) == 1
    assert len(sums[Op.SUM]) > 1, "these values do not tell orders apart"


def test_rerun_gives_the_same_bits(cluster):
    digests = set()
    for late in range(4):
        ranks = cluster.job([0, 3, 0, 1, 2, 0])
        for rank in ranks[late:] + ranks[:late]:
            rank.send("call", collective=Call.allreduce, count=300001, type=Type.F32, rounds=True,
                      digest=True)
            time.sleep(0.01)
        digests.update(answer.value for answer in expect(ranks))
    assert len(digests) == 1


# ---- Non-blocking calls ----

@pytest.mark.parametrize("placement, collective, count, memory", [
    ([0, 0], Call.allreduce, 64 * MIB, HEAP),
    ([0, 3], Call.allreduce, 256 * MIB, HEAP),
    ([0, 1], Call.allreduce, 64 * MIB, SHARED),
    ([0, 1, 0], Call.allreduce, 9 * MIB, SHARED),
    ([0, 1, 0], Call.alltoall, 8 * MIB, HEAP),
    ([0, 1, 3], Call.bcast, 16 * MIB, HEAP),
    ([0, 1, 0], Call.allreduce, 8, HEAP),
])
def test_calls_advance_while_the_application_makes_none(cluster, placement, collective, count,
                                                        memory):
    *idle, busy = cluster.job(placement)
    call = dict(collective=collective, count=capped(count), memory=memory)
    do_all(idle + [busy], "start", **call)  # and now they block, reading their pipes
    do_all([busy], "wait")
    do_all(idle, "wait")


@pytest.mark.parametrize("collective", Call, ids=lambda call: call.name)
def test_idle_ranks_hold_up_no_blocking_call(cluster, collective):
    draws = random.Random(int(collective))
    for placement in [0, 0, 0], [0, 1, 0], [0, 0, 1]:
        ranks = cluster.job(placement)
        for count in 8, 64 * KIB, 64 * KIB, 5 * MIB:
            call = dict(collective=collective, count=count, root=draws.randrange(3), seed=count)
            busy, *idle = draws.sample(ranks, 3)
            print(placement, call, "busy:", ranks.index(busy))
            for rank in draws.sample(ranks, 3):
                rank.send("call" if rank is busy else "start", memory=draws.randrange(2),
                          in_place=draws.randrange(2), **call)
            expect(idle + [busy])
            do_all(idle, "wait")


@everywhere
@pytest.mark.parametrize("calls, count", [(60, 8), (6, 5 * MIB)])
def test_many_calls_advance_beside_idle_ranks(cluster, placement, calls, count):
    busy, *idle = cluster.job(placement)
    for slot in range(calls):
        do_all(idle, "start", slot=slot, collective=Call.allreduce, count=count, seed=slot)
    for slot in range(calls):
        do_all([busy], "call", collective=Call.allreduce, count=count, seed=slot)
    for slot in range(calls):
        do_all(idle, "wait", slot=slot)


@pairs
def test_unfinished_request(cluster, placement):
    early, late = cluster.job(placement)
    do_all([early], "start", collective=Call.barrier)
    assert early.ask("test")[:2] == (OK, "running")
    assert early.ask("free").code == EINVAL
    do_all([late], "call", collective=Call.barrier)
    eventually(lambda: early.ask("test")[:2] == (OK, "done"), "the barrier ends")
    do_all([early, late], "free")


@pairs
@pytest.mark.parametrize("count", [8, 9 * MIB])
def test_event_loop(cluster, placement, count):
    early, late = ranks = cluster.job(placement)
    do_all([early], "start", collective=Call.allreduce, count=count)
    early.send("poll")
    assert not early.has_answer(0.3)
    do_all([late], "start", collective=Call.allreduce, count=count)
    late.send("poll")
    wakeups = int(expect(ranks)[0].value)
    assert wakeups < 20 + count // (4 * KIB), "the descriptor is readable with nothing to report"


@huge
def test_calls_past_the_staging_quota(cluster):
    ranks = cluster.job([0, 1])
    do_all(ranks, "start", collective=Call.allreduce, count=GIB + 1, in_place=True)
    do_all(ranks, "poll")


# ---- Sizes and costs ----

def available_memory():
    with open("/proc/meminfo") as lines:
        return next(int(line.split()[1]) * KIB for line in lines if "MemAvailable" in line)


@huge
@pytest.mark.deadline(400)
@pytest.mark.parametrize("placement, count, memories", [
    ([0, 0], 2**31 + 5, [HEAP, HEAP]),
    ([0, 1], 2**32 + 5, [HEAP, SHARED]),
], ids=PLACEMENTS)
def test_past_32_bits(cluster, placement, count, memories):
    if available_memory() < 10 * GIB:
        pytest.skip("needs 10 GiB of free memory")
    ranks = cluster.job(placement)
    for rank, memory in zip(ranks, memories):
        rank.send("call", collective=Call.allreduce, type=Type.U8, count=count, memory=memory,
                  in_place=True)
    expect(ranks, seconds=5 * PATIENCE)


@huge
def test_daemon_memory_does_not_grow_with_the_message(build):
    with Cluster(build, grid("mesh", 3)) as cluster:
        early, late = ranks = cluster.job([0, 2])
        for collective in Call.allreduce, Call.bcast:
            call = dict(collective=collective, count=256 * MIB, in_place=True)
            early.send("call", **call)
            assert not early.has_answer(0.5)
            late.send("call", **call)
            expect(ranks)
        assert max(cluster.memory(node, "VmHWM") for node in cluster.nodes) < 96 * MIB
