"""Push, rollback, drain and key rotation, on real daemons and under running jobs."""
import concurrent.futures
import contextlib
import hashlib
import os
import random
import shutil
import signal
import socket
import subprocess
import time

import pytest

from cluster import (ADDRESS, EMULATED, ENODAEMON, MIB, PATIENCE, ROOT, Call, Cluster, do_all,
                     eventually, expect, expect_working, fat_tree, free_ports, grid, repeating,
                     send_all, switched)
from users import NOBODY, as_root, user

RING = 'rules = ({ collective = "allreduce"; algorithm = "ring"; });'
CHAIN = ('trees = ({ name = "chain"; edges = ({ parent = "n0"; children = "n1"; },'
         '{ parent = "n1"; children = "n2"; }, { parent = "n2"; children = "n3"; }); });'
         'rules = ({ tree = "chain"; });')
# As the first release stored it. Later releases must open it whole.
FORMAT_1 = (b'colld config 1 6a1bccbfd79a19a9\n{"epoch": 7, "time": 1798884000, '
            b'"change": "push", "by": "root on n0", "drained": ["n1"], "config_bytes": 103}\n'
            b'nodes = ({ name = "n[0-1]"; address = "127.0.0.[1-2]"; port = 7471; });\n'
            b'transport = "tcp"; # caf\xe9 noir\nnodes = "n0";\n')


def write(cluster, name, topology='kind = "switched";', nodes=None, more=""):
    path = cluster.directory / name
    path.write_text(cluster.fabric_text(topology, cluster.nodes if nodes is None else nodes) + more)
    return path


def refused(cluster, *arguments, node=0, wrapper=()):
    result = cluster.collctl(*arguments, node=node, wrapper=wrapper)
    assert result.returncode == 1, result.stdout
    return result.stderr


def epochs(cluster, nodes=None):
    return {cluster.ask("config", node=node)["epoch"] for node in nodes or cluster.daemons}


def sent_by(cluster, node):
    return sum(link["bytes_sent"] for link in cluster.links(node))


def start_patiently(cluster):
    """Daemons that do not give a stopped one up during a test."""
    with open(cluster.directory / "colld.conf", "a") as settings:
        if not EMULATED:
            settings.write(f'dead_after = "{PATIENCE}s";\n')
    cluster.start_all()


@contextlib.contextmanager
def working(puppets):
    """Keeps checked calls of many kinds and sizes running."""
    def call():
        do_all(puppets, "call", count=draw.choice([1, 3000, 200000]), collective=draw.choice(
            [Call.allreduce, Call.bcast, Call.alltoall, Call.gather, Call.reduce_scatter]))

    draw = random.Random(1)
    with repeating(call):
        yield
    expect_working(puppets)


def test_everything_changes_under_a_job(build):
    with Cluster(build, grid("torus", 2, 3)) as cluster, working(cluster.job([0, 1, 2, 3, 3])):
        steps = [write(cluster, "a", 'kind = "mesh"; dims = [6];', more=RING),
                 write(cluster, "b", more=CHAIN),
                 write(cluster, "c", 'kind = "torus"; dims = [2, 2];', [3, 1, 0, 2]),
                 write(cluster, "d", 'kind = "fat-tree"; down = [4]; up = [1]; routers = "n5";',
                       [0, 1, 2, 3, 5])]
        cluster.ports = dict(zip(cluster.nodes, free_ports(6)))
        steps.append(write(cluster, "other ports", nodes=[0, 1, 2, 3, 5]))
        for epoch, path in enumerate(steps, 1):
            result = cluster.ask("push", path, node=epoch % 4)
            assert (result["epoch"] >= epoch, result["missed"]) == (True, []) and result["changes"]
            assert cluster.collctl("config", node=3).stdout == path.read_text()
            eventually(lambda: cluster.healthy(0), "the links are back")
        assert cluster.ask("config", node=4)["alone"]


