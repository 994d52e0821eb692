"""Rules pick each algorithm by name on real daemons, and the links show that it ran."""
import collections
import json
import re
import time

import pytest

from cluster import KIB, Cluster, fat_tree, grid, switched

CALLS = 2  # collbench's first, and one that it times
NOISE = 24 * KIB  # headers, credit, heartbeats and collbench's own small calls

# Rules tell the algorithms of one collective apart by their place in its list.
ON_TORUS = {
    "allreduce": ["bucket", "ring", "halving-doubling", "recursive-doubling", "combs",
                  "blind-ring", "blind-doubling"],
    "bcast": ["disjoint", "chain", "double-binary", "k-nomial", "blind-binomial"],
    "reduce": ["fitted", "u-mesh", "u-torus"],
    "scatter": ["striped", "direct"],
    "allgather": ["bruck"],
    "alltoall": ["balanced", "a2at", "a2and", "shift", "blind-shift"],
    "scan": ["scan-chain", "scan-doubling"],
}
# For this long after links come up, daemons send unacknowledged chunks a second time.
RESENDING = 1
ON_ROUTERS = {"allreduce": ["spines"]}
DRAWN = """trees = ({ name = "mine"; edges = ({ parent = "n3"; children = "n[0-1]"; },
                                              { parent = "n1"; children = "n2"; }); });
           rules = ({ collective = "allreduce"; tree = "mine"; });
"""


def cases(table):
    for collective, names in table.items():
        for place, name in enumerate(names):
            yield collective, name, 64 * KIB << place


def rules(table):
    return "rules = (%s);\n" % ",\n".join(
        f'{{ collective = "{collective}"; max_size = {size * 3 // 2}; algorithm = "{name}"; }}'
        for collective, name, size in cases(table))


def ruled(build, topology, text):
    cluster = Cluster(build, topology)
    with open(cluster.directory / "fabric.conf", "a") as config:
        config.write(text)
    return cluster


def counters(cluster):
    return collections.Counter({
        (link["from"], link["to"]): link["bytes_sent"] for node in cluster.nodes
        for link in cluster.links(node)})


def traffic(cluster, collective, size):
    """Each link's bytes for one call, whose results collbench checks."""
    before = counters(cluster)
    cluster.collbench(range(cluster.topology.hosts), collective, "-b", size, "-e", size, "-n", 1)
    return {link: sent / CALLS for link, sent in (counters(cluster) - before).items()}


@pytest.mark.parametrize("topology, table", [(grid("torus", 2, 4), ON_TORUS),
                                             (fat_tree(4, [2, 2], [1, 2], routers=4), ON_ROUTERS)])
def test_each_algorithm_runs_by_name(build, topology, table):
    with ruled(build, topology, rules(table)) as cluster:
        time.sleep(RESENDING)
        for collective, name, size in cases(table):
            plan = cluster.ask("explain", "--op", collective, "--bytes", str(size))
            assert plan["algorithm"] == name and "rule" in plan["reason"]
            sent, busiest = traffic(cluster, collective, size), plan["busiest_link"]
            for measured in sent[busiest["from"], busiest["to"]], max(sent.values()):
                assert 0.99 * busiest["bytes"] <= measured <= 1.05 * busiest["bytes"] + NOISE, name


def test_a_drawn_tree_carries_the_data(build):
    with ruled(build, switched(4), DRAWN) as cluster:
        time.sleep(RESENDING)
        sent = traffic(cluster, "allreduce", 1024 * KIB)
    edges = {("n3", "n0"), ("n3", "n1"), ("n1", "n2")}
    assert {link for link in sent if sent[link] > NOISE} == edges | {e[::-1] for e in edges}


def test_collrun_takes_rules(collrun, tmp_path):
    (tmp_path / "extra").write_text(DRAWN)
    result = collrun("-n", 4, "--topology", "switched:4", "--fabric-extra", tmp_path / "extra",
                     "sh", "-c", "collbench -b 1M -e 1M -n 1 && collctl explain --bytes 1M")
    assert result.returncode == 0, result.stderr
    assert re.search(r"algorithm +mine", result.stdout)


def test_a_rule_that_cannot_run_is_refused(build, run, collrun, tmp_path):
    rule = 'rules = ({ algorithm = "a2at"; });\n'
    (tmp_path / "extra").write_text(rule)
    results = [collrun("--topology", "switched:2", "--fabric-extra", tmp_path / "extra", "true")]
    cluster = ruled(build, switched(2), rule)
    results.append(run(build / "bin/colld", *cluster.options(0), timeout=10))
    cluster.close()
    for result in results:
        assert result.returncode != 0 and "a2at does not fit this switched fabric" in result.stderr


def test_the_tables_name_every_algorithm(collrun, tmp_path):
    (tmp_path / "extra").write_text('rules = ({ algorithm = "none"; });\n')
    refusal = collrun("--fabric-extra", tmp_path / "extra", "true").stderr
    assert set(refusal.split("choose from ")[1].strip().split(", ")) == {
        name for table in (ON_TORUS, ON_ROUTERS) for _, name, _ in cases(table)}


@pytest.mark.parametrize("without", ["n0-n1", "n5-n6", "n3"])
def test_simulated_bcast_around_a_loss(build, run, without):
    def seconds(*more):
        result = run(build / "bin/collctl", "--json", "simulate", "--topology", "torus:4x4", "--op",
                     "bcast", "--bytes", "4M", "--link-rate", "100Mbit", *more)
        return json.loads(result.stdout)["seconds"]

    assert 1.2 < seconds("--without", without) / seconds() < 1.7


@pytest.mark.parametrize("arguments, complaint", [
    ("--without n0-n5", "a cable between them"),
    ("--without n0-n1 --without n4", "cuts n0 off"),
    ("--hosts n[0-1] --without n1", "in both"),
])
def test_without_refuses_what_cannot_be(build, run, arguments, complaint):
    result = run(build / "bin/collctl", "explain", "--topology", "mesh:4x4", *arguments.split())
    assert result.returncode != 0 and complaint in result.stderr
