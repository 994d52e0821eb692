"""The watching verbs on 4,096 nodes. No machine runs that many daemons, so a relay between collctl
and a small real cluster copies its first node's answers, and plants faults in some copies."""
import contextlib
import json
import os
import resource
import socket
import threading

import pytest

from cluster import SANITIZED, Call, Cluster, do_all, eventually, send_all, switched

NODES, RANKS_EACH = 4096, 4
DOWN, OLDER = range(3000, 3500), range(1000)
LATE, SLOW, FAR, NO_IPOIB, NO_MANAGER, NARROW = 77, 1234, 2000, range(64, 128), 5, 6
UP = [node for node in range(NODES) if node not in DOWN]
STEPS = [sign * step for step in (1, 16, 256) for sign in (1, -1)]
FABRIC = f'copies\nnodes = "n[0-{NODES - 1}]"; topology = {{ link_rate = "100Gbit"; }};'
PORT = dict(name="mlx5_0/1", layer="infiniband", state="active", mtu=4096, max_mtu=4096,
            rate=12.5e9, gid=True, interface="ib0", addressed=True)


def neighbours(node):
    return [(node + step) % NODES for step in STEPS]


def links(real, node):
    (link,) = real["links"]
    return {"links": [link | {"from": f"n{node}", "to": f"n{other}", "up": other not in DOWN,
                              "sending": 10**6 * node} for other in neighbours(node)]}


def health(real, node):
    told = links(real["own"], node)["links"]
    down = [link | {"why": "Connection refused"} for link in told if not link["up"]]
    return real | {"links": down + [link for link in told if link["up"]][:2],
                   "counts": {"down": len(down), "tcp": len(told) - len(down)},
                   "sending": 10**7 * node} | ({"version": "0.0.9"} if node in OLDER else {})


def jobs(real, node):
    (group,) = real["groups"]
    (rank,) = group["ranks"]
    ranks = [rank | {"rank": node * RANKS_EACH + i, "made": rank["made"] - (node == LATE)}
             for i in range(RANKS_EACH)]
    return real | {"groups": [group | {"size": NODES * RANKS_EACH, "ranks": ranks}]}


def top(real, node):
    ((key, job),) = real["jobs"].items()
    least = [job["least"][0] | {"rank": node * RANKS_EACH + i, "samples": 200,
                                "inside": 0.0 if (node, i) == (LATE, 1) else 0.5}
             for i in range(RANKS_EACH)]
    return health(real, node) | {"jobs": {key: job | {
        "ranks": RANKS_EACH, "inside": sum(rank["inside"] for rank in least), "least": least}}}


def examined(real, node):
    port = PORT | ({"addressed": False} if node in NO_IPOIB else
                   {"state": "starting"} if node == NO_MANAGER else
                   {"rate": 3.125e9} if node == NARROW else {})
    (link,) = real["links"]
    return real | {"ports": [port], "memlock": None, "links": [
        link | {"to": f"n{other}", "local": False, "outcome": "measured",
                "rate": 1e9 if SLOW in (node, other) else 1e10 + node,
                "round_trip": 1e-3 if {node, other} == {FAR, FAR + 1} else 1e-5}
        for other in neighbours(node) if other not in DOWN]}


class Relay:
    COPIES = dict(health=health, jobs=jobs, top=top, examined=examined)

    def __init__(self, cluster):
        self.cluster, self.made = cluster, {}
        self.listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.listener.bind(str(cluster.socket("relay")))
        self.listener.listen()

    def enlarge(self, verb, real):
        if verb == "status":
            return real | {"nodes": [real["nodes"][0] | {"name": f"n{node}", "up": node not in DOWN}
                                     for node in range(NODES)]}
        if verb not in self.COPIES:
            return real
        (first,) = [answer for answer in real["answers"] if answer["node"] == "n0"]
        own = {"own": {"links": self.cluster.links(0)}}
        answers = [self.COPIES[verb](first | own, node) | {"node": f"n{node}"} for node in UP]
        for answer in answers:
            answer.pop("own", None)
        return real | {"answers": answers, "silent": [f"n{node}" for node in DOWN]}

    def pass_on(self, client):
        request = client.recv(4096)
        verb = request[24:].split(b"\0")[0].decode()
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as daemon:
            daemon.connect(str(self.cluster.socket(0)))
            daemon.send(request)
            reply, (fd,), *_ = socket.recv_fds(daemon, 4096, 1)
        with open(fd, "rb") as real, open(os.memfd_create("answer"), "w") as large:
            real.seek(0)
            if verb == "fabric":
                self.made[verb] = FABRIC
            elif verb not in self.made or verb not in self.COPIES:
                self.made[verb] = json.dumps(self.enlarge(verb, json.load(real)))
            print(self.made[verb], file=large, flush=True)
            socket.send_fds(client, [reply], [large.fileno()])

    def serve(self):
        with contextlib.suppress(OSError):
            while True:
                with self.listener.accept()[0] as client:
                    self.pass_on(client)


@pytest.fixture(scope="module")
def watch(build):
    """Gives a verb's text, which must fit two screens and take little of a processor."""
    with Cluster(build, switched(2)) as cluster:
        ranks = cluster.job([0, 1])
        do_all(ranks, "call", collective=Call.barrier)
        send_all(ranks[:1], "call", collective=Call.barrier)
        eventually(lambda: cluster.groups(ranks[0])[0]["state"] == "waiting", "it is stuck")
        relay = Relay(cluster)
        thread = threading.Thread(target=relay.serve)
        thread.start()

        def text(*arguments):
            before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
            output = cluster.collctl(*arguments, node="relay").stdout
            used = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before
            print(output, used)
            lines = output.splitlines()
            assert len(lines) <= 72 and max(map(len, lines)) <= 200
            assert used < 3 or SANITIZED
            return output

        yield text
        relay.listener.shutdown(socket.SHUT_RDWR)
        thread.join()
        relay.listener.close()


def test_status(watch):
    text = watch("status")
    assert "down or out of reach: n[3000-3499] (500 nodes)" in text
    assert ["colld", "0.0.9", "1000", "n[0-999]"] in map(str.split, text.splitlines())


def test_links(watch):
    assert f"{len(UP) * len(STEPS)} links in the cluster" in watch("links")


def test_jobs(watch):
    assert f"ranks {LATE * RANKS_EACH}-{LATE * RANKS_EACH + 3} on n{LATE}: late" in watch("jobs")


def test_top(watch):
    stragglers, busiest = watch("top", "--interval", "0.1s").split("\n\n")[2:4]
    (row,) = stragglers.splitlines()[1:]
    assert row.split()[1:3] == [str(LATE * RANKS_EACH + 1), f"n{LATE}"]
    assert busiest.splitlines()[1].split()[0] == f"n{NODES - 1}" and " 33% #" in busiest


def test_doctor(watch):
    text = watch("doctor")
    for finding in (f"all links of a node are slow: n{SLOW}\n", "0.0.9 on n[0-999]",
                    "so it cannot be dialled: n[64-127] (64 nodes)",
                    f"but is not active: n{NO_MANAGER}\n", f"n{NARROW}: 25 Gbit/s, and not 100",
                    f"longer round trip than the others: n[{FAR}-{FAR + 1}]"):
        assert finding in text
    assert "a link is slow" not in text