def test_a_job_keeps_its_window_when_the_link_rate_changes(build):
    def push(rate):
        cluster.ask("push", write(cluster, rate, f'kind = "switched"; link_rate = "{rate}";'))
        eventually(lambda: cluster.healthy(0), "the links are back")

    with Cluster(build, switched(2)) as cluster:
        jobs = []
        for rate in "1Gbit", "400Gbit", "2Gbit":
            push(rate)
            jobs.append(cluster.job([0, 1]))
            for ranks in jobs:
                do_all(ranks, "call", collective=Call.allreduce, count=3 * MIB)


def test_jobs_start_split_and_straggle_through_a_stream_of_pushes(build):
    def push():
        pushed.append(cluster.ask("push", paths[len(pushed) % len(paths)], node=len(pushed) % 4))

    with Cluster(build, grid("torus", 5), start=False) as cluster:
        start_patiently(cluster)
        paths = [write(cluster, "a", 'kind = "mesh"; dims = [5];', [2, 4, 0, 3, 1], RING),
                 write(cluster, "b", 'kind = "fat-tree"; down = [4]; up = [1]; routers = "n4";'),
                 write(cluster, "c", nodes=range(4), more=CHAIN)]
        pushed = []
        with repeating(push):
            for _ in range(3):
                job = cluster.job([0, 1, 2, 3, 3])
                do_all(job, "split", into=1)
                do_all(job[1:], "start", comm=1, collective=Call.allreduce, count=MIB)
                expect_working(job)
                seen = len(pushed)
                time.sleep(0.3)
                do_all(job[:1], "start", comm=1, collective=Call.allreduce, count=MIB)
                do_all(job, "wait")
                eventually(lambda: expect_working(job, comm=1) or len(pushed) > seen + 1,
                           "two more pushes are through")
                for puppet in job:
                    puppet.kill()


def test_a_dry_run_shows_the_changes_and_makes_none(build):
    with Cluster(build, switched(5)) as cluster:
        path = write(cluster, "next", 'kind = "mesh"; dims = [4];', range(4), CHAIN)
        shown = cluster.collctl("push", "--dry-run", path).stdout
        for part in ("removes 1 host: n4", "becomes 4 mesh", "adds tree chain", "adds a rule for"):
            assert part in shown
        assert epochs(cluster) == {0} and not list(cluster.directory.glob("state*/*"))
        path.write_text(path.read_text() + "rulez = 1;\n")
        assert "rules" in refused(cluster, "push", path)


def test_rollback_restores_the_config_before(build):
    with Cluster(build, switched(4)) as cluster:
        assert "none to restore" in refused(cluster, "rollback")
        first, second = cluster.directory / "fabric.conf", write(cluster, "second", more=RING)
        second.write_bytes(b"\xef\xbb\xbf# caf\xe9\r\n" + second.read_bytes())
        assert cluster.ask("config")["source"] == "file"
        assert [cluster.ask("push", second)["epoch"] for _ in range(2)] == [1, 1]
        config = cluster.ask("config", node=2)
        assert config["source"] == "pushed" and config["file_differs"]
        cluster.ask("drain", "n3")
        for path in first, second:
            cluster.ask("rollback", node=1)
            assert path.read_bytes() == subprocess.check_output(
                [build / "bin/collctl", "--socket", cluster.socket(2), "config"])
        assert cluster.ask("config")["drained"] == ["n3"]


