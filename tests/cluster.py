"""Real daemons on loopback, and ranks on any of their hosts.

With RDMA_TEST_ADDRESS, which `make softroce` sets inside a guest, the daemons use RDMA there.
"""
import collections
import contextlib
import enum
import itertools
import json
import math
import os
import random
import select
import signal
import socket
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

EMULATED = "RDMA_TEST_ADDRESS" in os.environ
SANITIZED = "SANITIZED" in os.environ
ADDRESS = os.environ.get("RDMA_TEST_ADDRESS", "127.0.0.1")
TRANSPORT = "rdma" if EMULATED else "tcp"
# Multiplies the product's deadlines, and the tests' own limits.
SLOWNESS = 3 if EMULATED or SANITIZED else 1
PATIENCE = 60 * SLOWNESS  # seconds for anything that should be quick, on a machine that may be busy
WORKERS = int(os.environ.get("TEST_WORKERS", 1))  # of each daemon
DETOUR_AFTER, DEAD_AFTER = (3, 10) if EMULATED else (1, 4)

OK, EINVAL, ENODAEMON, EMISMATCH, EPEER, ETIMEOUT, ENOMEM, EABORTED = range(0, -8, -1)
Type = enum.IntEnum("Type", "I8 I16 I32 I64 U8 U16 U32 U64 F16 BF16 F32 F64", start=0)
Op = enum.IntEnum("Op", "SUM PROD MIN MAX AVG BAND BOR BXOR LAND LOR LXOR REPRODUCIBLE", start=0)
Call = enum.IntEnum("Call", """barrier bcast reduce allreduce scan exscan gather scatter allgather
    alltoall reduce_scatter gatherv scatterv allgatherv alltoallv reduce_scatterv""", start=0)
HEAP, SHARED = 0, 1

Answer = collections.namedtuple("Answer", "code value sentence")

# 'settings' is the inside of fabric.conf's topology group. Routers are numbered after the hosts.
Topology = collections.namedtuple("Topology", "hosts settings routers", defaults=[0])


def switched(hosts):
    return Topology(hosts, 'kind = "switched";')


def grid(kind, *dims):
    return Topology(math.prod(dims), f'kind = "{kind}"; dims = {list(dims)};')


def fat_tree(hosts, down, up, routers=0):
    names = f'routers = "n[{hosts}-{hosts + routers - 1}]";' if routers else ""
    return Topology(hosts, f'kind = "fat-tree"; down = {down}; up = {up}; {names}', routers)


def with_settings(topology, settings):
    return topology._replace(settings=f"{topology.settings} {settings}")


def capped(size):
    """A buffer's size, or less where the device is emulated."""
    return min(size, 16 * MIB) if EMULATED else size


def eventually(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)


@contextlib.contextmanager
def repeating(step):
    """Takes the step again and again on another thread, while the block runs. Raises what a step
    raised."""
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            step()

    with ThreadPoolExecutor(1) as pool:
        steps = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
            steps.result()


def inherited(additions):
    """This process's environment, without its settings for libcoll."""
    return {k: v for k, v in os.environ.items() if not k.startswith("COLL_")} | {
        k: str(v) for k, v in (additions or {}).items()}


def processes_with(text):
    """The names of the processes that have this in their environment."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if text.encode() in (process / "environ").read_bytes():
                found.append((process / "comm").read_text().strip())
        except OSError:
            pass
    return found


def own_ports():
    """From below the ephemeral range, so that a port stays free while its daemon is down. Tests
    that run side by side have ports of their own."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
    ports = range(10000 + worker, 30000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)))
    return itertools.cycle(random.SystemRandom().sample(ports, len(ports)))


PORTS = own_ports()


def is_free(port):
    with socket.socket() as probe:
        return probe.connect_ex((ADDRESS, port)) != 0


def free_ports(count):
    return list(itertools.islice(filter(is_free, PORTS), count))


class Puppet:
    """A rank that obeys commands; see programs/puppet.c."""

    def __init__(self, process, job=None):
        self.process, self.job = process, job

    def send(self, verb, **settings):
        words = (f"{k}={v if isinstance(v, str) else int(v)}" for k, v in settings.items())
        self.process.stdin.write(f"{verb} {' '.join(words)}\n".encode())

    def has_answer(self, seconds):
        return bool(select.select([self.process.stdout], [], [], seconds)[0])

    def answer(self, seconds=PATIENCE):
        assert self.has_answer(seconds), f"process {self.process.pid} did not answer"
        line = self.process.stdout.readline().decode()
        assert line, f"a rank ended with status {self.process.wait()}"
        code, value, fault, sentence = line.rstrip("\n").split("\t")
        assert not fault, f"{fault} (code {code}: {sentence})"
        return Answer(int(code), value, sentence)

    def ask(self, verb, **settings):
        self.send(verb, **settings)
        return self.answer()

    def kill(self):
        self.process.kill()
        self.process.wait()


