"""collctl map and place: quality beside Scotch, what they read, and what they say."""
import contextlib
import json
import os
import pty
import shutil
import statistics
import subprocess
from xml.etree import ElementTree

import pytest

from cluster import MIB, SANITIZED
from mapping import mappers, traffic
from mapping.points import NAS_PATTERNS, costs

needs_scotch = pytest.mark.skipif(not shutil.which("scotch_gmap"), reason="scotch is not installed")

# The default order's hop-bytes for CG, BT, LU and MG, and a reference run of Scotch's.
TABLE = {"torus:8x8": ([704, 512, 224, 1024], [476, 700, 224, 640]),
         "torus:4x4x4": ([448, 896, 400, 384], [386, 636, 224, 384]),
         "fat-tree:4x4x4": ([832, 1600, 800, 1536], [900, 1472, 704, 1536])}
RING = "0 5 100\n5 2 300\n2 7 100\n7 0 2500\n"


@pytest.fixture
def mapped(collctl):
    return lambda *words: json.loads(collctl("--json", "map", *words))


@pytest.fixture
def matrix(tmp_path):
    """The options that map a text onto a small torus."""
    def write(text):
        (tmp_path / "matrix").write_bytes(text.encode())
        return "--topology", "torus:4x4", "--traffic", tmp_path / "matrix"
    return write


def test_nas_patterns_beat_the_marks(mapped):
    ratios = []
    for shape, (defaults, marks) in TABLE.items():
        for pattern, default, mark in zip(NAS_PATTERNS, defaults, marks):
            result = mapped("--topology", shape, "--pattern", pattern, "--effort", 25)
            cost = mappers.Machine(shape).hop_bytes(traffic.named(pattern), result["placement"])
            assert sorted(result["placement"]) == list(range(64))
            assert result["before"]["hop_bytes"] == default * MIB
            assert result["after"]["hop_bytes"] == cost * MIB and cost <= min(default, mark)
            ratios += [cost / mark] * shape.startswith("torus")
    assert statistics.mean(ratios) <= 0.91


@needs_scotch
def test_shuffled_patterns_beat_scotch():
    rows = [costs(shape, traffic.shuffled(traffic.named(pattern), 7))
            for shape in ("torus:8x8", "torus:4x4x4") for pattern in NAS_PATTERNS]
    assert all(ours <= min(default, theirs) for default, theirs, ours in rows), rows
    assert statistics.mean(ours / theirs for _, theirs, ours in rows) <= 0.93


@needs_scotch
@pytest.mark.parametrize("shape, pattern", [
    ("fat-tree:4x4x4", "cg:64"), ("fat-tree:3x5", "mesh2d:60"), ("mesh:5x6", "random:30"),
    ("torus:6x6x6", "stencil:6x12,periodic"), ("torus:3x4", "mesh3d:72")])
def test_other_jobs_are_no_worse_than_with_scotch(shape, pattern):
    default, theirs, ours = costs(shape, traffic.shuffled(traffic.named(pattern), 7))
    assert ours <= min(default, theirs)


@pytest.mark.skipif(SANITIZED, reason="sanitizers change time and memory")
def test_large_jobs_are_quick_and_small(run, build):
    flows = traffic.shuffled(traffic.named("stencil:64x64"), 1)
    machine = mappers.Machine("torus:16x16x16")
    result = mappers.collctl(machine, flows)
    assert result.cpu_seconds < 10 and machine.hop_bytes(flows, result.placement) < 1.1 * len(flows)
    tenfold = run("prlimit", f"--data={100 * MIB}", build / "bin/collctl", "--json", "map",
                  "--topology", "torus:32x32x40", "--pattern", "stencil:40x32x32,periodic")
    assert json.loads(tenfold.stdout)["after"]["hop_bytes"] == 40960 * 6 * MIB


def test_a_long_search_shows_its_progress_on_a_terminal(build):
    master, terminal = pty.openpty()
    with subprocess.Popen([build / "bin/collctl", "map", "--topology", "torus:16x16", "--pattern",
                           "cg:256", "--effort", "10000"], stderr=terminal) as process:
        os.close(terminal)
        with contextlib.closing(open(master, "rb", buffering=0)) as screen:
            shown = screen.read(100)
            process.kill()
    assert b"mapping" in shown and b"%" in shown


