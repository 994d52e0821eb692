"""collctl tree, explain and simulate, and the command that regenerates the simulator's tables."""
import json
import os
import pty
import re
import subprocess
from xml.etree import ElementTree

import pytest

from cluster import MIB, ROOT

GRAPH = ROOT / "etc/examples/graph.conf"
SLOW = ("--link-rate", "100Mbit")
BYTES_PER_SECOND = 100e6 / 8


@pytest.fixture
def ask(collctl):
    """ask(verb, "options and values", ...) gives the JSON answer."""
    return lambda verb, words, *more: json.loads(collctl("--json", verb, *words.split(), *more))


@pytest.fixture
def passive_tree(tmp_path):
    path = tmp_path / "fabric.conf"
    path.write_text('nodes = "n[0-31]"; '
                    'topology = { kind = "fat-tree"; down = [4, 8]; up = [1, 4]; };')
    return path


def depth(tree, node):
    return 0 if node == tree["root"] else 1 + depth(tree, tree["parents"][node])


def test_small_calls_take_a_shallow_tree_of_links(ask):
    cables = {frozenset((link["from"], link["to"]))
              for link in ask("topology", "--topology torus:6x4")["links"]}
    tree, = ask("tree", "--topology torus:6x4 --op bcast --root 7")["trees"]
    assert tree["root"] == "n7" and len(tree["parents"]) == 23
    assert all(frozenset(edge) in cables for edge in tree["parents"].items())
    assert max(depth(tree, node) for node in tree["parents"]) == 3 + 2


def test_large_bcast_takes_trees_that_share_no_link(ask):
    trees = ask("tree", "--topology torus:4x4 --op bcast --bytes 2M", *SLOW)["trees"]
    edges = [edge for tree in trees for edge in tree["parents"].items()]
    assert len(trees) == 4 and len(edges) == len(set(edges)) == 4 * 15


def test_tree_is_drawn_in_every_format(collctl):
    call = ("tree", "--topology", "torus:4x4")
    assert set(re.findall(r"n\d+", collctl(*call))) == {f"n{i}" for i in range(16)}
    assert collctl(*call, "--format", "dot").count(" -- ") == 15
    for more, edges in ((), 15), (("--links",), 32):
        svg = ElementTree.fromstring(collctl(*call, "--format", "svg", *more))
        assert sum(element.get("class") == "edge" for element in svg.iter()) == edges


def test_tree_stands_in_for_a_schedule(ask):
    call = ("--topology switched:8 --bytes 4M", *SLOW)
    answer = ask("tree", *call)
    assert answer["chosen"] == ask("explain", *call)["algorithm"]
    assert answer["chosen"] != answer["algorithm"] and answer["trees"]


def test_rules_and_drawn_trees_apply(ask, collctl):
    assert re.search(r"rule at .*graph.conf:\d+", ask("explain", "--fabric", GRAPH)["reason"])
    tree, = ask("tree", "--op reduce --bytes 1M --algorithm racks --fabric", GRAPH)["trees"]
    assert tree["parents"]["b2"] == "b1"
    assert "results checked" in collctl("simulate", "--fabric", GRAPH)


def test_explain_names_the_cheapest_and_the_limit(ask, collctl):
    call = "--topology torus:4x4 --bytes 2M --link-rate 100Mbit"
    answer = ask("explain", call)
    rivals = [rival for rival in answer["algorithms"] if rival["automatic"]]
    assert answer["algorithm"] == min(rivals, key=lambda rival: rival["score"])["algorithm"]
    assert answer["bound_seconds"] == pytest.approx(15 / 32 * 2 * MIB / BYTES_PER_SECOND)
    assert answer["bound_seconds"] <= 1.0001 * answer["busiest_link"]["seconds"]
    assert answer["busiest_link"]["seconds"] <= answer["predicted_seconds"]
    text = collctl("explain", *call.split())
    assert all(rival["algorithm"] in text for rival in answer["algorithms"])
    assert "carry load" in collctl("explain", *call.split(), "--format", "text")


def test_order_by_position_beats_order_by_rank(ask, passive_tree):
    call = ("--op alltoall --bytes 2M --shuffle 1 --link-rate 100Mbit --fabric", passive_tree)
    assert ask("explain", *call)["hot_spot_degree"] == 1
    assert ask("explain", *call, "--algorithm", "blind-shift")["hot_spot_degree"] > 1
    answer = ask("simulate", *call, "--baselines")
    assert answer["seconds"] < 1.05 * answer["bound_seconds"]
    assert answer["baselines"]["blind-shift"]["seconds"] > 1.05 * answer["seconds"]