def test_a_node_that_was_down_is_named_and_catches_up(build):
    with Cluster(build, grid("torus", 4)) as cluster:
        cluster.kill(2)
        eventually(lambda: not cluster.healthy(0), "n2 is missed")
        cluster.ask("push", write(cluster, "a", more=RING))
        long = write(cluster, "b", more=CHAIN + "\n" + ("#" * 99 + "\n") * (MIB // 40))
        assert "missed n2" in cluster.collctl("push", long).stdout
        cluster.start(2)
        cluster.wait_healthy()
        assert cluster.collctl("config", node=2).stdout == long.read_text()
        assert RING in cluster.collctl("config", "--previous", node=2).stdout


def test_new_nodes_join_and_removed_ones_come_back(build):
    with Cluster(build, switched(4), start=False) as cluster:
        for node in cluster.nodes:
            write(cluster, "fabric.conf", nodes=[node])
            cluster.start(node)
        assert 'has no node "n0"' in refused(cluster, "push", write(cluster, "a", nodes=[1, 2]))
        cluster.ask("push", write(cluster, "a", nodes=[0, 1]))
        with working(cluster.job([0, 1])):
            assert cluster.ask("push", write(cluster, "all"), node=1)["missed"] == []
            cluster.ask("push", write(cluster, "b", nodes=[0, 1, 2]), node=3)
            eventually(lambda: epochs(cluster) == {3}, "all have the removal")
            cluster.kill(3)
            cluster.start(3)
            assert "leaves this node out" in cluster.ask("config", node=3)["summary"]
            assert "was removed from its cluster" in refused(cluster, "rollback", node=3)
            assert cluster.ask("rollback")["missed"] == []
        expect_working(cluster.job([0, 1, 2, 3]))


def test_a_node_with_pushes_of_its_own_does_not_take_a_cluster_over(build):
    with Cluster(build, switched(3), start=False) as cluster:
        for nodes in [0, 1], [2]:
            write(cluster, "fabric.conf", nodes=nodes)
            for node in nodes:
                cluster.start(node)
        for more in RING, "":
            cluster.ask("push", write(cluster, "own", nodes=[2], more=more), node=2)
        with working(cluster.job([0, 1])):
            assert cluster.ask("push", write(cluster, "all"))["missed"] == ["n2"]
            eventually(lambda: "remove 'config'" in cluster.log(2), "n2 gives the remedy")
            cluster.kill(2)
            (cluster.directory / "state2/config").unlink()
            cluster.start(2)
            eventually(lambda: epochs(cluster) == {1}, "n2 joins")


def test_a_node_that_cannot_listen_under_a_push_still_starts_and_learns_the_next(build):
    with Cluster(build, switched(3)) as cluster, socket.create_server((ADDRESS, 0)) as squatter:
        cluster.ports[2] = squatter.getsockname()[1]
        assert "n2: " in refused(cluster, "push", write(cluster, "a"))
        eventually((cluster.directory / "state2/config").exists, "n2 has stored it")
        cluster.kill(2)
        cluster.ask("rollback")
        cluster.start(2)
        eventually(lambda: epochs(cluster) == {2}, "n2 catches up")
        assert cluster.ask("config", node=2)["problem"] is None


def test_a_first_push_unites_nodes_whose_files_differ(build):
    with Cluster(build, switched(3), start=False) as cluster:
        for node in reversed(cluster.nodes):
            write(cluster, "fabric.conf", nodes=[node] if node else None)
            cluster.start(node)
        assert cluster.ask("push", cluster.directory / "fabric.conf")["missed"] == []


def test_unsafe_pushes_are_refused(build):
    with Cluster(build, switched(4)) as cluster:
        job = cluster.job([0, 3])
        assert "n3 would be removed, but still has 1 rank" in refused(
            cluster, "push", write(cluster, "a", nodes=range(3)))
        path = write(cluster, "b")
        path.write_text(path.read_text().replace("127.0.0.1", "192.0.2.77", 1))
        assert "n0 does not have the address 192.0.2.77" in refused(cluster, "push", path)
        expect_working(job)
        for node in 0, 1:
            cluster.kill(node)
        path = write(cluster, "c", more=RING)
        eventually(lambda: not cluster.healthy(3), "the losses are seen")
        assert "out of reach (n[0-1])" in refused(cluster, "push", path, node=3)
        assert epochs(cluster) == {0}
        assert cluster.ask("push", "--force", path, node=3)["missed"] == ["n0", "n1"]


@as_root
def test_changes_take_an_administrator(build):
    with Cluster(build, switched(2)) as cluster:
        for verb in ["push", write(cluster, "a", more=RING)], ["drain", "n1"], ["rekey"]:
            assert "only root" in refused(cluster, *verb, wrapper=user(NOBODY))
        assert epochs(cluster) == {0}


def test_of_two_pushes_at_once_one_wins_and_the_other_is_told(build):
    with Cluster(build, switched(4)) as cluster:
        for epoch in range(1, 4):
            paths = [write(cluster, str(node), more=f"# {epoch} from {node}\n") for node in (0, 3)]
            # Both have read the epoch in force, and wait for the stopped daemon's claim.
            cluster.pause(1)
            with concurrent.futures.ThreadPoolExecutor() as pool:
                pushes = [pool.submit(cluster.collctl, "push", path, node=int(path.name))
                          for path in paths]
                time.sleep(0.5)
                cluster.resume(1)
            codes = [push.result().returncode for push in pushes]
            assert sorted(codes) == [0, 1]
            assert "another change" in pushes[codes.index(1)].result().stderr
            cluster.wait_healthy()
            assert epochs(cluster) == {epoch}
            assert cluster.collctl("config", node=1).stdout == paths[codes.index(0)].read_text()


def test_the_config_survives_restarts_and_torn_writes(build):
    with Cluster(build, switched(2)) as cluster:
        path = write(cluster, "a", more=RING)
        cluster.ask("push", path)
        for node in 0, 1:
            cluster.kill(node)
        stored = [cluster.directory / f"state{node}/config" for node in (0, 1)]
        whole = stored[0].read_bytes()
        stored[0].with_suffix(".new").write_bytes(whole[:50])
        stored[1].write_bytes(whole[:-3])
        cluster.start(0)
        assert cluster.collctl("config").stdout == path.read_text()
        cluster.start(1)
        eventually(lambda: stored[1].exists() and stored[1].read_bytes() == whole, "n1 heals")
        assert stored[1].with_suffix(".damaged").read_bytes() == whole[:-3]


def test_a_daemon_killed_at_any_moment_of_a_push_has_the_old_config_or_the_new(build):
    with Cluster(build, switched(1)) as cluster:
        draw = random.Random(2)
        for attempt in range(8):
            old = cluster.collctl("config").stdout
            path = write(cluster, "a", more=f"# {attempt}\n" + ("#" * 99 + "\n") * 20000)
            push = cluster.spawn(build / "bin/collctl", "--socket", cluster.socket(0), "push", path)
            temporary, deadline = cluster.directory / "state0/config.new", time.monotonic() + 1
            while not temporary.exists() and time.monotonic() < deadline and push.poll() is None:
                pass
            time.sleep(draw.random() / 500)
            cluster.kill(0)
            pushed = push.wait(PATIENCE) == 0
            temporary.unlink(missing_ok=True)
            cluster.start(0)
            assert cluster.collctl("config").stdout in [path.read_text()] + [old] * (not pushed)


def test_a_node_that_cannot_store_says_so_and_runs_on(build):
    with Cluster(build, switched(2)) as cluster:
        (cluster.directory / "state1/config.new").mkdir()
        path = write(cluster, "a", more=RING)
        assert "n1: cannot store the config" in refused(cluster, "push", path)
        assert epochs(cluster) == {1}
        expect_working(cluster.job([0, 1]))
        (cluster.directory / "state1/config.new").rmdir()
        cluster.ask("rollback")


def test_stored_formats(build):
    with Cluster(build, switched(1), start=False) as cluster:
        stored = cluster.directory / "state0/config"
        stored.parent.mkdir()
        stored.write_bytes(FORMAT_1)
        private = cluster.private_network()
        cluster.start(0, wrapper=private)
        config = cluster.ask("config")
        assert (config["epoch"], config["by"], config["drained"]) == (7, "root on n0", ["n1"])
        assert config["text"].endswith("noir\n")
        assert cluster.collctl("config", "--previous").stdout == 'nodes = "n0";\n'
        cluster.kill(0)
        body = FORMAT_1.split(b"\n", 1)[1].replace(b'"tcp"', b'"ucx"')
        digest = hashlib.blake2b(body, digest_size=16).digest()[7::-1].hex().encode()
        for later, remark in [(FORMAT_1.replace(b"config 1", b"config 2"), "has format 2"),
                              (b"colld config 1 %s\n%s" % (digest, body), "that stored it")]:
            stored.write_bytes(later)
            with pytest.raises(AssertionError, match="has ended"):
                cluster.start(0, wrapper=private)
            cluster.daemons.clear()
            assert remark in cluster.log(0) and stored.read_bytes() == later


def test_drain_waits_for_jobs_and_keeps_new_ones_out(build):
    with Cluster(build, grid("torus", 4)) as cluster:
        job, bystanders = cluster.job([0, 1]), cluster.job([0, 2])
        assert "n1 has 1 rank" in refused(cluster, "drain", "N1", "--timeout", "300ms")
        newcomer = cluster.puppets([1])
        send_all(newcomer, "init")
        expect(newcomer, ENODAEMON, "drained")
        drain = cluster.spawn(build / "bin/collctl", "--socket", cluster.socket(3), "drain", "n1")
        expect_working(job)
        assert drain.poll() is None
        for puppet in job:
            puppet.kill()
        assert drain.wait(PATIENCE) == 0

        def relayed_by_n1():
            before = sent_by(cluster, 1)
            do_all(bystanders, "call", collective=Call.bcast, count=MIB)
            return sent_by(cluster, 1) - before > MIB // 2

        eventually(lambda: not relayed_by_n1(), "traffic leaves n1 alone")
        cluster.ask("resume", "n1")
        eventually(relayed_by_n1, "traffic uses n1 again")
        expect_working(cluster.job([1, 3]))


@pytest.mark.parametrize("stopped", [0, 1])
def test_a_stopped_node_with_ranks_is_neither_removed_nor_called_idle(build, stopped):
    with Cluster(build, switched(4), start=False) as cluster:
        start_patiently(cluster)
        job = cluster.job([0, 1])
        cluster.pause(stopped)
        eventually(lambda: not cluster.healthy(2), "it is missed")
        path = write(cluster, "a", nodes=[1 - stopped, 2, 3])
        for verb in ["push", path], ["drain", f"n{stopped}", "--timeout", "300ms"]:
            assert "has ranks of a running job" in refused(cluster, *verb, node=2)
        cluster.resume(stopped)
        expect_working(job)


def test_drain_says_idle_only_of_a_node_that_says_so(build):
    def waiting_drain():
        drain = cluster.spawn(build / "bin/collctl", "--socket", cluster.socket(0), "drain", "n2",
                              stderr=subprocess.PIPE)
        assert b"waiting: n2 has 1 rank" in drain.stderr.readline()
        return drain

    with Cluster(build, switched(3)) as cluster:
        cluster.job([2])
        drain = waiting_drain()
        cluster.ask("resume", "n2")
        assert drain.wait(PATIENCE) == 1 and b"resumed or removed n2" in drain.stderr.read()
        drain = waiting_drain()
        cluster.pause(2)
        assert drain.wait(PATIENCE) == 1 and b"n2 went out of reach" in drain.stderr.read()
        result = cluster.collctl("drain", "n[1-2]")
        assert result.stdout.endswith("n1 is drained and idle\nn2 is out of reach\n")


def test_routers_are_restarted_one_at_a_time_and_removed_under_a_job(build):
    with Cluster(build, fat_tree(4, [4], [2], routers=2)) as cluster:
        with working(cluster.job([0, 1, 2, 3])):
            for router in 4, 5:
                cluster.ask("drain", f"n{router}")
                cluster.kill(router, signal.SIGTERM)
                cluster.start(router)
                cluster.wait_healthy()
                cluster.ask("resume", f"n{router}")
        with working(cluster.job([0, 1, 2, 3])):
            cluster.ask("push", write(cluster, "a", nodes=range(4)))
        assert cluster.ask("config")["drained"] == []


def test_a_push_that_is_overtaken_resumes_the_routers_that_it_drained(build):
    with Cluster(build, fat_tree(4, [4], [2], routers=2)) as cluster:
        *early, late = job = cluster.job([0, 1, 2, 3])
        expect_working(job)
        call = dict(collective=Call.allreduce, count=MIB)
        send_all(early, "call", **call)
        eventually(lambda: "allreduce" in cluster.collctl("jobs").stdout, "the call has begun")
        push = cluster.spawn(build / "bin/collctl", "--socket", cluster.socket(0), "push",
                             write(cluster, "a", nodes=range(4)), stderr=subprocess.PIPE)
        assert b"waiting: calls are still using the routers" in push.stderr.readline()
        cluster.ask("drain", "n3", "--no-wait")
        late.send("call", **call)
        expect(job)
        assert push.wait(PATIENCE) == 1 and b"another change" in push.stderr.read()
        assert cluster.ask("config")["drained"] == ["n3"]
        expect_working(job)


def test_the_key_is_rotated_under_a_job(build):
    with Cluster(build, grid("torus", 3), start=False) as cluster:
        keys = [shutil.copy(cluster.key, cluster.directory / f"key{node}") for node in range(3)]
        for node, key in enumerate(keys):
            cluster.start(node, key=key)
        cluster.wait_healthy()
        new = cluster.make_key("new")
        with working(cluster.job([0, 1])):
            for node in 0, 2:
                shutil.copy(new, keys[node])
            assert "n1: the key file differs" in refused(cluster, "rekey")
            cluster.kill(2)
            cluster.start(2, key=keys[2])
            shutil.copy(new, keys[1])
            cluster.wait_healthy()
            assert cluster.ask("rekey")["nodes"] == 3
        cluster.kill(2)
        cluster.start(2)
        eventually(lambda: "does not hold this daemon's cluster key" in cluster.log(0),
                   "the old key is refused")
        assert not cluster.healthy(0)


def test_nodes_with_no_file_take_a_first_push(build):
    """In namespaces, since such a daemon listens on every address."""
    if os.path.exists("/etc/colld/fabric.conf"):
        pytest.skip("this machine has a fabric.conf")
    with Cluster(build, switched(2), start=False) as cluster:
        here, key = cluster.directory, cluster.directory / "late key"
        (here / "colld.conf").write_text('admin_group = "root";\n')
        inside = cluster.private_network()
        text = ('nodes = ({ name = "n0"; address = "127.0.0.1"; port = 7472; },\n'
                f'{{ name = "{socket.gethostname().split(".")[0]}"; address = "127.0.0.1"; }});\n')
        write(cluster, "fabric.conf", nodes=[0])
        cluster.start(0, wrapper=inside)
        with open(here / "n1.log", "w") as log:
            cluster.daemons[1] = cluster.spawn(
                *inside, build / "bin/colld", "--config", here / "colld.conf", "--key", key,
                "--socket", cluster.socket(1), "--state-dir", here / "state1", stderr=log)
        eventually(lambda: cluster.listens(1), "it listens")
        assert "stands alone" in cluster.log(1)
        expect_working(cluster.job([1, 1]))
        (here / "a").write_text(text)
        assert "cannot read the key" in refused(cluster, "push", here / "a", node=1)
        shutil.copy(cluster.key, key)
        assert cluster.ask("push", here / "a")["missed"] == []
        expect_working(cluster.job([0, 1]))


@pytest.mark.deadline(300)
def test_200_daemons_form_a_torus_and_take_a_push(build):
    """Short of processor time, so many would take each other for silent, and renewing their links
    would take yet more. Hence the long timeouts."""
    with Cluster(build, grid("torus", 10, 20), start=False) as cluster:
        (cluster.directory / "colld.conf").write_text('detour_after = "30s"; dead_after = "60s";')
        for node in cluster.nodes:
            cluster.start(node)
        eventually(lambda: cluster.healthy(0), "the torus has formed")
        cluster.ask("push", write(cluster, "a", cluster.topology.settings, more=RING))
        eventually(lambda: cluster.healthy(0), "the torus has formed again")
        assert epochs(cluster, [0, 110, 199]) == {1}


def test_the_benchmark_times_pushes(build, run):
    result = run(ROOT / "bench/push", "torus:2x2", env={"BUILD": build})
    assert result.stdout.count("\npushed ") == 3 and "epoch 3 is in" in result.stdout, result.stderr