@pytest.mark.parametrize("text", [
    RING.replace(" ", ","), RING.replace(" ", " ; "), RING.replace(" ", "\t"), RING.rstrip(),
    RING.replace("\n", "\r\n"), RING.replace("\n", "\r"), RING.replace("\n", " 3 p2p # why\n"),
    "\ufeff# made today, by hand\r\n\r\nsource,destination,bytes\r\n" + RING.replace(" ", ","),
    "S D BYTES\n" + RING, '"from";"to";"bytes";\n"0";"5";"100";\n5;2;3e2\n;;\n2;7;100.0\n7;0;2500',
    "#" + "long " * 2000 + "\n" + RING, "7 0 2000\n2 7 100\n3 3 9\n5 2 300\n0 5 100\n7 0 500\n"],
    ids=lambda text: repr(text[:16]))
def test_spellings_read_as_the_clean_file(mapped, matrix, text):
    assert mapped(*matrix(text)) == mapped(*matrix(RING))


@pytest.mark.parametrize("line, cause", [
    ("1 2", "2 fields"), ("1 2 3 4 p2p 6", "6 fields"), ("1 2 1,500", "2 fields"),
    ("one 2 3", "source 'one' is not a rank"), ("1 -2 3", "destination '-2' is not a rank"),
    ("1.5 2 3", "'1.5' is not a rank"), ("1,,3", "destination ''"), ("a b c", "source 'a'"),
    ("1 2 -3", "-3 bytes is negative"), ("1 2 nan", "'nan' is not a number of bytes"),
    ("1;2;3,5", "'3,5' is not a number"), ("1 2 1e400", "past the limit"),
    ("1 2 3 x", "number of messages"), ("1 2 3 4 other", "write p2p or collective"),
    ("1 99999999999999999999 3", "limit of 1048576 ranks"), ("# ranks 2000000", "past the limit"),
    ("1 2\0 3", "NUL"), ("1 " * 5000, "limit of 4096 bytes"), ("E\t0\t1\t30 by", "Open MPI")],
    ids=lambda text: repr(text[:16]))
def test_a_bad_line_gets_its_number_and_cause(collctl, matrix, line, cause):
    error = collctl("map", *matrix(f"# first\r\n0 1 5\r\n{line}\r\n2 3 4\r\n"), status=1)
    assert "matrix:3: " in error and cause in error


@pytest.mark.parametrize("text, more, words", [
    ("", [], "holds no traffic"), ("bytes,from,to\n5,0,1\n", [], "another order"),
    (RING, ["--idle", "n[0-2,9]"], "8 needed for 8 ranks at 1 a node, and 4 idle"),
    (RING, ["--idle", "", "--ranks-per-host", 3], "3 needed for 8 ranks at 3 a node, and 0 idle"),
    (RING, ["--idle", "n[0-16]"], "'n16' is not a host"), (RING, ["--ranks", 7], "has 8"),
    (RING, ["/nowhere"], "cannot read /nowhere"), (RING, ["/"], "Is a directory"),
    (RING, ["/dev/zero"], "NUL"), (RING, ["--slurm", "/dev/full"], "cannot write /dev/full")])
def test_problems_are_named(collctl, matrix, text, more, words):
    assert words in collctl("map", *matrix(text), *more, status=1)


@pytest.mark.parametrize("pattern, words", [
    ("ring:4", "not a pattern"), ("cg", "not a pattern"), ("cg:12", "give 8 or 16"),
    ("bt:12", "give 9 or 16"), ("lu:4x4", "only the number"), ("stencil:4x0", "1 or more"),
    ("stencil:4x4,round", "',periodic'"), ("stencil:9999x9999", "past the limit"),
    ("ft:65536", "past the limit"), ("stencil:2x2x2x2,corners", "up to 3")])
def test_bad_patterns_are_refused(collctl, pattern, words):
    assert words in collctl("map", "--topology", "torus:4x4", "--pattern", pattern, status=2)


def test_kinds_and_messages_are_weighed(mapped, matrix):
    options = matrix("# ranks 6\n0 1 100 2 p2p\n0 2 7 1 collective\n")
    for more, cost in [([], 114), (["--kind", "p2p"], 100), (["--kind", "collective"], 14),
                       (["--message-cost", "1K"], 114 + 4096)]:
        result = mapped(*options, *more)
        assert (result["ranks"], result["before"]["hop_bytes"]) == (6, cost)


