"""collctl links, top and tree JOB on real daemons, and what all the watching verbs share."""
import collections
import contextlib
import fcntl
import json
import os
import pty
import struct
import subprocess
import termios
import time

import pytest

from cluster import (MIB, Call, Cluster, Type, do_all, eventually, expect, fat_tree, grid,
                     repeating, send_all)
from users import NOBODY, as_root, user


def glance(cluster, **options):
    return cluster.ask("top", "--interval", "0.3s", **options)


# ---- links ----

def test_links_have_counters_and_load_from_any_node(cluster):
    ranks = cluster.job([2, 3])
    do_all(ranks, "call", collective=Call.bcast, count=4 * MIB, type=Type.U8)
    links = {(link["from"], link["to"]): link for link in cluster.ask("links")["links"]}
    assert len(links) == 8 and links["n2", "n3"]["bytes_sent"] >= 4 * MIB
    assert links["n3", "n2"]["bytes_received"] >= 4 * MIB

    def load(link):
        return next(each["sending"] for each in cluster.ask("links", link[0])["links"]
                    if (each["from"], each["to"]) == link)

    with repeating(lambda: do_all(ranks, "call", collective=Call.bcast, count=MIB, type=Type.U8)):
        eventually(lambda: load(("n2", "n3")) > MIB, "the load shows")
        busiest = cluster.collctl("links").stdout.split("Busiest elsewhere:")[1]
        assert busiest.splitlines()[2].split()[:2] == ["n2", "n3"]
        assert [(link["from"], link["to"]) for link in glance(cluster)["links"]][0] == ("n2", "n3")
    assert load(("n0", "n1")) < MIB / 10


def test_links_of_chosen_nodes(cluster):
    assert {link["from"] for link in cluster.ask("links", "N[1,3]")["links"]} == {"n1", "n3"}
    assert {link["from"] for link in cluster.links(2)} == {"n2"}
    assert "did you mean 'n1'" in cluster.collctl("links", "m1").stderr


@pytest.mark.parametrize("arguments, says", [
    (["links", "n[1-"], "n[1-"), (["links", "--local", "n0"], "keep one"),
    (["top", "--interval", "1ms"], "from 0.1s"), (["top", "--interval", "soon"], "soon"),
    (["top", "--count", "0"], "--count"), (["tree", "job", "--bytes", "4"], "--call"),
    (["tree", "job", "--topology", "mesh:2"], "its daemons' graph"),
    (["tree", "--call", "1"], "tree JOB")])
def test_wrong_usage(collctl, arguments, says):
    assert says in collctl(*arguments, status=2)


# ---- top ----

@pytest.mark.parametrize("placement", [[0, 1, 2, 3], [1, 1, 1]], ids=str)
def test_top_finds_the_rank_that_is_always_last(cluster, placement):
    ranks = cluster.job(placement)
    late = ranks[2]

    def step():
        send_all([rank for rank in ranks if rank is not late], "call", collective=Call.barrier)
        time.sleep(0.05)
        late.send("call", collective=Call.barrier)
        expect(ranks)

    with repeating(step):
        eventually(lambda: glance(cluster)["stragglers"], "it shows")
        eventually(lambda: 1 < glance(cluster)["jobs"][0]["calls_per_second"] < 21, "calls count")
        frame = glance(cluster, node=3)
        text = cluster.collctl("top", "--interval", "0.1s").stdout
    (straggler,), (job,) = frame["stragglers"], frame["jobs"]
    assert (straggler["rank"], straggler["node"], straggler["pid"]) == (
        2, f"n{placement[2]}", late.process.pid)
    assert (job["label"], job["ranks"]) == (late.job, len(ranks))
    assert str(late.process.pid) in text.split("STRAGGLER")[1] and "\x1b" not in text


def test_ranks_that_take_turns_are_no_stragglers(cluster):
    ranks = collections.deque(cluster.job([0, 1, 2, 3]))

    def step():
        ranks.rotate()
        send_all(list(ranks)[1:], "call", collective=Call.barrier)
        time.sleep(0.02)
        ranks[0].send("call", collective=Call.barrier)
        expect(ranks)

    with repeating(step):
        eventually(lambda: (frame := cluster.ask("top"))["jobs"][0]["inside"] > 0.3
                   and not frame["stragglers"], "all wait alike")


def on_terminal(cluster, *arguments, lines=24, env=None):
    master, slave = pty.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", lines, 100, 0, 0))
    process = cluster.spawn(cluster.build / "bin/collctl", "--socket", cluster.socket(0),
                            *arguments, env={"TERM": "xterm", "NO_COLOR": "", **(env or {})},
                            stdout=slave)
    os.close(slave)
    output = b""
    with contextlib.suppress(OSError), open(master, "rb", buffering=0) as screen:
        while part := screen.read(4096):
            output += part
            if output.count(b"\x1b[J") > 2:
                process.terminate()
    return output.decode()


