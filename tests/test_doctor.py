"""collctl doctor, on faults that are really there. test_softroce.py has those of RDMA."""
import contextlib
import json
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster import Call, Cluster, do_all, eventually, expect_working, repeating, switched
from needs import needs_namespaces
from shaped_cluster import ShapedCluster
from users import NOBODY, as_root, user


def examine(cluster, *arguments, **options):
    result = cluster.collctl("--json", "doctor", *arguments, **options)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["healthy"] else 1)
    assert all(finding["remedy"] for finding in report["findings"])
    return report


def problems(report):
    """By check, which must differ."""
    found = [finding for finding in report["findings"] if finding["level"] == "problem"]
    assert len({finding["check"] for finding in found}) == len(found), found
    return {finding["check"]: finding for finding in found}


# ---- With no daemon ----

@pytest.fixture
def unstarted(build):
    with Cluster(build, switched(2), start=False) as cluster:
        def check():
            here = cluster.directory
            return problems(examine(cluster, "--config", here / "colld.conf", "--key", cluster.key,
                                    "--fabric", here / "fabric.conf", "--node", "n0",
                                    "--state-dir", here / "state0"))

        yield cluster, check


def test_a_sound_node_lacks_only_its_daemon(unstarted):
    assert list(unstarted[1]()) == ["daemon"]


@pytest.mark.parametrize("file, old, new, check, says", [
    ("colld.conf", "", 'sokcet = "x";', "config", "did you mean 'socket'"),
    ("fabric.conf", "switched", "swiched", "config", "fabric.conf:4"),
    ("fabric.conf", '"n0"', '"m0"', "config", "n0"),
    ("fabric.conf", "127.0.0.1", "198.51.100.77", "address", "no address of this machine"),
    ("fabric.conf", "transport", 'networks = ["198.51.100.0/24"]; transport', "address",
     "networks"),
    ("key", "\n", "0\n", "key", "64 hexadecimal digits")])
def test_what_would_keep_a_daemon_from_working(unstarted, file, old, new, check, says):
    cluster, findings = unstarted
    path = cluster.directory / file
    path.write_text(path.read_text().replace(old, new, 1))
    found = findings()
    assert set(found) == {"daemon", check} and says in json.dumps(found[check])


def test_open_key(unstarted):
    cluster, findings = unstarted
    cluster.key.chmod(0o644)
    assert "chmod 600" in findings()["key"]["details"][0]


def test_the_pushed_config_counts_and_not_the_file(unstarted):
    cluster, findings = unstarted
    cluster.start_all()
    cluster.collctl("drain", "n1").check_returncode()
    cluster.kill(0)
    (cluster.directory / "fabric.conf").write_text("nonsense")
    assert list(findings()) == ["daemon"]


# ---- On loopback ----

def test_keys_and_settings_far_from_the_asked_node(build):
    with Cluster(build, switched(5), start=False) as cluster:
        spoiled, replaced = (shutil.copy(cluster.key, cluster.directory / name) for name in "ab")
        other = cluster.make_key("other")
        for node, key in enumerate([None, None, spoiled, replaced, other]):
            (cluster.directory / "colld.conf").write_text('dead_after = "9s";' * (node == 1))
            cluster.start(node, key)
        eventually(lambda: "cluster key" in (text := cluster.collctl("status").stdout)
                   and text.count("problem:") == 1, "only n4 is refused")
        spoiled.chmod(0o640)
        shutil.copy(cluster.make_key("new"), replaced)
        findings = examine(cluster)["findings"]
        assert [(found["check"], found["nodes"]) for found in findings] == [
            ("key", ["n4"]), ("key", ["n3"]), ("config", ["n1"]), ("key", ["n2"])]


@pytest.mark.parametrize("version, check", [(None, "address"), (99, "version")])
def test_daemons_that_refuse_each_other(unstarted, version, check):
    """At n1's port, n0's own greeting comes back, perhaps as that of another wire version."""
    cluster = unstarted[0]

    def echo():
        with contextlib.suppress(OSError), listener.accept()[0] as connection:
            greeting = bytearray(connection.recv(4096))
            if version:
                greeting[greeting.index(b"COLL") + 4] = version
            connection.sendall(greeting)
            connection.recv(1)

    with socket.create_server(("127.0.0.1", cluster.ports[1])) as listener:
        listener.settimeout(0.1)
        cluster.start(0)
        with repeating(echo):
            eventually(lambda: check in problems(examine(cluster)), "the cause is named")


def test_files_that_a_running_daemon_makes_moot_are_named(cluster):
    assert "--fabric have no effect" in cluster.collctl("doctor", "--fabric", "absent.conf").stderr


def test_links_of_running_jobs_are_left_alone(cluster):
    def traffic():
        return sum(link["bytes_sent"] + link["bytes_received"] for link in cluster.links(0))

    ranks, before = cluster.job([0, 1]), traffic()
    with repeating(lambda: do_all(ranks, "call", collective=Call.barrier)):
        report = examine(cluster)
    assert report["healthy"] and all(link["round_trip"] > 0 for link in report["links"])
    assert {(link["from"], link["to"]) for link in report["links"] if link["rate"]} == {
        ("n2", "n3"), ("n3", "n2")}
    assert traffic() - before < 1 << 24
    expect_working(ranks)


@as_root
def test_only_administrators_measure(cluster):
    report = examine(cluster, wrapper=user(NOBODY))
    assert report["healthy"] and report["links"] == []
    assert "as root" in report["findings"][0]["remedy"]


# ---- On shaped cables ----

