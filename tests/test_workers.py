"""Large transfers over several threads and several networks."""
import json
import subprocess
from pathlib import Path

import pytest

from cluster import MIB, Call, Cluster, do_all, eventually, grid, switched

RAILS = ["192.0.2", "198.51.100"]


def nanoseconds_of_workers(daemon):
    tasks = Path(f"/proc/{daemon.pid}/task").iterdir()
    return [int((task / "schedstat").read_text().split()[0]) for task in tasks
            if (task / "comm").read_text() == "colld-worker\n"]


def test_workers_wake_for_large_calls_only(build):
    def settled():
        seen.append(nanoseconds_of_workers(cluster.daemons[0]))
        return seen[-5:] == [seen[-1]] * 5

    with Cluster(build, grid("torus", 3), workers=3) as cluster:
        job, seen = cluster.job([0, 1, 2]), []
        eventually(settled, "the workers sleep")
        for _ in range(50):
            do_all(job, "call", collective=Call.allreduce, count=16)
        assert len(seen[-1]) == 2 and nanoseconds_of_workers(cluster.daemons[0]) == seen[-1]
        do_all(job, "call", collective=Call.allreduce, count=16 * MIB)
        eventually(lambda: nanoseconds_of_workers(cluster.daemons[0]) != seen[-1], "they work")


@pytest.mark.parametrize("workers, cut", [(1, 0), (2, 1)])
def test_rails_share_the_load_and_either_may_fail(build, workers, cut):
    def ip(node, *commands):
        return subprocess.run([*inside[node], "ip", "-j", "-s", "-batch", "-"], check=True,
                              input="\n".join(commands), text=True, stdout=subprocess.PIPE).stdout

    def await_rails(count):
        def rails(node):
            links = json.loads(cluster.collctl("--json", "links", node=node).stdout)["links"]
            return {link["rails"] for link in links}

        eventually(lambda: rails(0) == rails(1) == {count}, f"there are {count} rails")

    def sent():
        return [json.loads(ip(0, f"link show r{rail}"))[0]["stats64"]["tx"]["bytes"]
                for rail in (0, 1)]

    def shares():
        before = sent()
        do_all(job, "call", collective=Call.allreduce, count=16 * MIB)
        return [(now - then) / (16 * MIB) for now, then in zip(sent(), before)]

    with Cluster(build, switched(2), start=False, workers=workers) as cluster:
        inside = [cluster.private_network()]
        inside.append(cluster.private_network(inside[0]))
        ip(0, *(f"link add {name} type veth peer name {name} netns {inside[1][-1]}"
                for name in ("office", "r0", "r1")))
        for node in 0, 1:
            for name, net in zip(["office", "r0", "r1"], ["203.0.113", *RAILS]):
                ip(node, f"address add {net}.{node + 1}/24 dev {name}", f"link set {name} up")
        (cluster.directory / "fabric.conf").write_text(
            'nodes = ({ name = "n[0-1]"; address = "203.0.113.[1-2]"; }); transport = "tcp";\n'
            f'networks = ["{RAILS[0]}.0/24", "{RAILS[1]}.0/24"];\n')
        for node in 0, 1:
            cluster.start(node, wrapper=inside[node])
        await_rails(2)
        job = cluster.job([0, 1])
        assert min(shares()) > 0.25
        ip(1, f"link set r{cut} down")
        do_all(job, "call", collective=Call.allreduce, count=16 * MIB)
        await_rails(1)
        assert shares()[1 - cut] >= 1
        ip(1, f"link set r{cut} up")
        await_rails(2)
        assert min(shares()) > 0.25
