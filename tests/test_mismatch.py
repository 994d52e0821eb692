"""Ranks that disagree about a call get an error that says so, and no data."""
import random
import re
import time

import pytest

from cluster import (EINVAL, EMISMATCH, MIB, OK, SHARED, SLOWNESS, Call, Op, Type, do_all, expect,
                     expect_working, send_all)

PLACEMENTS = {"one-node": [2, 2, 2, 2], "odd-alone": [0, 1, 3, 0], "odd-shares": [3, 1, 1, 0]}
ODD = 2
LARGE = 5 * MIB // 4

everywhere = pytest.mark.parametrize("placement", PLACEMENTS.values(), ids=PLACEMENTS)


def call(collective, count=8, **more):
    return dict(collective=collective, count=count, type=Type.I32) | more


def case(name, usual, change, *words):
    return pytest.param(usual, usual | change, words, id=name)


CASES = [
    case("count", call(Call.allreduce), dict(count=9), "count 8", "count 9"),
    case("count-large", call(Call.allreduce, LARGE), dict(count=LARGE + 1), str(LARGE + 1)),
    case("count-shared", call(Call.allgather, LARGE, memory=SHARED), dict(count=LARGE - 1)),
    case("count-zero", call(Call.allreduce), dict(count=0), "count 0"),
    case("other-plan", call(Call.allreduce), dict(count=LARGE), "count 8", str(LARGE)),
    case("type", call(Call.alltoall), dict(type=Type.F32), "i32", "f32"),
    case("type-large", call(Call.bcast, LARGE), dict(type=Type.U32), "i32", "u32"),
    case("type-scan", call(Call.scan), dict(type=Type.U32), "i32", "u32"),
    case("op", call(Call.reduce), dict(op=Op.MAX), "sum", "max"),
    case("op-large", call(Call.allreduce, LARGE, in_place=True), dict(op=Op.MIN), "sum", "min"),
    case("two-roots", call(Call.bcast), dict(root=ODD), "root 0", "root 2"),
    case("no-root", call(Call.gather, root=ODD), dict(root=1), "root 1", "root 2"),
    case("root-large", call(Call.scatter, LARGE, memory=SHARED), dict(root=3), "root 3"),
    case("kind", call(Call.allreduce), dict(collective=Call.barrier), "allreduce", "barrier"),
    case("kind-alike", call(Call.scan), dict(collective=Call.exscan), "exscan"),
    case("kind-large", call(Call.bcast, LARGE), dict(collective=Call.reduce), "bcast", "reduce"),
    case("allgatherv", call(Call.allgatherv), dict(odd_counts=True), "allgatherv"),
    case("reduce_scatterv", call(Call.reduce_scatterv, LARGE), dict(odd_counts=True)),
]


def receives_nothing(rank, made):
    root = rank == made.get("root", 0)
    return {Call.bcast: root, Call.reduce: not root, Call.gather: not root,
            Call.gatherv: not root, Call.exscan: rank == 0}.get(made["collective"], False)


def make_calls(ranks, calls):
    for rank, made in zip(ranks, calls):
        rank.send("call", together=True, **made)  # or one against one might be all that is known
        rank.send("call", collective=Call.barrier)


def sentences(ranks, calls):
    """The puppets check that a failed call wrote nothing."""
    for number, (rank, made) in enumerate(zip(ranks, calls)):
        first, later = rank.answer(), rank.answer()
        assert first.code == EMISMATCH or (first.code == OK and receives_nothing(number, made))
        assert later.code == EMISMATCH
        yield from (answer.sentence for answer in (first, later) if answer.code)


def named_ranks(sentence):
    return [int(number) for number in re.findall(r"\brank (\d+)", sentence)]


def sentences_everywhere(cluster, calls):
    """A mismatch takes a moment to be noticed, so the placements run side by side."""
    jobs = [cluster.job(placement) for placement in PLACEMENTS.values()]
    for ranks in jobs:
        expect_working(ranks)
        make_calls(ranks, calls)
    for ranks in jobs:
        yield from sentences(ranks, calls)
        do_all(ranks, "free")


