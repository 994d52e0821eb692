"""Whole nodes as threads of one process. `make tsan` runs this under ThreadSanitizer."""
import signal
import subprocess

import pytest

from cluster import Cluster, expect_success, grid


@pytest.mark.parametrize("ranks", [[3], [3, 2]], ids=["one node", "two nodes"])
def test_ranks_and_daemon_as_threads(build, ranks):
    with Cluster(build, grid("mesh", len(ranks)), start=False) as cluster:
        here = cluster.directory
        nodes = [cluster.spawn(
            build / "tests/node", sum(ranks[:node]), count, sum(ranks),
            "--config", here / "colld.conf", "--fabric", here / "fabric.conf", "--node", f"n{node}",
            "--key", cluster.key, "--socket", cluster.socket(node), "--state-dir", here / f"{node}",
            stdout=subprocess.PIPE) for node, count in enumerate(ranks)]
        assert all(node.stdout.readline() == b"done\n" for node in nodes)
        for node in nodes:
            node.send_signal(signal.SIGTERM)
        expect_success(nodes)
