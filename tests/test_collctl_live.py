"""collctl's verbs that ask a daemon."""
import json

from cluster import Cluster, eventually, fat_tree, switched


def test_status_links_and_the_daemons_graph(build):
    with Cluster(build, fat_tree(3, [3], [1], routers=1)) as cluster:
        status = cluster.collctl("status").stdout
        assert status.startswith("healthy") and "n[0-2]" in status and "routers up" in status
        links = cluster.collctl("links", node=3).stdout
        assert "From n3:" in links and links.count("127.0.0.1") == 3 and "down" not in links
        assert cluster.ask("topology")["routers"] == ["n3"]
        assert "relayed by 1 daemon" in cluster.collctl("route", "n0", "n1").stdout

        cluster.kill(2)
        eventually(lambda: not cluster.healthy(0), "n0 misses n2")
        status = cluster.collctl("status")
        assert status.returncode == 1
        assert ["down", "1", "n2"] in [line.split() for line in status.stdout.splitlines()]
        assert not json.loads(cluster.collctl("--json", "status").stdout)["healthy"]
        elsewhere = cluster.collctl("links").stdout.split("Faulty elsewhere:")[1]
        assert "1 link to nodes that do not answer: n2" in elsewhere


def status(cluster):
    return json.loads(cluster.collctl("--json", "status").stdout)


def test_a_drained_node_may_be_away(build):
    with Cluster(build, switched(3)) as cluster:
        assert status(cluster)["config"]["source"] == "file"
        cluster.collctl("drain", "n2").check_returncode()
        cluster.kill(2)
        eventually(lambda: (now := status(cluster))["healthy"] and not now["nodes"][2]["up"],
                   "n2 is gone, and not missed")
        lines = cluster.collctl("status", node=1).stdout.splitlines()
        assert "epoch 1" in lines[0] and "the pushed config is in force" in lines[1]
        assert ["drained", "1", "n2"] in map(str.split, lines)


def test_status_names_a_distant_node_with_another_config_or_a_full_disk(build):
    with Cluster(build, switched(3)) as cluster:
        cluster.kill(2)
        fabric = cluster.directory / "fabric.conf"
        fabric.write_text(fabric.read_text().replace('"switched";', '"torus"; dims = [3];'))
        cluster.start(2)
        eventually(lambda: status(cluster)["problems"][0].startswith("runs another config: n2"),
                   "n2 is named")
        (cluster.directory / "state1/config.new").mkdir()
        cluster.collctl("push", fabric)
        eventually(lambda: len(status(cluster)["problems"]) == 1
                   and "n1: cannot store" in cluster.collctl("status").stdout, "n1 is named")
        assert not cluster.healthy(0)


def test_a_push_lists_every_node_that_it_adds(cluster, tmp_path):
    names = [f"spare-{number}-{chr(97 + number % 26)}x" for number in range(100)]
    entries = "".join(f'{{ name = "{name}"; address = "127.0.0.2"; port = {20000 + number}; }},'
                      for number, name in enumerate(names))
    path = tmp_path / "next.conf"
    path.write_text(cluster.fabric_text('kind = "switched";', cluster.nodes)
                    .replace("nodes = (", "nodes = (" + entries))
    for text in (cluster.ask("push", "--dry-run", path)["changes"][0],
                 cluster.collctl("push", "--dry-run", path).stdout):
        assert all(name in text for name in names)


def test_a_drain_with_no_patience_says_so(build):
    with Cluster(build, switched(2)) as cluster:
        cluster.job([1])
        assert "gave up after 0 s" in cluster.collctl("drain", "n1", "--timeout", "0s").stderr
