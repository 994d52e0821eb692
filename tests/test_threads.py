"""Whole nodes as threads of one process. `make tsan` runs this under ThreadSanitizer."""
import signal
import subprocess
from pathlib import Path

import pytest

from cluster import Cluster, Topology, expect_success, grid

# So large that plans are derived on a second thread, which routes while the first does.
LARGE_GRAPH = Topology(2, """kind = "graph"; switches = "s[0-69]"; links = (
    { from = "n0"; to = "s[0-69]"; }, { from = "n1"; to = "s[0-1]"; });""")


def thread_names(process):
    return {path.read_text().strip() for path in Path(f"/proc/{process.pid}/task").glob("*/comm")}


@pytest.mark.parametrize("topology, ranks",
                         [(grid("mesh", 1), [2]), (grid("mesh", 1), [3]), (grid("mesh", 2), [3, 2]),
                          (LARGE_GRAPH, [2, 1])],
                         ids=["a pair", "one node", "two nodes", "a large graph"])
def test_ranks_and_daemon_as_threads(build, topology, ranks):
    with Cluster(build, topology, start=False, workers=2) as cluster:
        nodes = [cluster.spawn(build / "tests/node", sum(ranks[:node]), count, sum(ranks),
                               *cluster.options(node), stdout=subprocess.PIPE)
                 for node, count in enumerate(ranks)]
        assert all(node.stdout.readline() == b"done\n" for node in nodes)
        for node in nodes:
            assert ("colld-planner" in thread_names(node)) == (topology == LARGE_GRAPH)
            node.send_signal(signal.SIGTERM)
        expect_success(nodes)
