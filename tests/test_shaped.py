"""The shaped network and the comparison: right results on the right links, and nothing left."""
import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from cluster import processes_with
from comparison.contest import Disqualified, judge
from comparison.rows import choose_rows
from needs import needs_namespaces
from testnet import sandbox
from testnet.mpi import debian_mpis
from testnet.network import ROOT, Network, address, on
from testnet.shapes import parse_shape

SIZE = 1 << 20
ALLREDUCE = ["allreduce", "-b", str(SIZE), "-e", str(SIZE), "-n", "1", "-p", "out", "--json"]


@pytest.mark.parametrize("text, cables, longest_route", [
    ("switched:5", 5, 2), ("mesh:3x4", 17, 5), ("torus:4x4", 32, 4), ("torus:2x3", 9, 2),
    ("tree:4x4", 20, 4), ("fat-tree:4x4", 32, 4), ("fat-tree:2x2x2", 24, 6)])
def test_routes_are_shortest_and_use_every_cable(text, cables, longest_route):
    shape = parse_shape(text)

    def length(here, host):
        return 0 if here == host else 1 + length(shape.next_hop(here, host), host)

    hosts = range(shape.hosts)
    assert len(shape.links()) == cables
    assert max(length(a, b) for a in hosts for b in hosts) == longest_route


@pytest.mark.parametrize("arguments, words", [
    (["--topology", "ring:4"], "not a shape"), (["--topology", "torus:999x999"], "too large"),
    (["--rate", "fast"], "not a rate"), (["--mpi", "/nowhere"], "bin/mpirun")])
def test_bad_options_are_refused(run, arguments, words):
    result = run(ROOT / "bench/shaped", *arguments, "true")
    assert result.returncode == 2 and words in result.stderr


@needs_namespaces
@pytest.mark.parametrize("shape, ranks_per_host",
                         [("torus:3x3", 1), ("tree:2x2", 1), ("switched:3", 2)])
def test_allreduce_uses_every_link(build, shape, ranks_per_host):
    with Network(shape, "200Mbit") as network:
        network.start_daemons(build)
        outcome = network.run_ranks([f"{build}/bin/collbench", *ALLREDUCE], ranks_per_host)
        assert outcome.status == 0, outcome.stderr
        assert json.loads(outcome.stdout)["ranks"] == network.shape.hosts * ranks_per_host
        sent = network.bytes_sent()
        assert sent.keys() == set(network.arcs)
        assert min(sent.values()) > SIZE / 4


@needs_namespaces
def test_a_cut_link_carries_nothing_until_it_is_mended():
    # Nothing listens, so a refusal shows that packets went there and back.
    knock = [on(0, ["timeout", "1", "bash", "-c", f"echo >/dev/tcp/{address(2)}/9"])]
    with Network("mesh:3") as network:
        network.cut(1, 2)
        assert network.sandbox.run(knock).status == sandbox.TIMED_OUT
        assert network.bytes_sent()[0, 1] > 0 and network.bytes_sent()[1, 2] == 0
        network.mend(1, 2)
        assert "refused" in network.sandbox.run(knock, {"LC_ALL": "C"}).stderr


@needs_namespaces
def test_kill_9_leaves_nothing(build, tmp_path):
    def machine_state():
        return Path("/proc/self/mounts").read_text(), sorted(os.listdir("/sys/class/net"))

    before = machine_state()
    command = [ROOT / "bench/shaped", "--topology", "mesh:2", "sh", "-c", "hostname; sleep 60"]
    with subprocess.Popen(command, env={**os.environ, "MARK": str(tmp_path)}, text=True,
                          stdout=subprocess.PIPE) as shaped:
        try:
            assert {shaped.stdout.readline() for _ in range(2)} == {"n0\n", "n1\n"}
            assert len(processes_with(str(tmp_path))) > 4
            assert machine_state() == before
        finally:
            shaped.kill()
    deadline = time.monotonic() + 10
    while left := processes_with(str(tmp_path)):
        assert time.monotonic() < deadline, f"still running: {left}"
        time.sleep(0.05)


@pytest.mark.parametrize("role, status, wrong, link_bytes, stats, verdict", [
    ("peer", sandbox.TIMED_OUT, 0, 10**9, "", "stuck"),
    ("peer", 1, 7, 10**9, "", "wrong results"),
    ("peer", 139, 0, 10**9, "", "failed with status 139"),
    ("peer", 0, 0, 10**5, "", "bypassed the links"),
    ("offload", 0, 0, 10**9, "coll: 0 calls offloaded, 9 passed to MPI", "not offloaded")])
def test_a_doubtful_run_gets_no_time(role, status, wrong, link_bytes, stats, verdict):
    results = [{"out_of_place": {"time_us": 5, "wrong": wrong, "calls": 4}}]
    outcome = sandbox.Outcome(status, json.dumps({"results": results}, indent=2), stats)
    with pytest.raises(Disqualified, match=verdict):
        judge(choose_rows(["link/torus/bcast"])[0], role, outcome, link_bytes)


@needs_namespaces
@pytest.mark.skipif(not debian_mpis(), reason="no MPI is installed")
def test_compare_times_every_contestant(run, tmp_path):
    result = run(ROOT / "bench/compare", "overlap", "--iterations", 1, "--json", "--plot",
                 tmp_path / "plot.svg", "--markdown", tmp_path / "table.md", timeout=100)
    assert result.returncode == 0, result.stderr
    contestants = json.loads(result.stdout)["rows"][0]["contestants"]
    assert {contestant["role"] for contestant in contestants} >= {"libcoll", "peer"}
    for contestant in contestants:
        assert contestant["problem"] is None, result.stderr
        assert contestant["name"] in (tmp_path / "table.md").read_text()
        assert contestant["name"] in (tmp_path / "plot.svg").read_text()
