"""collctl's verbs that need no daemon."""
import json
import os
import pty
import stat
import subprocess
from xml.etree import ElementTree

import pytest

from cluster import ROOT

ETC = ROOT / "etc"
GRAPH = ETC / "examples/graph.conf"
SVG = "{http://www.w3.org/2000/svg}"


def drawn(svg, kind):
    """The elements of an SVG that are nodes, or edges."""
    return [g for g in ElementTree.fromstring(svg).iter(SVG + "g") if g.get("class") == kind]


def test_help_explains_every_verb(collctl):
    rows = collctl("--help").split("Verbs:\n")[1].split("\n\n")[0].splitlines()
    verbs = {row.split()[0] for row in rows if not row.startswith("   ")}
    assert verbs >= {"keygen", "check", "status", "links", "topology", "route"}
    for verb in verbs:
        assert collctl(verb, "--help") == collctl("help", verb)
        assert collctl(verb, "-h").startswith(f"Usage: collctl {verb} ")


@pytest.mark.parametrize("arguments, says", [
    ([], "no verb"),
    (["stauts"], "did you mean 'status'"),
    (["topology", "--colour"], "--colour"),
    (["topology", "--topology"], "--topology"),
    (["topology", "--topology", "ring:4"], "not a shape"),
    (["topology", "--topology", "mesh:2", "--fabric", GRAPH], "keep one"),
    (["topology", "--topology", "mesh:2", "--format", "png"], "text, dot or svg"),
    (["--json", "topology", "--topology", "mesh:2", "--format", "dot"], "keep one"),
    (["route", "n0", "--topology", "mesh:2"], "route A B"),
    (["status", "--topology", "mesh:2"], "takes no graph"),
    (["explain", "--topology", "mesh:2", "--chunk", "0"], "4 or more"),
    (["check"], "check FILE"),
    (["keygen"], "keygen FILE"),
])
def test_wrong_usage(collctl, arguments, says):
    assert says in collctl(*arguments, status=2)


@pytest.mark.parametrize("verb", ["status", "links", "topology"])
def test_a_missing_daemon_is_named_by_its_socket(collctl, tmp_path, verb):
    assert "nobody.sock" in collctl(verb, status=1)
    assert "other.sock" in collctl(verb, "--socket", tmp_path / "other.sock", status=1)