@pytest.mark.parametrize("usual, odd, words", CASES)
def test_odd_rank_is_named(cluster, usual, odd, words):
    for sentence in sentences_everywhere(cluster, [usual, usual, odd, usual]):
        named = named_ranks(sentence)
        assert named[0] == ODD and len(set(named)) > 1, sentence
        assert all(word in sentence for word in words), sentence


@pytest.mark.parametrize("count", [8, LARGE])
@pytest.mark.parametrize("collective", [Call.gatherv, Call.scatterv, Call.alltoallv],
                         ids=lambda c: c.name)
def test_sender_and_receiver_disagree(cluster, collective, count):
    usual = call(collective, count)
    calls = [usual] * 4
    calls[ODD] = usual | dict(odd_counts=True)
    for sentence in sentences_everywhere(cluster, calls):
        assert ODD in named_ranks(sentence) and collective.name in sentence, sentence


def test_rank_0_can_be_the_odd_one(cluster):
    calls = [call(Call.allreduce, 9)] + [call(Call.allreduce)] * 3
    for sentence in sentences_everywhere(cluster, calls):
        assert named_ranks(sentence)[0] == 0, sentence


def draw_calls(draws, size):
    """Equal-count calls, of which one differs from the others in one argument that it has."""
    usual = call(Call(draws.randint(Call.bcast, Call.reduce_scatter)), root=draws.randrange(size),
                 count=draws.choice([1, 30, 1024, 1025, 40000, LARGE // size, LARGE]))
    changes = [dict(count=usual["count"] * 2), dict(count=1 + usual["count"] % 1000),
               dict(type=Type.F64), dict(collective=Call((usual["collective"] + 4) % 11))]
    if usual["collective"] in (Call.bcast, Call.reduce, Call.gather, Call.scatter):
        changes += [dict(root=(usual["root"] + 1) % size)] * 2
    calls = [usual | draws.choice(changes)] + [usual] * (size - 1)
    return [made | dict(memory=draws.randrange(2), in_place=draws.randrange(2))
            for made in draws.sample(calls, size)]


@pytest.mark.parametrize("seed", range(3))
def test_drawn_mismatches(cluster, seed):
    draws = random.Random(seed)
    jobs = []
    for _ in range(12):
        placement = draws.choices(range(4), k=draws.randint(2, 6))
        jobs.append((placement, cluster.job(placement), draw_calls(draws, len(placement))))
        make_calls(*jobs[-1][1:])
    for placement, ranks, calls in jobs:
        print(placement, calls)
        assert all(len(set(named_ranks(sentence))) > 1 for sentence in sentences(ranks, calls))


@everywhere
def test_skipped_call(cluster, placement):
    ranks = cluster.job(placement)
    others = ranks[:ODD] + ranks[ODD + 1:]
    do_all(ranks, "start", slot=0, **call(Call.allreduce, LARGE))
    do_all(others, "start", slot=1, **call(Call.allgather))
    send_all(ranks, "call", **call(Call.allreduce))
    expect(ranks, EMISMATCH)
    send_all(others, "wait", slot=1)
    expect(others, EMISMATCH, f"rank {ODD}", "allgather", "allreduce")
    do_all(ranks, "wait", slot=0)


@everywhere
def test_late_rank_is_waited_for_and_then_checked(cluster, placement):
    ranks = cluster.job(placement)
    send_all(ranks[:-1], "call", **call(Call.allreduce))
    assert not ranks[0].has_answer(0.7)
    began = time.monotonic()
    ranks[-1].send("call", **call(Call.gather, 9, root=3))
    expect(ranks, EMISMATCH, "rank 3")
    assert time.monotonic() - began < 2 * SLOWNESS


@everywhere
def test_bad_input_fails_the_peers_too(cluster, placement):
    bad, *others = ranks = cluster.job(placement)
    do_all(ranks, "split", into=1)
    assert bad.ask("call", comm=1, bad_input=True, **call(Call.allreduce)).code == EINVAL
    send_all(ranks, "call", comm=1, **call(Call.allreduce))
    expect(others + [bad], EMISMATCH, "rank 0", "invalid")
    expect_working(ranks)
