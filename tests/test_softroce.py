"""Real daemons over real verbs, in soft-RoCE guests: many in one guest, and two across a wire."""
import contextlib
import json
import platform
import re
import signal
import subprocess
import time
import sys
from pathlib import Path

import pytest

from cluster import EPEER, MIB, OK, ROOT, SANITIZED, Call, eventually
from testnet import vm
from testnet.vm_fabric import GuestFabric

pytestmark = [pytest.mark.skipif(platform.machine() != "x86_64", reason="guests need x86-64"),
              pytest.mark.deadline(400)]

SOFTROCE = ROOT / "bench/softroce"
PACKET_BYTES = 4096  # the most that one RoCE packet carries
RDMA = 'transport = "rdma";'
MANAGEMENT = "198.51.100.1"  # the lone guest's second address, which no RDMA device serves
DEFAULT_MEMLOCK = ["prlimit", f"--memlock={8 * MIB}", "setpriv", "--bounding-set", "-ipc_lock"]


@pytest.fixture(scope="module")
def guest(build):
    with vm.boot(build) as (lone,):
        lone.shell(f"ip link add office type dummy; ip address add {MANAGEMENT}/24 dev office\n"
                   "ip link set office up")
        yield lone


@pytest.fixture(scope="module")
def wired(build):
    with vm.boot(build, 2) as guests:
        for each in guests:
            each.shell("".join(f"echo {g.address} {g.name} >>/etc/hosts\n" for g in guests))
        yield guests


@contextlib.contextmanager
def over_rdma(guest, payload):
    """At least this many bytes must reach the guest's device, and no send may lack a receive."""
    before = guest.counters()
    yield
    grown = {name: count - before[name] for name, count in guest.counters().items()}
    assert grown["rcvd_pkts"] >= payload / PACKET_BYTES, grown
    assert grown["rcvd_rnr_err"] == grown["send_rnr_err"] == 0, grown


def succeed(guest, command, **env):
    result = guest.run(command, env, timeout=240)
    assert result.returncode == 0, result.stdout + result.stderr + guest.console()
    return result.stdout


def collrun(build, guest, ranks, shape, transport="rdma"):
    return [build / "bin/collrun", "-n", ranks, "--topology", shape, "--transport", transport,
            "--address", guest.address]


def collbench(build, *collectives, smallest=8, largest, memory="malloc"):
    """Checks its results. Each size is called at least twice."""
    return [build / "bin/collbench", *collectives, "-b", smallest, "-e", largest, "-f", 512,
            "-n", 1, "-p", "out", "-m", memory]


# ---- One guest ----

def test_link_contract(build, guest):
    with over_rdma(guest, 32 * MIB):
        output = succeed(guest, [build / "tests/test_link", "rdma *"],
                         RDMA_TEST_ADDRESS=guest.address)
    assert re.findall(r"SKIPPED \] (.*)", output) == ["rdma test_within_the_default_memlock"]


def test_link_within_the_default_memlock(build, guest):
    output = succeed(guest, [*DEFAULT_MEMLOCK, build / "tests/test_link", "*memlock"],
                     RDMA_TEST_ADDRESS=guest.address)
    assert "OK ] rdma test_within_the_default_memlock" in output


@pytest.mark.parametrize("shape, hosts", [("switched:3", 3), ("mesh:2x2", 4), ("torus:3x2", 6),
                                          ("fat-tree:2x2", 4)])