@pytest.mark.parametrize("hosts", ["n[0-22]", "n[0-2,4-9,12-20,22-29,31]"])
def test_shift_fills_the_links_of_a_partly_filled_tree(ask, passive_tree, hosts):
    answer = ask("simulate", f"--op alltoall --bytes 4M --hosts {hosts} --fabric", passive_tree,
                 *SLOW)
    assert answer["algorithm"] == "shift" and answer["seconds"] < 1.15 * answer["bound_seconds"]


@pytest.mark.parametrize("op", ["bcast", "gather", "allgather"])
def test_fast_links_get_an_algorithm_near_the_best(ask, tmp_path, op):
    (tmp_path / "rdma.conf").write_text('nodes = "n[0-11]"; transport = "rdma"; topology = '
                                        '{ kind = "torus"; dims = [4, 3]; };')
    call = (f"--op {op} --bytes 6M --fabric", tmp_path / "rdma.conf")
    rivals = sorted(ask("explain", *call)["algorithms"], key=lambda a: a["predicted_seconds"])
    best = min(ask("simulate", *call, "--algorithm", rival["algorithm"])["seconds"]
               for rival in rivals[:2])
    assert ask("simulate", *call)["seconds"] < 1.3 * best


@pytest.mark.parametrize("hosts, op", [(2, "allreduce"), (4, "allreduce"), (4, "bcast")])
def test_few_hosts_fill_fast_links(ask, tmp_path, hosts, op):
    (tmp_path / "rdma.conf").write_text(f'nodes = "n[1-{hosts}]"; transport = "rdma"; topology = '
                                        '{ kind = "switched"; link_rate = "200Gbit"; };')
    result = ask("simulate", f"--op {op} --bytes 64M --fabric", tmp_path / "rdma.conf")
    assert result["seconds"] < 1.1 * result["bound_seconds"]


def test_one_frame_takes_its_latency_and_its_time_on_the_wire(ask):
    answer = ask("simulate", "--topology switched:2 --op reduce --bytes 1000 --latency 7ms "
                 "--algorithm chain", *SLOW)
    assert answer["seconds"] == pytest.approx(7e-3 + (1000 + 80) / BYTES_PER_SECOND)


def test_a_burst_passes_at_once_but_adds_no_rate(ask):
    call = ("--topology mesh:8 --op reduce --bytes 256K --algorithm fitted --chunk 32K --calls 8",
            *SLOW)
    plain, shaped = ask("simulate", *call), ask("simulate", *call, "--burst", "64K")
    assert shaped["bound_seconds"] <= shaped["seconds"] < 0.95 * plain["seconds"]


def test_options_shape_the_call(ask):
    answer = ask("simulate", "--topology mesh:4x4 --hosts n[1,5-7],n15 --ranks-per-host 3 "
                 "--shuffle 2 --op gather --root 14 --bytes 6001 --calls 3")
    assert (answer["ranks"], answer["members"], answer["bytes"]) == (15, 5, 6000)
    assert answer["checked"] and answer["seconds"] > answer["bound_seconds"]


@pytest.mark.parametrize("level", ["chunk", "flow"])
def test_late_hosts_delay_the_call(ask, level):
    answer = ask("simulate", "--topology torus:4x4 --op barrier --skew 1s --level", level)
    assert 0.5 < answer["seconds"] < 1.01


@pytest.mark.parametrize("call", [
    "--topology torus:4x4x4 --op allreduce --bytes 1M --algorithm disjoint",
    "--topology torus:4x4 --op bcast --bytes 2M",
    "--topology torus:3x3 --op reduce --bytes 8M --algorithm fitted --chunk 8K",
    "--topology mesh:5x3 --op allgather --bytes 2M --ranks-per-host 2",
    "--topology fat-tree:4x4 --op gather --bytes 2M",
    "--topology switched:12 --op allreduce --bytes 2M --algorithm ring",
    "--topology switched:8 --op scan --bytes 1M",
    "--topology torus:5x5 --op alltoall --bytes 6400K --algorithm a2at --chunk 8K",
    "--topology mesh:3x3x3 --op alltoall --bytes 6912K --algorithm a2at --chunk 8K",
])
def test_flow_level_agrees_with_chunk_level(ask, call):
    chunk, flow = (ask("simulate", call, *SLOW, "--level", level) for level in ("chunk", "flow"))
    assert (chunk["level"], chunk["checked"], flow["level"]) == ("chunk", True, "flow")
    assert min(chunk["seconds"], flow["seconds"]) >= chunk["bound_seconds"]
    assert flow["seconds"] == pytest.approx(chunk["seconds"], rel=0.05)


@pytest.mark.parametrize("shape, algorithm", [("torus:4x4", "blind-binomial"),
                                              ("torus:4x4x4", "bucket")])