def throttle(cluster, a, b):
    cluster.network.sandbox.shell("\n".join(
        f"tc -n n{x} qdisc replace dev to{y} root tbf rate 4Mbit burst 20kb limit 16mb"
        for x, y in ((a, b), (b, a))))


def slow_cable_and_odd_mtu(build):
    with ShapedCluster(build, "torus:2x2", "40Mbit") as cluster:
        report = examine(cluster)
        assert report["healthy"], report["findings"]
        assert [20e6 < 8 * link["rate"] < 60e6 for link in report["links"]] == [True] * 8

        throttle(cluster, 1, 3)
        cluster.network.sandbox.shell("ip -n n2 link set to0 mtu 8900")
        text = cluster.collctl("doctor").stdout
    assert text.startswith("2 problems") and "a link is slow: n[1,3]" in text, text
    assert "to0 of n2 has 8900, and to2 of n0 has 9000" in text


def slow_port_behind_a_switch(build):
    with ShapedCluster(build, "switched:4", "40Mbit") as cluster:
        throttle(cluster, 2, 4)
        (finding,) = problems(examine(cluster)).values()
    assert (finding["text"], finding["nodes"]) == ("all links of a node are slow", ["n2"])


def switch_port_that_drops_long_packets(build):
    with ShapedCluster(build, "switched:2", "40Mbit") as cluster:
        cluster.network.sandbox.shell("ip -n n2 link set to1 mtu 1500\n"
                                      "ip -n n0 link set to2 gso_max_segs 1")
        findings = examine(cluster)["findings"]
    assert any(found["check"] == "mtu" and "n1" in found["nodes"] for found in findings), findings


def swapped_cables(build, shape, says):
    with ShapedCluster(build, shape, "40Mbit") as cluster:
        cluster.network.swap(1, 0, 2)
        eventually(lambda: sum(not link["up"] for link in cluster.links(1)) == 2, "both break")
        eventually(lambda: says in cluster.collctl("doctor", node=3).stdout, "the doctor says so")


def swapped_cables_of_a_reachable_node(build):
    swapped_cables(build, "mesh:2x3",
                   "to2 of n1 leads to to1 of n0, but traffic for it leaves by to0")


def swapped_cables_that_cut_a_node_off(build):
    swapped_cables(build, "torus:4", "to1 of n0 leads to to2 of n1, which is n1's port toward n2")


def swapped_cables_behind_a_management_network(build):
    """Links fall back to the switch, so nothing else seems wrong."""
    cluster = ShapedCluster(build, "switched:3", "40Mbit")
    plugged = [((0, 2), (1, 0)), ((0, 1), (2, 0)), ((1, 2), (2, 1))]  # (node, its port toward)
    for (a, x), (b, y) in plugged:
        cluster.network.sandbox.shell(
            f"ip link add ib{x} netns n{a} type veth peer ib{y} netns n{b}\n" + "".join(
                f"ip -n n{node} address add 198.19.{node + far}.{node + 1}/24 dev ib{far}\n"
                f"ip -n n{node} link set ib{far} up\n" for node, far in ((a, x), (b, y))))
    cluster.network.fabric_conf = lambda: (
        'nodes = "n[0-2]"; transport = "tcp"; networks = ["198.19.0.0/16"];\n'
        'topology = { kind = "torus"; dims = [3]; };\n')
    with cluster:
        (details,) = [found["details"] for found in examine(cluster)["findings"]
                      if found["check"] == "cabling"]
    assert [detail.split(",")[0] for detail in details] == [
        "ib0 of n1 leads to ib2 of n0", "ib0 of n2 leads to ib1 of n0",
        "ib1 of n0 leads to ib0 of n2", "ib2 of n0 leads to ib0 of n1"], details


def one_slow_rail(build):
    cluster = ShapedCluster(build, "switched:2", "40Mbit")
    shell, shaper = cluster.network.sandbox.shell, "root tbf burst 20kb limit 16mb rate"
    for rail in 1, 2, 3:
        shell(f"ip link add r{rail} netns n0 type veth peer r{rail} netns n1\n" + "".join(
            f"ip -n n{node} address add 198.19.{rail}.{node + 1}/24 dev r{rail}\n"
            f"ip -n n{node} link set r{rail} up\n"
            f"tc -n n{node} qdisc add dev r{rail} {shaper} 20Mbit\n" for node in (0, 1)))
    cluster.network.fabric_conf = lambda: (
        'nodes = "n[0-1]"; transport = "tcp"; topology = { link_rate = "60Mbit"; };\n'
        'networks = ["198.19.1.0/24", "198.19.2.0/24", "198.19.3.0/24"];\n')
    with cluster:
        eventually(lambda: cluster.links(0)[0]["rails"] == 3, "all rails are in use")
        assert examine(cluster)["healthy"]
        shell(f"tc -n n1 qdisc replace dev r3 {shaper} 4Mbit")
        (detail,) = problems(examine(cluster))["rate"]["details"]
    assert detail.startswith("n1 to n0")


FAULTS = [slow_cable_and_odd_mtu, slow_port_behind_a_switch, switch_port_that_drops_long_packets,
          swapped_cables_of_a_reachable_node, swapped_cables_that_cut_a_node_off,
          swapped_cables_behind_a_management_network, one_slow_rail]


@pytest.fixture(scope="module")
def outcomes(build):
    """They spend their time waiting for slow cables, so all run at once."""
    with ThreadPoolExecutor(len(FAULTS)) as pool:
        yield {fault: pool.submit(fault, build) for fault in FAULTS}


@needs_namespaces
@pytest.mark.parametrize("fault", FAULTS)
def test_on_shaped_cables(outcomes, fault):
    outcomes[fault].result()