def test_top_redraws_a_terminal_and_fits_it(cluster):
    for _ in range(12):
        cluster.job([0])
    frames = on_terminal(cluster, "top", "--interval", "0.1s", lines=12).split("\x1b[H\x1b[J")
    assert len(frames) > 3 and "more; --json" in frames[1] and frames[1].count("\n") < 12


@pytest.mark.parametrize("verb", ["status", "links", "jobs", "top --count 1 --interval 0.1s"])
def test_colour_only_on_a_terminal(cluster, verb):
    cluster.job([0])
    assert "\x1b[0m" in on_terminal(cluster, *verb.split())
    assert "\x1b[0m" not in on_terminal(cluster, *verb.split(), env={"NO_COLOR": 1})
    assert "\x1b" not in cluster.collctl(*verb.split()).stdout


# ---- tree JOB ----

def carried(cluster):
    return collections.Counter({frozenset((link["from"], link["to"])): link["bytes_sent"]
                                + link["bytes_received"]
                                for node in cluster.daemons for link in cluster.links(node)})


def assert_trees_are_real(cluster, ranks, call):
    """The payload takes the trees' edges, and no other link."""
    before = carried(cluster)
    do_all(ranks, "call", **call)
    used = {link for link, grown in (carried(cluster) - before).items() if grown > MIB / 16}
    answer = cluster.ask("tree", ranks[0].job, node=1)
    assert used == {frozenset(edge) for tree in answer["trees"] for edge in tree["parents"].items()}
    return answer


def test_tree_of_a_job_follows_its_ranks_and_its_view(build):
    bcast = dict(collective=Call.bcast, count=MIB, type=Type.U8, root=1)
    cluster = Cluster(build, grid("torus", 3, 2))
    with open(cluster.directory / "fabric.conf", "a") as config:
        config.write('rules = ({ collective = "alltoall"; algorithm = "balanced"; });')
    with cluster:
        ranks = cluster.job([5, 2, 2, 3, 0, 1, 4])
        assert "no call yet" in cluster.collctl("tree", ranks[0].job).stderr
        answer = assert_trees_are_real(cluster, ranks, bcast)
        assert {tree["root"] for tree in answer["trees"]} == {"n2"} and answer["ranks"] == 7

        do_all(ranks, "call", **bcast | {"count": MIB - 5})
        do_all(ranks, "call", collective=Call.alltoall, count=4096)
        calls = cluster.ask("tree", ranks[0].job)["job"]["calls"]
        assert [(call["call"].split("(")[0], call["times"]) for call in calls] == [
            ("bcast", 2), ("alltoall", 1)]
        assert "which has no tree" in cluster.collctl("tree", ranks[0].job, "--call", "2").stdout
        assert cluster.collctl("tree", ranks[0].job, "--call", "3").returncode == 2
        drawing = cluster.collctl("tree", ranks[0].job, "--format", "dot").stdout
        subprocess.run(["dot", "-Tsvg"], input=drawing.encode(), capture_output=True, check=True)


def test_tree_of_a_job_loses_a_dead_router(build):
    call = dict(collective=Call.allreduce, count=MIB // 4, type=Type.U32)
    with Cluster(build, fat_tree(4, [4], [2], routers=2)) as cluster:
        ranks = cluster.job(range(4))
        router = assert_trees_are_real(cluster, ranks, call)["trees"][0]["root"]
        assert router in ("n4", "n5")
        cluster.kill(int(router[1:]))
        eventually(lambda: cluster.groups(ranks[0])[0].get("view", {}).get("number"), "a new view")
        do_all(ranks, "call", **call)
        answer = cluster.ask("tree", ranks[0].job)
        assert answer["job"]["view"]["number"] > 0 and router not in json.dumps(answer["trees"])


def test_tree_of_a_chosen_communicator(cluster):
    ranks, lone = cluster.job(range(4)), cluster.job([1, 1])
    for number, rank in enumerate(ranks):
        rank.send("split", into=1, color=number // 2)
    expect(ranks)
    do_all(ranks, "call", comm=1, collective=Call.bcast, count=8)
    halves = [cluster.ask("tree", ranks[0].job, "--group", group["id"])["ranks"]
              for group in cluster.groups(ranks[0]) if group["size"] == 2]
    assert halves == [2, 2]
    assert "spans several nodes" in cluster.collctl("tree", lone[0].job).stderr
    assert "'absent'" in cluster.collctl("tree", "absent").stderr


@as_root
def test_users_watch_only_their_own_jobs(cluster):
    theirs = cluster.job([0, 1])
    mine = [cluster.puppet(env, user(NOBODY)) for env in cluster.environments([0, 1], {})]
    do_all(mine, "init")
    do_all(theirs + mine, "call", collective=Call.bcast, count=8)
    assert [job["label"] for job in glance(cluster, wrapper=user(NOBODY))["jobs"]] == [mine[0].job]
    assert len(glance(cluster)["jobs"]) == 2
    assert cluster.ask("tree", mine[0].job, wrapper=user(NOBODY))["ranks"] == 2
    assert cluster.collctl("tree", theirs[0].job, wrapper=user(NOBODY)).returncode == 1
