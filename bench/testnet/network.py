"""Hosts in network namespaces, joined by shaped links, with real daemons.

    with Network("torus:4x4", "100Mbit") as network:
        network.start_daemons(BUILD)
        network.cut(0, 1)
        outcome = network.run_ranks([f"{BUILD}/bin/collbench"])
        print(outcome.stdout, network.bytes_sent()[1, 2])
"""
import json
import os
import secrets
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from testnet.sandbox import NetworkError, Outcome, Process, Sandbox, Watch
from testnet.shapes import Link, parse_rate, parse_shape

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD", ROOT / "build")).resolve()

HOME = "/run/testnet"
ENTER = f"{HOME}/enter"
REMOTE_SHELL = f"{HOME}/rsh"
SUBNET = "198.18.0.0/24"  # set aside for benchmarks by RFC 2544
MTU = 9000
BURST_BYTES = 70 << 10
STARTUP_SECONDS = 30
RESENDING_SECONDS = 0.75  # after links come up, daemons send unacknowledged chunks again

SCRIPTS = {
    # enter NAME COMMAND...: each vertex has its own hostname, and its daemon at the default socket.
    ENTER: f"""#!/bin/sh
exec ip netns exec "$1" unshare --uts sh -ec '
    hostname "$0"
    mount --bind "{HOME}/$0" /run/colld
    exec "$@"' "$@"
""",
    REMOTE_SHELL: f"""#!/bin/sh
host=$1
shift
exec {ENTER} "$host" sh -c "$*"
""",
}

# IPv6 would only add chatter to the byte counters.
SYSCTLS = ("net.ipv4.ip_forward=1 net.ipv4.conf.all.rp_filter=0 net.ipv4.conf.default.rp_filter=0 "
           "net.ipv6.conf.default.disable_ipv6=1")


def address(vertex: int) -> str:
    return f"198.18.0.{vertex + 1}"


def _mac(vertex: int) -> str:
    return f"02:00:00:00:00:{vertex + 1:02x}"


def on(vertex: int, command: Sequence[str]) -> list[str]:
    """The command that runs `command` at a vertex."""
    return [ENTER, f"n{vertex}", *command]