def test_keygen_is_private_and_never_overwrites(collctl, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    collctl("keygen", first)
    collctl("keygen", second)
    key = first.read_bytes()
    assert key != second.read_bytes()
    assert stat.S_IMODE(first.stat().st_mode) & 0o077 == 0
    assert str(first) in collctl("keygen", first, status=1)
    assert first.read_bytes() == key
    assert "key_file" in json.loads(collctl("--json", "keygen", tmp_path / os.fsdecode(b"cl\xe9")))


@pytest.mark.parametrize("path", [ETC / "fabric.conf", *sorted(ETC.glob("examples/*.conf"))],
                         ids=lambda path: path.name)
def test_examples_are_valid_however_they_are_saved(collctl, tmp_path, path):
    saved = tmp_path / "saved.conf"
    saved.write_text(path.read_text().rstrip().replace("    ", "\t"), "utf-8-sig", newline="\r\n")
    assert collctl("check", path).startswith("valid")
    assert collctl("--json", "check", saved) == collctl("--json", "check", path)


def test_check_says_where_and_why(collctl, tmp_path):
    path = tmp_path / "fabric.conf"
    assert "No such file" in collctl("check", path, status=1)
    assert "directory" in collctl("check", tmp_path, status=1)
    path.write_text('nodes = "n[0-3]";\ntranport = "tcp";\n')
    assert f"{path}:2: unknown setting 'tranport'" in collctl("check", path, status=1)
    path.write_text('nodes = "n[0-3]";\n\nrules = ({ algorithm = "rign"; });\n')
    assert f"{path}:3: " in collctl("check", path, status=1)
    path.write_text('nodes = "n[0-3]";', "utf-16")
    assert "UTF-8" in collctl("check", path, status=1)


def test_topology_as_json(collctl):
    text = collctl("--json", "--topology", "fat-tree:4x2", "topology")
    assert text == collctl("topology", "--topology=fat-tree:4x2", "--json")
    graph = json.loads(text)
    assert graph["hosts"] == [f"n{i}" for i in range(8)]
    assert graph["routers"] == [f"n{i}" for i in range(8, 14)]
    assert len(graph["links"]) == 16


def test_route(collctl):
    route = json.loads(collctl("--json", "route", "N0", "n7", "--topology", "torus:4x4"))
    assert route["path"] == ["n0", "n4", "n7"]
    assert "2 links, relayed by 1 daemon" in collctl("route", "n0", "n7", "--topology", "torus:4x4")
    assert "4 links, relayed by 0" in collctl("route", "a1", "b2", "--fabric", GRAPH)
    assert "0 links" in collctl("route", "a1", "a1", "--fabric", GRAPH)
    assert "did you mean 'a1'" in collctl("route", "a11", "b2", "--fabric", GRAPH, status=1)
    assert "not a host or router" in collctl("route", "core", "b2", "--fabric", GRAPH, status=1)


def test_a_route_is_coloured_in_the_picture(collctl):
    edges = drawn(collctl("route", "n0", "n5", "--topology", "mesh:3x3", "--format", "svg"), "edge")
    colours = {e.find(SVG + "title").text: e.find(SVG + "path").get("stroke") for e in edges}
    red = {name for name, colour in colours.items() if colour[1:3] > colour[3:5]}
    assert red == {"n0--n3", "n3--n4", "n4--n5"}


@pytest.mark.parametrize("shape", ["switched:1", "torus:1", "torus:2x1x3", "torus:3x3x3",
                                   "mesh:2x2x2x2", "fat-tree:2x2x2"])
def test_small_pictures_show_everything(collctl, shape):
    graph = json.loads(collctl("--json", "topology", "--topology", shape))
    svg = collctl("topology", "--topology", shape, "--format", "svg")
    names = [node.find(SVG + "text").text for node in drawn(svg, "node")]
    assert sorted(names) == sorted(graph["hosts"] + graph["routers"] + graph["switches"])
    assert len(drawn(svg, "edge")) == len(graph["links"])
    assert f"{len(graph['hosts'])} host" in collctl("topology", "--topology", shape)


@pytest.mark.parametrize("shape", ["switched:4096", "torus:4096", "torus:16x16x16",
                                   "fat-tree:64x64", "fat-tree:16x16x16"])
def test_large_fabrics_stay_readable(collctl, shape):
    lines = collctl("topology", "--topology", shape).splitlines()
    assert "4096 hosts" in lines[0]
    assert 3 < len(lines) < 80 and max(map(len, lines)) <= 100


def test_a_large_picture_folds_hosts(collctl):
    svg = collctl("topology", "--topology", "fat-tree:64x64", "--format", "svg")
    assert len(drawn(svg, "node")) == 64 + 64 + 1


def test_a_named_tree(collctl):
    arguments = ["topology", "--fabric", GRAPH, "--tree"]
    assert collctl(*arguments, "racks").split() == "racks a1 ├─ a[2-4] └─ b1 └─ b2".split()
    assert json.loads(collctl(*arguments, "racks", "--json"))["parents"]["b2"] == "b1"
    assert len(drawn(collctl(*arguments, "racks", "--format", "svg"), "edge")) == 5
    assert "no tree 'oak'" in collctl(*arguments, "oak", status=1)


@pytest.mark.parametrize("topology", ['kind = "switched";', 'kind = "torus"; dims = [2, 3];'])
def test_names_stay_text(collctl, tmp_path, topology):
    names = ['a"b', "c\\", "\\N", "<b>&lt;&x;", "%s%n", "$(x);}"]
    path = tmp_path / "fabric.conf"
    path.write_text(f"nodes = {json.dumps(names)}; topology = {{ {topology} }};")
    assert json.loads(collctl("--json", "topology", "--fabric", path))["hosts"] == names
    nodes = drawn(collctl("topology", "--fabric", path, "--format", "svg"), "node")
    assert {node.find(SVG + "text").text for node in nodes} >= set(names)
    text = collctl("topology", "--fabric", path)
    assert all(name in text for name in names)


def test_svg_without_graphviz(collctl, tmp_path):
    assert "install Graphviz" in collctl("topology", "--topology", "mesh:2", "--format", "svg",
                                         env={"PATH": tmp_path}, status=1)


@pytest.mark.parametrize("env, coloured", [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_only_on_a_terminal(collctl, build, env, coloured):
    assert "\033" not in collctl("check", GRAPH)
    ours, theirs = pty.openpty()
    subprocess.run([build / "bin/collctl", "check", GRAPH], stdout=theirs, env=env, check=True,
                   timeout=10)
    assert (b"\033[" in os.read(ours, 4096)) == coloured
    os.close(ours)
    os.close(theirs)


def test_the_manuals_examples_are_valid(collctl, tmp_path):
    examples = (ROOT / "docs/configuration.md").read_text().split("```")[1::2]
    assert examples
    for example in examples:
        (tmp_path / "example.conf").write_text(example)
        assert collctl("check", tmp_path / "example.conf").startswith("valid")


def test_a_path_that_is_not_utf8_costs_json_no_member(collctl, tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.conf")
    path.write_text('nodes = "n[0-3]"; rules = ({ algorithm = "ring"; });')
    answer = json.loads(collctl("--json", "explain", "--fabric", path))
    assert "caf?.conf:1" in answer["reason"] and answer["algorithms"]