def test_the_best_of_scattered_idle_nodes_are_picked(mapped):
    result = mapped("--topology", "torus:8x8", "--pattern", "stencil:4x6", "--ranks-per-host", 4,
                    "--idle", "n[0,2,4,7,18,20,31-33,39-41,47,61]")
    assert result["hostlist"] == "n[32-33,39-41,47]" and result["after"]["hop_bytes"] == 28 * MIB


def test_routes_in_a_fat_tree_are_evened_out(mapped, matrix):
    """Rings fill the leaves. The first leaf's other four flows by default share one uplink."""
    flows = [(leaf * 4 + i, leaf * 4 + (i + 1) % 4, 10) for leaf in range(5) for i in range(4)]
    flows += [(i, 4 + 4 * i, 30) for i in range(4)] + [(a, b, 30) for a, b, _ in flows]
    path = matrix(traffic.as_text(flows))[-1]
    result = mapped("--topology", "fat-tree:4x5", "--traffic", path)
    assert [result[key]["busiest_link"]["bytes"] for key in ("before", "after")] == [120, 70]


@pytest.mark.parametrize("shape", ["torus:4x4", "fat-tree:4x4"])
def test_both_placements_are_drawn(collctl, shape):
    words = ["map", "--topology", shape, "--pattern", "stencil:8x2"]
    assert collctl(*words).count("link directions carry load") == 2
    if not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    picture = ElementTree.fromstring(collctl(*words, "--format", "svg"))
    labels = [text.text for text in picture.iterfind(".//{*}text")]
    assert labels.count("n15") == 2 and sum("hop-bytes" in label for label in labels) == 2


def test_names_and_paths_stay_text(collctl, tmp_path):
    (tmp_path / "conf").write_text('nodes = ({ name = "a*2"; address = "a"; }, "b");')
    assert "misread the name 'a*2'" in collctl("map", "--fabric", tmp_path / "conf", "--pattern",
                                               "lu:2", "--slurm", tmp_path / "out", status=1)
    assert f"-f '{tmp_path}/it'\\''s' -n 2" in collctl(
        "map", "--topology", "mesh:2", "--pattern", "lu:2", "--hydra", tmp_path / "it's")


@pytest.mark.parametrize("shape, nodes, running, hosts", [
    ("fat-tree:4x4x4", 20, ["n[0-5]", "n[14-17]"], "n[32-51]"),
    ("fat-tree:4x4x4", 2, ["n[0-5]"], "n[6-7]"), ("fat-tree:4x4", 3, ["n[0-4]", "n8"], "n[5-7]"),
    ("fat-tree:4x4", 7, ["n[0-4]", "n8"], "n[9-15]"), ("switched:4", 2, ["n1"], "n[0,2]"),
    ("torus:8x8", 16, ["n[0-1]"], "n[4-7,12-15,20-23,28-31]"),
    ("torus:4x4", 4, ["n[1-2,4-11,13-14]"], "n[0,3,12,15]"), ("mesh:8x8", 7, [], "n[0-3,8-10]")])
def test_place(collctl, shape, nodes, running, hosts):
    assert collctl("place", "--topology", shape, "--nodes", nodes,
                   *(f"--running={job}" for job in running)) == hosts + "\n"


@pytest.mark.parametrize("shape, running, words", [
    ("fat-tree:4x4", "n[0,4,8]", "no 6 of the 13 idle nodes"),
    ("torus:4x4", "n[0,2,5,7,8,10,13,15]", "no box of 6 nodes")])
def test_place_says_when_there_is_no_choice(collctl, shape, running, words):
    command = ["place", "--topology", shape, "--running", running, "--nodes"]
    assert words in collctl(*command, 6, status=1)
    assert "needs 14 nodes, but the idle ones are" in collctl(*command, 14, status=1)
    answer = json.loads(collctl("--json", *command, 6, "--anyway"))
    assert not answer["apart"] and len(set(answer["hosts"])) == 6


def test_a_daemon_knows_the_running_jobs_and_drained_nodes(cluster):
    cluster.job([0, 0, 1])
    answer = cluster.ask("place", "--nodes", "2")
    assert (answer["hosts"], answer["running_jobs"]) == (["n2", "n3"], 1)
    assert cluster.ask("map", "--pattern", "lu:2")["hosts"] == ["n2", "n3"]
    cluster.collctl("drain", "n2").check_returncode()
    assert cluster.collctl("place", "--nodes", "1").stdout == "n3\n"