def send_all(puppets, verb, **settings):
    for puppet in puppets:
        puppet.send(verb, **settings)


def expect(puppets, code=OK, *words, seconds=PATIENCE):
    """Takes each puppet's next answer, which must have this code, and these words in it."""
    answers = [puppet.answer(seconds) for puppet in puppets]
    for answer in answers:
        assert answer.code == code and all(word in answer.sentence for word in words), answers
    return answers


def do_all(puppets, verb, **settings):
    send_all(puppets, verb, **settings)
    return expect(puppets)


def expect_working(puppets, **settings):
    do_all(puppets, "call", collective=Call.allreduce, count=20000, **settings)


def numbers(answer):
    return [int(word) for word in answer.value.split()]


def expect_survivors(puppets, failed, seconds=PATIENCE):
    """Takes the answers to "shrink into=1", in rank order, and tries the new communicator."""
    assert [numbers(answer) for answer in expect(puppets, seconds=seconds)] == [
        [rank, len(puppets), *failed] for rank in range(len(puppets))]
    expect_working(puppets, comm=1)


def shrink(puppets, failed):
    send_all(puppets, "shrink", into=1)
    expect_survivors(puppets, failed)


class Cluster:
    """A context manager. On leaving, it ends every process that it started."""

    def __init__(self, build, topology, start=True, workers=WORKERS):
        self.build, self.topology, self.autostart = build, topology, start
        self.nodes = range(topology.hosts + topology.routers)
        self.daemons, self.processes, self.jobs = {}, [], itertools.count()
        self.temporary = tempfile.TemporaryDirectory(prefix="coll")  # short, for socket paths
        self.directory = Path(self.temporary.name)
        self.ports = dict(zip(self.nodes, free_ports(len(self.nodes))))
        lenient = f'detour_after = "{DETOUR_AFTER}s"; dead_after = "{DEAD_AFTER}s";\n'
        (self.directory / "colld.conf").write_text(
            f"workers = {workers};\n" + (lenient if EMULATED else ""))
        (self.directory / "fabric.conf").write_text(self.fabric_text(topology.settings, self.nodes))
        self.key = self.make_key("key")

    def __enter__(self):
        try:
            if self.autostart:
                self.start_all()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        crashed = {node: daemon.returncode for node, daemon in self.daemons.items()
                   if daemon.poll() is not None}
        self.close()
        assert not crashed, f"daemons ended by themselves: {crashed}"

    def close(self):
        self.end(self.processes)
        for log in sorted(self.directory.glob("*.log")):
            print(f"---- {log.name}\n{log.read_text(errors='replace')[-3000:]}")
        self.temporary.cleanup()

    def spawn(self, *command, env=None, **streams):
        command = ["setpriv", "--pdeathsig", "KILL", *map(str, command)]
        self.processes.append(subprocess.Popen(command, env=inherited(env), bufsize=0, **streams))
        return self.processes[-1]

    @staticmethod
    def end(processes):
        for process in processes:
            process.kill()
        for process in processes:
            with process:  # closes its pipes, and waits
                pass

    def private_network(self, within=()):
        """The command prefix that enters a new network, in the user namespace of another."""
        first = () if within else ["--map-root-user"]
        holder = self.spawn(*within, "unshare", *first, "--net", "sh", "-c",
                            "ip link set lo up && echo && exec sleep 900", stdout=subprocess.PIPE)
        assert holder.stdout.readline()
        return ["nsenter", "--preserve-credentials", "--user", "--net", "--target", str(holder.pid)]

    # ---- Daemons ----

    def socket(self, node):
        return self.directory / f"{node}.sock"

    def collctl(self, *arguments, node=0, wrapper=()):
        return subprocess.run([*wrapper, self.build / "bin/collctl", "--socket", self.socket(node),
                               *arguments], capture_output=True, text=True, timeout=PATIENCE)

    def ask(self, *arguments, **options):
        """The JSON answer of a collctl that must succeed."""
        result = self.collctl("--json", *arguments, **options)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def fabric_text(self, topology, nodes):
        entries = ",\n".join(
            f'{{ name = "n{node}"; address = "{ADDRESS}"; port = {self.ports[node]}; }}'
            for node in nodes)
        return f'nodes = ({entries});\ntransport = "{TRANSPORT}";\ntopology = {{ {topology} }};\n'

    def log(self, node):
        return (self.directory / f"n{node}.log").read_text()

    def make_key(self, name):
        self.collctl("keygen", self.directory / name).check_returncode()
        return self.directory / name

    def options(self, node, key=None):
        """Those of the node's colld."""
        here = self.directory
        (here / f"state{node}").mkdir(exist_ok=True)
        return ["--config", here / "colld.conf", "--fabric", here / "fabric.conf",
                "--node", f"n{node}", "--key", key or self.key, "--socket", self.socket(node),
                "--state-dir", here / f"state{node}"]

    def start(self, node, key=None, wrapper=()):
        with open(self.directory / f"n{node}.log", "a") as log:
            self.daemons[node] = self.spawn(*wrapper, self.build / "bin/colld",
                                            *self.options(node, key), stderr=log)
        eventually(lambda: self.listens(node), f"n{node} listens")

    def start_all(self, **options):
        for node in self.nodes:
            self.start(node, **options)
        self.wait_healthy()

    def listens(self, node):
        assert self.daemons[node].poll() is None, f"n{node} has ended"
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as probe:
            return probe.connect_ex(str(self.socket(node))) == 0

    def kill(self, node, how=signal.SIGKILL):
        daemon = self.daemons.pop(node)
        daemon.send_signal(how)
        return daemon.wait(PATIENCE)

    def pause(self, node):
        self.daemons[node].send_signal(signal.SIGSTOP)

    def resume(self, node):
        self.daemons[node].send_signal(signal.SIGCONT)

    def healthy(self, node):
        return self.collctl("status", node=node).returncode == 0

    def wait_healthy(self):
        for node in self.nodes:
            eventually(lambda: self.healthy(node), f"n{node} sees a healthy fabric")

    def links(self, node):
        """The node's own. Asking for them sends nothing over any."""
        return json.loads(self.collctl("--json", "links", "--local", node=node).stdout)["links"]

    def sent(self, counter):
        """The sum of "bytes_sent" or "frames_sent" over all links."""
        return sum(link[counter] for node in self.nodes for link in self.links(node))

    def memory(self, node, field):
        """Bytes, from a line of the daemon's /proc status such as VmHWM."""
        lines = Path(f"/proc/{self.daemons[node].pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) * KIB for line in lines if line.startswith(field + ":"))

    def processor_seconds(self, node):
        return int(Path(f"/proc/{self.daemons[node].pid}/schedstat").read_text().split()[0]) / 1e9

    def held(self, node):
        """How many descriptors and shared mappings the daemon has."""
        proc = Path(f"/proc/{self.daemons[node].pid}")
        return len(os.listdir(proc / "fd")) + (proc / "maps").read_text().count("memfd:")

    # ---- Ranks ----

    def environment(self, host, rank, size, job):
        return dict(COLL_SOCKET=self.socket(host), COLL_RANK=rank, COLL_SIZE=size, COLL_JOB=job)

    def environments(self, placement, env):
        """'placement' gives each rank's host."""
        job = f"job{next(self.jobs)}"
        return [self.environment(host, rank, len(placement), job) | env
                for rank, host in enumerate(placement)]

    def groups(self, puppet, node=0):
        """What collctl jobs says of the communicators of a puppet's job, the most urgent first."""
        answer = self.collctl("--json", "jobs", puppet.job, node=node).stdout
        return json.loads(answer)["jobs"][0]["groups"] if answer else []

    def await_state(self, puppet, state, node=0):
        eventually(lambda: any(group["state"] == state for group in self.groups(puppet, node)),
                   f"{puppet.job} is {state}")

    def puppet(self, env, wrapper=()):
        return Puppet(self.spawn(*wrapper, self.build / "tests/puppet", env=env,
                                 stdin=subprocess.PIPE, stdout=subprocess.PIPE),
                      env.get("COLL_JOB"))

    def puppets(self, placement, **env):
        return [self.puppet(each) for each in self.environments(placement, env)]

    def job(self, placement, **env):
        """Puppets that have passed coll_init."""
        puppets = self.puppets(placement, **env)
        do_all(puppets, "init")
        return puppets

    def launch(self, placement, program, *arguments, stdout=None, stderr=None, **env):
        """Starts a test program, or one with an absolute path. A call that hangs ends with the
        library's own account of it."""
        return [self.spawn(self.build / "tests" / program, *arguments, env=each, stdout=stdout,
                           stderr=stderr)
                for each in self.environments(placement, {"COLL_TIMEOUT": PATIENCE} | env)]

    def run(self, placement, program, *arguments, **env):
        expect_success(self.launch(placement, program, *arguments, **env))

    def collbench(self, placement, *arguments, **env):
        self.run(placement, self.build / "bin/collbench", *arguments, "-p", "out",
                 stdout=subprocess.DEVNULL, **env)


def expect_success(processes):
    assert [process.wait() for process in processes] == [0] * len(processes)
