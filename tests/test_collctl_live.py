"""collctl's verbs that ask a daemon."""
import json

from cluster import Cluster, eventually, fat_tree


def test_status_links_and_the_daemons_graph(build):
    with Cluster(build, fat_tree(3, [3], [1], routers=1)) as cluster:
        status = cluster.collctl("status").stdout
        assert status.startswith("healthy") and "n[0-2]" in status and "routers up" in status
        links = cluster.collctl("links", node=3).stdout
        assert "From n3:" in links and links.count("127.0.0.1") == 3 and "down" not in links
        assert json.loads(cluster.collctl("--json", "topology").stdout)["routers"] == ["n3"]
        assert "relayed by 1 daemon" in cluster.collctl("route", "n0", "n1").stdout

        cluster.kill(2)
        eventually(lambda: not cluster.healthy(0), "n0 misses n2")
        status = cluster.collctl("status")
        assert status.returncode == 1
        assert ["down", "1", "n2"] in [line.split() for line in status.stdout.splitlines()]
        assert not json.loads(cluster.collctl("--json", "status").stdout)["healthy"]
        elsewhere = cluster.collctl("links").stdout.split("Faulty elsewhere:")[1]
        assert "1 link to nodes that do not answer: n2" in elsewhere
