"""The daemon's metrics, as Prometheus's own parser reads them; and odd names in every output."""
import contextlib
import http.client
import json
import re
import socket
from pathlib import Path
from xml.etree import ElementTree

import pytest
from prometheus_client.parser import text_string_to_metric_families

from cluster import (EPEER, MIB, PATIENCE, ROOT, Call, Cluster, Type, do_all, eventually, expect,
                     expect_working, free_ports, switched)

DOCS = ROOT / "docs/monitoring.md"


class Metered(Cluster):
    """Only n0 serves metrics."""

    def __init__(self, build, settings=""):
        super().__init__(build, switched(2))
        (self.port,) = free_ports(1)
        self.settings = f'metrics = "127.0.0.1:{self.port}";\n{settings}\n'

    def start(self, node, **options):
        (self.directory / "colld.conf").write_text("" if node else self.settings)
        super().start(node, **options)

    def get(self, path="/metrics", method="GET", **options):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, PATIENCE)) as to:
            to.request(method, path, **options)
            response = to.getresponse()
            return response.status, response.read().decode()

    def samples(self):
        status, page = self.get()
        assert status == 200
        return [sample for family in text_string_to_metric_families(page)
                for sample in family.samples]

    def figure(self, name, /, **labels):
        (value,) = [sample.value for sample in self.samples()
                    if sample.name == f"colld_{name}" and labels.items() <= sample.labels.items()]
        return value

    def visit(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)


@pytest.fixture(scope="module")
def metered(build):
    with Metered(build) as started:
        yield started


def test_figures_follow_the_node(build):
    with Metered(build) as cluster:
        ranks = cluster.job([0, 0, 1], COLL_JOB="confidential")
        do_all(ranks, "call", collective=Call.bcast, count=MIB, type=Type.U8)
        ranks[0].send("call", collective=Call.barrier)
        eventually(lambda: cluster.figure("longest_wait_seconds") > 0, "the wait shows")
        assert [cluster.figure(name) for name in ("ranks", "calls_total", "nodes_up")] == [2, 1, 2]
        assert MIB < cluster.figure("link_sent_bytes_total", peer="n1") < 2 * MIB
        assert not re.search("confidential|uid", cluster.get()[1])

        ranks[2].kill()
        expect(ranks[:1], EPEER)
        cluster.end([rank.process for rank in ranks])
        eventually(lambda: cluster.figure("failed_communicators_total") == 1, "it is counted")
        cluster.kill(1)
        eventually(lambda: cluster.figure("link_up") == 0, "the link is down")
        assert [cluster.figure(name) for name in ("calls_total", "nodes_missing")] == [1, 1]


def test_figures_follow_a_new_config(build):
    with Metered(build) as cluster:
        cluster.collctl("drain", "n1").check_returncode()
        cluster.kill(1)
        eventually(lambda: cluster.figure("nodes_up") == 1, "n1 is gone")
        assert [cluster.figure(name) for name in ("config_epoch", "nodes_missing")] == [1, 0]


def listening_ports(pid):
    sockets = {link.readlink().name for link in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [line.split() for table in ("tcp", "tcp6")
            for line in Path(f"/proc/{pid}/net/{table}").read_text().splitlines()[1:]]
    return [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]


def test_off_by_default(metered):
    assert [len(listening_ports(metered.daemons[node].pid)) for node in (0, 1)] == [2, 1]


def test_only_small_gets_of_the_page_are_served(metered):
    assert metered.get("/")[0] == 404 and metered.get("/metrics?x=1")[0] == 200
    assert metered.get(method="DELETE")[0] == 501
    assert metered.get(headers={"Padding": "x" * 10000})[0] in (400, 413)
    assert metered.get(body="x")[0] == 413


def test_idle_visitors_neither_pile_up_nor_lock_a_scraper_out(metered):
    held, ranks = metered.held(0), metered.job([0, 1])
    with contextlib.ExitStack() as stack:
        visitors = [stack.enter_context(metered.visit()) for _ in range(24)]
        for visitor in visitors:
            visitor.send(b"GET /metr")
        assert metered.get()[0] == 200
        with contextlib.suppress(ConnectionResetError):
            assert visitors[0].recv(1) == b""
        expect_working(ranks)
    metered.end([rank.process for rank in ranks])
    eventually(lambda: metered.held(0) <= held, "all are gone")


@pytest.mark.parametrize("address, says", [
    ("9471", "colld.conf:1: metrics"), ("127.0.0.1", "and a port"), ("localhost:1", "numeric"),
    ("127.0.0.1:{port}", "Address already in use")])
def test_bad_address(metered, run, tmp_path, address, says):
    (tmp_path / "colld.conf").write_text(f'metrics = "{address.format(port=metered.port)}";')
    (tmp_path / "fabric.conf").write_text('nodes = ({ name = "a"; address = "127.0.0.1"; });')
    result = run(metered.build / "bin/colld", "--config", "colld.conf", "--fabric", "fabric.conf",
                 "--node", "a", "--socket", "socket", "--state-dir", "state", "--key", "absent",
                 cwd=tmp_path)
    assert result.returncode == 1 and says in result.stderr


def test_names_stay_text_everywhere(build):
    node, label = '''n"}1\\<b>&amp;%s$(x)\\''', 'j"} 1\n\\n<i>%n\x1b[2J\x9b2J'
    cluster = Metered(build, "metrics_jobs = true;")
    fabric = cluster.directory / "fabric.conf"
    fabric.write_text(fabric.read_text().replace('"n1"', json.dumps(node)))
    spawn = cluster.spawn
    cluster.spawn = lambda *words, **rest: spawn(*(node if w == "n1" else w for w in words), **rest)
    with cluster:
        ranks = cluster.job([0, 1], COLL_JOB=label)
        do_all(ranks, "call", collective=Call.bcast, count=8)
        assert cluster.figure("link_up", peer=node) == 1
        assert cluster.figure("job_ranks", name=re.sub("[\n\x1b]", "?", label)) == 1
        names = {sample.name for sample in cluster.samples()}
        assert names == set(re.findall(r"^\| `(colld_\w+)", DOCS.read_text(), re.MULTILINE))

        for verb in (["status"], ["links"], ["jobs"], ["top", "--interval", "0.1s"],
                     ["tree", label.replace("\n", "?").replace("\x1b", "?").replace("\x9b", "??")]):
            text = cluster.collctl(*verb).stdout
            assert node in text and not re.search("[\x1b\x9b]", text), verb
            assert json.dumps(node) in cluster.collctl("--json", *verb).stdout
        for drawing in verb, ["topology"]:
            svg = ElementTree.fromstring(cluster.collctl(*drawing, "--format", "svg").stdout)
            assert node in [element.text for element in svg.iter() if element.tag.endswith("}text")]

        cluster.kill(1)
        log = cluster.directory / "n0.log"
        eventually(lambda: f"lost the connection to {node}: " in log.read_text(), "it is logged")