def test_every_topology(build, guest, shape, hosts):
    collectives, size = ["bcast", "reduce", "allreduce", "gather"], MIB // 4
    # In each of the first three, all hosts but one receive or send the whole buffer.
    with over_rdma(guest, 3 * (hosts - 1) * size):
        succeed(guest, collrun(build, guest, hosts, shape) +
                collbench(build, *collectives, smallest=size // 512, largest=size))


def test_tcp_leaves_the_device_alone(build, guest):
    """Without this, the counters would prove nothing."""
    before = guest.counters()["rdma_sends"]
    succeed(guest, collrun(build, guest, 2, "switched:2", "tcp") +
            collbench(build, "bcast", smallest=MIB, largest=MIB))
    assert guest.counters()["rdma_sends"] == before


@pytest.mark.parametrize("memory", ["malloc", "coll"])
def test_16_mib_within_the_default_memlock(build, guest, memory):
    with over_rdma(guest, 32 * MIB):
        succeed(guest, DEFAULT_MEMLOCK + collrun(build, guest, 2, "switched:2") +
                collbench(build, "bcast", smallest=16 * MIB, largest=16 * MIB, memory=memory))


def test_too_little_memlock_names_limit_need_and_fix(build, guest):
    result = guest.run([*DEFAULT_MEMLOCK, "prlimit", "--memlock=65536",
                        *collrun(build, guest, 2, "switched:2"), "true"])
    assert result.returncode != 0
    assert re.search(r"needs \d+ KiB more locked memory.*limit is 64 KiB.*ulimit -l", result.stderr)


def test_properties_on_a_torus(build, guest):
    torus = 'topology = { kind = "torus"; dims = [2, 2]; };'
    with GuestFabric(build, [guest] * 4, RDMA + torus) as fabric, over_rdma(guest, 16 * MIB):
        fabric.await_healthy()
        fabric.run([0, 1, 2, 3, 1], [build / "tests/property", 1, 40, 16 * MIB], timeout=300)
        fabric.run([0, 1, 2, 3, 1], [build / "tests/neighbours", 1, 4], timeout=300)


def test_some_of_the_library_suite(build, guest):
    """`make softroce` runs all of it."""
    chosen = ["test_library.py::test_scenario[zero_counts-several]",
              "test_library.py::test_scenario[bad_collectives-several]",
              "test_library.py::test_short_floats_round_once",
              "test_mismatch.py::test_odd_rank_is_named[count-shared]"]
    with over_rdma(guest, MIB // 8):
        output = succeed(guest, [sys.executable, "-m", "pytest", "--assert=plain",
                                 *(ROOT / "tests" / name for name in chosen)],
                         BUILD=build, RDMA_TEST_ADDRESS=guest.address,
                         PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
    assert f"{len(chosen)} passed" in output


@pytest.mark.skipif(SANITIZED, reason="a sanitizer takes memory of its own")
def test_idle_daemon_with_six_peers_is_small(build, guest):
    star = 'topology = { kind = "fat-tree"; down = [6]; up = [1]; routers = "n6"; };'
    with GuestFabric(build, [guest] * 7, RDMA + star) as fabric:
        eventually(lambda: [link["up"] for link in fabric.links(6)] == [True] * 6, "links are up")
        status = guest.shell(f"cat /proc/{fabric.daemons[6].pid()}/status")
    assert int(re.search(r"VmRSS:\s*(\d+) kB", status)[1]) * 1024 < 16 * MIB


def only_link(fabric):
    eventually(lambda: any(link["up"] for link in fabric.links(0)), "the link is up")
    (link,) = fabric.links(0)
    return link


LINE = 'topology = { kind = "mesh"; dims = [2]; };'


def test_auto_on_the_management_network_is_a_problem(build, guest):
    with GuestFabric(build, [guest] * 2, LINE, [MANAGEMENT] * 2) as fabric:
        link = only_link(fabric)
        assert link["transport"] == "tcp" and link["degraded"] and "'networks'" in link["why"]
        status = fabric.collctl(1, "status")
        assert status.returncode == 1 and link["why"] in status.stdout


def test_networks_pair_the_fast_addresses(build, guest):
    settings = f'{LINE} networks = ["{vm.NETWORK}"];'
    with GuestFabric(build, [guest] * 2, settings, [MANAGEMENT] * 2) as fabric:
        fabric.await_healthy()
        assert only_link(fabric)["transport"] == "rdma"
        with over_rdma(guest, MIB):
            fabric.run([0, 1], collbench(build, "bcast", smallest=MIB, largest=MIB))


def test_pushes_change_rails_and_transport_under_a_job(build, guest):
    def await_traffic(transport, rails):
        def state():
            return [(link["transport"], link["rails"], link["bytes_sent"] > MIB)
                    for link in fabric.links(0) if link["to"] == "n1"]

        eventually(lambda: state() == [(transport, rails, True)], f"{rails} over {transport}")

    def push(settings):
        (fabric.home / "next.conf").write_text(nodes + settings)
        result = fabric.collctl(0, "push", fabric.home / "next.conf")
        assert result.returncode == 0, result.stderr + fabric.logs()

    guest.shell("ip address add 198.18.0.1/24 dev eth0")
    with GuestFabric(build, [guest] * 3, RDMA) as fabric:
        nodes = (fabric.home / "fabric.conf").read_text().replace(RDMA, "")
        fabric.await_healthy()
        script = fabric.home / "commands"
        script.write_text(f"init \npersist collective={Call.allreduce:d} count={MIB // 2}\n")
        ranks = fabric.launch([0, 1], ["sh", "-c", 'exec "$0" <"$1"', build / "tests/puppet",
                                       script])
        await_traffic("rdma", 1)
        push(f'{RDMA} networks = ["{vm.NETWORK}", "198.18.0.0/24"];')
        await_traffic("rdma", 2)
        push(RDMA)
        await_traffic("rdma", 1)
        fabric.daemons[2].kill()
        push('transport = "tcp";')
        await_traffic("tcp", 1)
        fabric.start(2)
        fabric.await_healthy()
        for rank in ranks:
            assert rank.poll() is None and len(rank.output()[0].splitlines()) == 1
        for rank in ranks:
            rank.kill()


def test_rdma_never_falls_back(build, guest):
    with GuestFabric(build, [guest] * 2, RDMA, [MANAGEMENT] * 2) as fabric:
        result = fabric.daemons[0].wait()
    assert result.returncode != 0 and f"no active RDMA port is behind {MANAGEMENT}" in result.stderr


def test_doctor_with_no_daemon(build, guest):
    def findings(*wrapper, address=guest.address):
        fabric = GuestFabric(build, [guest] * 2, LINE, [address] * 2)
        result = guest.run([*wrapper, build / "bin/collctl", "--json", "doctor", "--node", "n0",
                            "--fabric", fabric.home / "fabric.conf"])
        return {(found["level"], found["check"], *found["details"])
                for found in json.loads(result.stdout)["findings"]
                if found["check"] not in ("daemon", "key")}

    assert findings(*DEFAULT_MEMLOCK, "prlimit", "--memlock=65536", address=MANAGEMENT) == {
        ("problem", "memlock", "n0: the limit is 64 KiB"),
        ("problem", "address", f"{MANAGEMENT} is not on an RDMA port")}
    hidden = ["unshare", "-m", "--propagation", "unchanged", "sh", "-c",
              'mount --make-private /dev; mount -t tmpfs none /dev/infiniband; exec "$@"', "sh"]
    assert findings(*hidden) == {("problem", "device", "n0: rxe0")}

    ports = ["bare", "dark", "small"]
    guest.shell("".join(f"ip link add {port} up type dummy; rdma link add r{port} type rxe "
                        f"netdev {port}\n" for port in ports)
                + "ip link set dark down; ip address add 203.0.113.1/24 dev small")
    try:
        assert {(check, detail.split(",")[0]) for _, check, detail in findings()} == {
            ("gid", "n0: rbare/1"), ("device", "n0: rdark/1"),
            ("mtu", "n0: rsmall/1 on small uses 1024 bytes of 4096")}
    finally:
        guest.shell("".join(f"rdma link delete r{port}; ip link delete {port}\n" for port in ports))


# ---- Two guests ----

def test_auto_chooses_rdma_by_host_name(build, wired):
    with GuestFabric(build, wired, LINE, [each.name for each in wired]) as fabric:
        fabric.await_healthy()
        link = only_link(fabric)
        assert (link["transport"], link["why"]) == ("rdma", "RDMA serves both ends")
        with over_rdma(wired[1], 2 * MIB):
            fabric.run([0, 1], collbench(build, "allreduce", largest=2 * MIB))


def test_doctor_measures_the_wire(build, wired):
    with GuestFabric(build, wired, RDMA + LINE) as fabric, over_rdma(wired[1], MIB // 16):
        fabric.await_healthy()
        report = json.loads(fabric.collctl(0, "--json", "doctor").stdout)
    assert [(link["transport"], link["interface"], link["mtu"], link["rate"] > 0)
            for link in report["links"]] == [("rdma", "eth0", 4200, True)] * 2
    assert [port["name"] for node in report["nodes"] for port in node["ports"]] == ["rxe0/1"] * 2
    assert {finding["check"] for finding in report["findings"]} <= {"rate", "latency"}


def test_work_for_each_chunk_and_small_call(build, wired):
    """The bounds hold however completions are batched, and allow for heartbeats and audits."""
    def job(size, calls):
        before, start = fabric.rdma_counters(), time.monotonic()
        fabric.run([0, 1], [*collbench(build, "allreduce", smallest=size, largest=size),
                            "-n", calls])
        counts = {name: count - before[name] for name, count in fabric.rdma_counters().items()}
        assert counts["bytes_bounced"] == counts["not_ready"] == 0, counts
        assert counts["registrations"] <= 48, counts  # of staging and slabs, as they are made
        assert counts["doorbells"] <= counts["send_requests"] <= counts["completions"], counts
        assert counts["completions"] <= 2 * counts["send_requests"] + 16, counts
        return counts, 60 + 30 * (time.monotonic() - start)

    with GuestFabric(build, wired, RDMA) as fabric:
        fabric.await_healthy()
        large, chatter = job(2 * MIB, 4)
        assert large["chunk_bytes"] == 5 * 2 * 2 * MIB
        # Beside its segments, a chunk has at most an announcement, a grant and a credit.
        segments = max(large["chunks"], large["chunk_bytes"] / (MIB / 8))
        assert large["send_requests"] <= segments + 3 * large["chunks"] + chatter, large
        small, chatter = job(8, 500)
        assert small["chunks"] == 0
        assert 2 * 500 <= small["send_requests"] <= 2 * 500 + chatter, small


def test_properties_across_the_wire(build, wired):
    with GuestFabric(build, wired, RDMA) as fabric, over_rdma(wired[1], 32 * MIB):
        fabric.await_healthy()
        fabric.run([0, 1, 0], [build / "tests/property", 2, 40, 16 * MIB])
        for memory in "malloc", "coll":
            fabric.run([0, 1], collbench(build, "allreduce", smallest=16 * MIB, largest=16 * MIB,
                                         memory=memory))


def test_killed_daemon_fails_its_job_and_reconnects(build, wired):
    with GuestFabric(build, wired, RDMA + LINE) as fabric:
        fabric.await_healthy()
        ranks = fabric.launch([0, 1], [build / "bin/collbench", "-b", "4M", "-e", "4M", "-n", 9999])
        eventually(lambda: only_link(fabric)["bytes_sent"] > 4 * MIB, "data flows")
        fabric.daemons[1].kill()
        assert [rank.wait().returncode for rank in ranks] == [1, 1]
        assert "n1" in ranks[0].output()[1]

        fabric.start(1)
        fabric.await_healthy()
        assert only_link(fabric)["reconnects"] >= 1
        with over_rdma(wired[1], 2 * MIB):
            fabric.run([0, 1], collbench(build, "allreduce", largest=2 * MIB))


def test_link_returns_after_a_silent_wire(build, wired):
    with GuestFabric(build, wired, RDMA + LINE) as fabric:
        fabric.await_healthy()
        with silent_toward(wired[0], wired[1].address):
            eventually(lambda: not fabric.links(0)[0]["up"], "the link is down")
        fabric.await_healthy()
        with over_rdma(wired[1], 2 * MIB):
            fabric.run([0, 1], collbench(build, "allreduce", largest=2 * MIB))


@contextlib.contextmanager
def silent_toward(guest, address):
    guest.shell(f"ip neighbour replace {address} dev eth0 lladdr 52:54:00:00:00:99")  # nobody's
    try:
        yield
    finally:
        guest.shell(f"ip neighbour delete {address} dev eth0")


def test_job_outlasts_a_cut_link_a_killed_rank_and_a_killed_daemon(build, wired):
    def avoided():
        answer = json.loads(fabric.collctl(0, "--json", "jobs").stdout)
        return answer["jobs"][0]["groups"][0].get("view", {}).get("avoided")

    def await_traffic(node):
        def sent():
            return next(link["bytes_sent"] for link in fabric.links(0) if link["to"] == node)

        before = sent()
        eventually(lambda: sent() > before + MIB // 2, f"calls go to {node}")

    def answers(rank):
        return [line.split("\t") for line in rank.output()[0].splitlines()]

    call = f"collective={Call.allreduce:d} count={MIB // 4}"
    script = wired[0].shared / "commands"
    script.write_text(f"init \npersist {call}\nshrink into=1\npersist comm=1 {call}\n"
                      f"shrink comm=1 into=2\ncall comm=2 {call}\n")
    addresses = [wired[0].address, wired[1].address, "192.0.2.12"]
    wired[1].shell(f"ip address add {addresses[2]}/24 dev eth0")
    triangle = RDMA + 'topology = { kind = "torus"; dims = [3]; };'
    with GuestFabric(build, [*wired, wired[1]], triangle, addresses) as fabric:
        fabric.await_healthy()
        ranks = fabric.launch([0, 1, 1, 2], ["sh", "-c", 'exec "$0" <"$1"', build / "tests/puppet",
                                             script])
        await_traffic("n1")
        with silent_toward(wired[0], addresses[1]):
            eventually(lambda: avoided() == [["n0", "n1"]], "plans avoid the link")
            await_traffic("n2")
        eventually(lambda: avoided() == [], "plans use the link again")
        await_traffic("n1")
        ranks[2].kill()
        eventually(lambda: len(answers(ranks[0])) == 3, "the survivors have met")
        fabric.daemons[2].kill()
        assert [rank.wait().returncode for rank in ranks[:2]] == [0, 0]
    for number, rank in enumerate(ranks[:2]):
        codes, values, faults, sentences = zip(*answers(rank))
        assert list(map(int, codes)) == [OK, EPEER, OK, EPEER, OK, OK] and not any(faults)
        assert "rank 2 on node n1" in sentences[1] and "n2" in sentences[3]
        assert (values[2], values[4]) == (f"{number} 3 2", f"{number} 2 2")


def test_port_that_goes_down_is_named(build, wired):
    try:
        with GuestFabric(build, wired, RDMA + LINE) as fabric:
            fabric.await_healthy()
            wired[0].shell("ip link set eth0 down")
            eventually(lambda: "rxe0 has a port down" in fabric.logs(), "the daemon notices")
    finally:  # an rxe device that has tried to send with no route makes no more connections
        wired[0].shell("rdma link delete rxe0; ip link set eth0 up\n"
                       "rdma link add rxe0 type rxe netdev eth0")


# ---- The command ----

def test_softroce_relays_output_status_and_files(build, run, tmp_path):
    shared = tmp_path / "a, b"
    script = f'echo "$1"; echo err >&2; echo x >"$SHARED/kept"; echo x >{tmp_path}/lost; exit 3'
    result = run(SOFTROCE, "--shared", shared, "sh", "-c", script, "sh", "$(it's) text",
                 env={"BUILD": build}, timeout=200)
    assert (result.returncode, result.stdout, result.stderr) == (3, "$(it's) text\n", "err\n")
    assert (shared / "kept").exists() and not (tmp_path / "lost").exists()


def test_softroce_cleans_up_after_a_signal(build, tmp_path):
    with subprocess.Popen(["env", f"BUILD={build}", f"TMPDIR={tmp_path}", SOFTROCE,
                           "true"]) as tool:
        children = Path(f"/proc/{tool.pid}/task/{tool.pid}/children")
        eventually(lambda: list(tmp_path.glob("*/0/console")) and children.read_text(), "it boots")
        qemu = int(children.read_text())
        tool.terminate()
    assert tool.returncode == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())
    # A signal just after the fork leaves QEMU to die with its parent.
    eventually(lambda: not Path(f"/proc/{qemu}").exists(), "QEMU has gone")