class Network:
    """Vertex v is named nv, and its interface toward vertex w is tow. Needs root."""

    def __init__(self, shape: str, rate: str | None = None) -> None:
        """Without a rate, the links are as fast as the CPU."""
        self.shape = parse_shape(shape)
        self.bits_per_second = parse_rate(rate) if rate else None
        self.stated_bits_per_second = self.bits_per_second  # what fabric.conf will say
        self.links = self.shape.links()
        self.arcs = self.links + [(b, a) for a, b in self.links]
        self.daemons: list[Process] = []  # by vertex; sandbox.kill() ends one
        self.settled_at = 0.0
        self.wrappers: dict[int, list[str]] = {}  # what a vertex's daemon is to run under
        self.sandbox = Sandbox()
        try:
            self._build()
        except BaseException:
            self.sandbox.close()
            raise

    def __enter__(self) -> "Network":
        return self

    def __exit__(self, *exception: object) -> None:
        self.sandbox.close()

    def _build(self) -> None:
        vertices = range(self.shape.vertices)
        self.sandbox.path("/run/colld").mkdir()
        for vertex in vertices:
            self.sandbox.path(f"{HOME}/n{vertex}").mkdir(parents=True)
        for path, text in SCRIPTS.items():
            self.sandbox.path(path).write_text(text)
            self.sandbox.path(path).chmod(0o755)
        self.sandbox.path(f"{HOME}/hosts").write_text(
            "127.0.0.1 localhost\n" + "".join(f"{address(v)} n{v}\n" for v in vertices))

        script = [f"mount --bind {HOME}/hosts /etc/hosts"]
        script += [f"ip netns add n{v}; ip netns exec n{v} sysctl -qew {SYSCTLS}" for v in vertices]
        script += ["ip -batch - <<END", *map(self._cable, self.links), "END"]
        for vertex in vertices:
            setup = self._daemon_vertex if vertex < self.shape.daemons else self._passive_switch
            script += [f"ip -n n{vertex} -batch - <<END", *setup(vertex), "END"]
        script += [self._queue(arc, self._shaper()) for arc in self.arcs if self.bits_per_second]
        self.sandbox.shell("\n".join(script) + "\n")

    def _neighbours(self, vertex: int) -> list[int]:
        return [b for a, b in self.arcs if a == vertex]

    @staticmethod
    def _cable(link: Link) -> str:
        ends = [f"name to{b} netns n{a} address {_mac(a)} mtu {MTU}" for a, b in (link, link[::-1])]
        return f"link add {ends[0]} type veth peer {ends[1]}"

    def _passive_switch(self, vertex: int) -> list[str]:
        return [f"link add name switch mtu {MTU} up type bridge",
                *(f"link set to{other} master switch up" for other in self._neighbours(vertex))]

    def _daemon_vertex(self, vertex: int) -> list[str]:
        """One address, on an interface of its own, so that MPI sees one flat network."""
        lines = ["link set lo up",
                 f"link add name host mtu {MTU} up type veth peer name unused mtu {MTU}",
                 "link set unused up",
                 f"address add {address(vertex)}/24 dev host"]
        lines += [f"link set to{other} up" for other in self._neighbours(vertex)]
        hops = {host: self.shape.next_hop(vertex, host)
                for host in range(self.shape.hosts) if host != vertex}
        hops.update({n: n for n in self._neighbours(vertex) if n < self.shape.daemons})
        for target, hop in hops.items():
            gateway = hop if hop < self.shape.daemons else target
            lines.append(f"route add {address(target)} via {address(gateway)} dev to{hop} onlink "
                         f"src {address(vertex)}")
            # All namespaces share one small ARP table, in which fixed entries do not count.
            lines.append(f"neighbour replace {address(gateway)} lladdr {_mac(gateway)} dev to{hop}")
        return lines

    def _shaper(self) -> str:
        if not self.bits_per_second:
            return "noqueue"
        return f"tbf rate {self.bits_per_second}bit burst {BURST_BYTES} limit 16mb"

    @staticmethod
    def _queue(arc: Link, discipline: str) -> str:
        return f"tc -n n{arc[0]} qdisc replace dev to{arc[1]} root {discipline}"

    def _set_queues(self, a: int, b: int, discipline: str) -> None:
        self.sandbox.shell("\n".join(self._queue(arc, discipline) for arc in ((a, b), (b, a))))

    def cut(self, a: int, b: int) -> None:
        """Makes a cable lose every packet, with no signal to either end."""
        self._set_queues(a, b, "pfifo limit 0")

    def mend(self, a: int, b: int) -> None:
        self._set_queues(a, b, self._shaper())

    def swap(self, vertex: int, a: int, b: int) -> None:
        """Puts a daemon's cables toward a and b into each other's ports."""
        renames = [(f"to{a}", "spare"), (f"to{b}", f"to{a}"), ("spare", f"to{b}")]
        lines = [f"link set to{other} down" for other in (a, b)]
        lines += [f"link set {old} name {new}" for old, new in renames]
        lines += [line.replace("route add", "route replace") for line in self._daemon_vertex(vertex)
                  if " to" in line]
        self.sandbox.shell("\n".join([f"ip -n n{vertex} -batch - <<END", *lines, "END"]))

    def add_rail(self, number: int) -> str:
        """A cable straight from host 0 to host 1, shaped like the others. Returns its network."""
        name = f"rail{number}"
        lines = [f"ip link add {name} netns n0 type veth peer name {name} netns n1"]
        for host in 0, 1:
            lines += [f"ip -n n{host} address add 198.19.{number}.{host + 1}/24 dev {name}",
                      f"ip -n n{host} link set {name} mtu {MTU} up",
                      f"tc -n n{host} qdisc add dev {name} root {self._shaper()}"]
        self.sandbox.shell("\n".join(lines))
        return f"198.19.{number}.0/24"

    def bytes_sent(self) -> dict[Link, int]:
        """The bytes so far on each cable, by (from, to)."""
        lines = self.sandbox.shell("\n".join(f"ip -n n{vertex} -json -stats link"
                                             for vertex in range(self.shape.vertices)))
        return {(vertex, int(interface["ifname"][2:])): interface["stats64"]["tx"]["bytes"]
                for vertex, line in enumerate(lines.splitlines())
                for interface in json.loads(line) if interface["ifname"].startswith("to")}

    def fabric_conf(self) -> str:
        stated = self.stated_bits_per_second
        rate = f' link_rate = "{stated / 1e6:g}Mbit";' if stated else ""
        return (f'nodes = "n[0-{self.shape.daemons - 1}]";\ntransport = "tcp";\n'
                f"topology = {{ {self.shape.settings()}{rate} }};\n")

    def start_daemons(self, build: Path, fabric_extra: str = "") -> None:
        """Starts a colld at each host and router, and waits until the fabric is healthy."""
        if not (build / "bin/colld").exists():
            raise NetworkError(f"{build}/bin/colld is missing; run make")
        self.sandbox.path(f"{HOME}/fabric.conf").write_text(self.fabric_conf() + fabric_extra)
        self.sandbox.path(f"{HOME}/colld.conf").touch()
        keygen = self.sandbox.run([[f"{build}/bin/collctl", "keygen", f"{HOME}/key"]])
        if keygen.status:
            raise NetworkError(keygen.stderr.strip())
        self.daemons = [self.start_daemon(build, vertex) for vertex in range(self.shape.daemons)]
        self._await_health(build)
        self.settled_at = time.monotonic() + RESENDING_SECONDS

    def settle(self) -> None:
        """Waits until the daemons' start no longer disturbs a measurement."""
        time.sleep(max(self.settled_at - time.monotonic(), 0))

    def start_daemon(self, build: Path, vertex: int) -> Process:
        command = [f"{build}/bin/colld", "--config", f"{HOME}/colld.conf",
                   "--fabric", f"{HOME}/fabric.conf", "--key", f"{HOME}/key",
                   "--node", f"n{vertex}", "--state-dir", f"{HOME}/n{vertex}/state"]
        command = self.wrappers.get(vertex, []) + command
        with self.sandbox.path(f"{HOME}/n{vertex}/log").open("ab") as log:
            return self.sandbox.start(on(vertex, command), stdout=log, stderr=log)

    def daemon_log(self, vertex: int) -> str:
        return self.sandbox.path(f"{HOME}/n{vertex}/log").read_text(errors="replace")

    def _await_health(self, build: Path) -> None:
        deadline = time.monotonic() + STARTUP_SECONDS
        ask = [on(v, [f"{build}/bin/collctl", "status"]) for v in range(self.shape.daemons)]
        while (status := self.sandbox.run(ask)).status:
            for vertex, daemon in enumerate(self.daemons):
                if daemon.poll() is not None:
                    raise NetworkError(f"the daemon of n{vertex} ended:\n{self.daemon_log(vertex)}")
            if time.monotonic() > deadline:
                raise NetworkError(f"the fabric did not form:\n{status.stdout}{status.stderr}")

    def deal(self, ranks_per_host: int | Sequence[int]) -> Sequence[int]:
        """Each host's number of ranks, from that or from one number for all."""
        return ([ranks_per_host] * self.shape.hosts if isinstance(ranks_per_host, int)
                else ranks_per_host)

    def run_ranks(self, command: Sequence[str], ranks_per_host: int | Sequence[int] = 1,
                  env: Mapping[str, str] | None = None, watch: Watch = Watch()) -> Outcome:
        """Runs one job, with ranks dealt to the hosts in blocks."""
        hosts = [host for host, n in enumerate(self.deal(ranks_per_host)) for _ in range(n)]
        job = {"COLL_SIZE": str(len(hosts)), "COLL_JOB": secrets.token_hex(8), **(env or {})}
        ranks = [on(host, ["env", f"COLL_RANK={rank}", *command])
                 for rank, host in enumerate(hosts)]
        return self.sandbox.run(ranks, job, watch)