def test_flow_level_is_hopeful_where_streams_queue_for_one_link(ask, shape, algorithm):
    chunk, flow = (ask("simulate", f"--topology {shape} --bytes 1M --algorithm {algorithm}", *SLOW,
                       "--level", level)["seconds"] for level in ("chunk", "flow"))
    assert 0.75 * chunk < flow < 1.05 * chunk


@pytest.mark.parametrize("shape, blocks", [("torus:5x5", 15), ("mesh:5x5", 30), ("torus:8x8", 64),
                                           ("torus:4x4x4", 32), ("mesh:4x4x4", 64)])
def test_a2at_meets_the_bound(ask, shape, blocks):
    hosts = len(ask("topology", "--topology", shape)["hosts"])
    a2at, a2and = (ask("simulate", f"--topology {shape} --op alltoall --bytes {hosts}M "
                       f"--level flow --algorithm {name}", *SLOW) for name in ("a2at", "a2and"))
    assert a2at["bound_seconds"] == pytest.approx(blocks * MIB / BYTES_PER_SECOND)
    assert 1 <= a2at["seconds"] / a2at["bound_seconds"] < 1.05
    assert a2and["seconds"] > 1.1 * a2at["seconds"]


def test_large_calls_move_to_the_flow_level(ask):
    answer = ask("simulate", "--topology torus:4x4 --bytes 64G", *SLOW)
    assert answer["level"] == "flow"
    assert answer["seconds"] == pytest.approx(answer["bound_seconds"], rel=0.02)


def test_a_long_run_shows_progress_on_a_terminal(build):
    ours, theirs = pty.openpty()
    command = [build / "bin/collctl", "simulate", "--topology", "torus:8x8", "--calls", "10000"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs) as process:
        os.close(theirs)
        shown = os.read(ours, 4096)
        process.kill()
    os.close(ours)
    assert re.search(rb"simulating \[[#.]+\] +\d+%", shown)


@pytest.mark.parametrize("words, status, complaint", [
    ("simulate --op allreduse", 2, "give barrier, bcast"),
    ("simulate --op alltoallv", 2, "give barrier, bcast"),
    ("simulate --bytes lots", 2, "--bytes: "),
    ("simulate --bytes 0", 2, "--op barrier"),
    ("simulate --bytes 8192G", 2, "past the limit"),
    ("simulate --link-rate 0Gbit", 2, "--link-rate"),
    ("simulate --latency 0s", 2, "--latency"),
    ("simulate --level flit", 2, "chunk or flow"),
    ("simulate --level flow --calls 2", 1, "back to back"),
    ("simulate --level flow --burst 1K", 1, "no bursts"),
    ("simulate --level chunk --bytes 1024G", 1, "too large for the chunk level"),
    ("simulate --op alltoall --algorithm a2and --topology torus:32x32x32", 1, "too much"),
    ("explain --algorithm rung", 2, "can use .*ring"),
    ("explain --algorithm a2at", 1, "does not fit"),
    ("explain --concurrent-sends -1", 2, "whole number"),
    ("explain --root 1", 2, "has no root"),
    ("explain --op bcast --root 16", 2, "from 0 to 15"),
    ("explain --ranks-per-host 1000000", 2, "from 1 to 65536"),
    ("explain --hosts n3", 1, "two hosts"),
    ("explain --hosts n[15-16]", 1, "not a host"),
    ("explain --hosts n[3-4] --topology fat-tree:4", 1, "is a router"),
    ("tree --algorithm ring", 1, "has no tree"),
    ("tree --number 2", 2, "from 1 to 1"),
])
def test_refusals(collctl, words, status, complaint):
    assert re.search(complaint, collctl("--topology", "torus:4x4", *words.split(), status=status))


def test_planbench_times_every_collective(build, run):
    seconds = json.loads(run(build / "bench/planbench", "torus:4x4").stdout)
    assert {"barrier", "allreduce", "alltoallv"} <= set(seconds) and min(seconds.values()) > 0


def test_scale_measures_and_has_a_place_for_each_table(tmp_path, monkeypatch, run):
    from scaling import points

    page = (ROOT / "docs/simulation.md").read_text()
    assert re.findall(r"<!-- scale (\S+) -->", page) == list(points.POINTS)
    monkeypatch.setattr(points, "GRID_SIDE", 3)
    rows = [line.split("|") for line in points.POINTS["alltoall"]().splitlines()[2:] if "|" in line]
    assert len(rows) == 6 and all(float(row[3]) >= 1 for row in rows)

    (tmp_path / "page.md").write_text("no table\n")
    refused = run(ROOT / "bench/scale", "planning", "--page", tmp_path / "page.md")
    assert refused.returncode == 2 and "<!-- scale planning -->" in refused.stderr
