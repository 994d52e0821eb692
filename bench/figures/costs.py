"""Sections on what a daemon costs: memory, idle time, start-up and instructions."""
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from comparison.report import format_time, table
from comparison.rows import MIB
from figures.context import Context, output_of
from testnet.network import BUILD, HOME, Network
from testnet.sandbox import NetworkError, Process, Watch

IDLE_SECONDS = 10
FEW_CALLS, MANY_CALLS = 200, 1200
COUNTING = ["valgrind", "--log-file=/dev/null", "--tool=cachegrind", "--cache-sim=no"]


def _pid(daemon: Process) -> int:
    """A sandbox starts it as the only child of nsenter."""
    return int(Path(f"/proc/{daemon.pid}/task/{daemon.pid}/children").read_text())


def _memory(pid: int, field: str) -> int:
    found = re.search(rf"^{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text(), re.M)
    assert found
    return int(found[1]) * 1024


def _cpu_seconds(pid: int) -> float:
    return sum(int(task.read_text().split()[0])
               for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def _run(network: Network, program: str, arguments: str, ranks_per_host: int = 1) -> str:
    outcome = network.run_ranks([f"{BUILD}/{program}", *arguments.split()], ranks_per_host,
                                watch=Watch(300))
    if outcome.status:
        raise NetworkError(f"{program} failed:\n{outcome.stderr}")
    return outcome.stdout


def _idle() -> tuple[float, int]:
    """The share of a core, and the resident bytes, of a router above six hosts."""
    with Network("tree:6") as network:
        network.start_daemons(BUILD)
        pid = _pid(network.daemons[-1])
        time.sleep(2)
        before = _cpu_seconds(pid)
        time.sleep(IDLE_SECONDS)
        return (_cpu_seconds(pid) - before) / IDLE_SECONDS, _memory(pid, "VmRSS")


def _init_seconds() -> float:
    with Network("torus:4x4") as network:
        network.start_daemons(BUILD)

        def once() -> float:
            start = time.time_ns() + 4 * 10**9
            ranks = _run(network, "bench/initbench", str(start), 4)
            return max(map(float, ranks.split()))

        return statistics.median(once() for _ in range(3))


def _growth() -> int:
    """Of the daemon's peak, which counts the ranks' staging that it touches."""
    with Network("switched:2") as network:
        network.start_daemons(BUILD)
        pid = _pid(network.daemons[0])
        before = _memory(pid, "VmRSS")
        _run(network, "bin/collbench", "allreduce -b 1G -e 1G -n 1 -p out")
        return _memory(pid, "VmHWM") - before


def footprint(_: Context) -> str:
    def line(what: str, value: float, goal: float, show: Callable[[float], str]) -> list[str]:
        return [what, show(value), f"{show(goal)}, {'met' if value < goal else 'missed'}"]

    def mebibytes(size: float) -> str:
        return f"{size / MIB:.3g} MiB"

    share, resident = _idle()
    return table(["What", "Measured", "Goal"], [
        line("An idle daemon with six peers, of a core", share, 0.001, "{:.3%}".format),
        line("Its resident memory", resident, 16 * MIB, mebibytes),
        line("`coll_init` of 64 ranks on 16 hosts", _init_seconds(), 0.1, format_time),
        line("What a 1 GiB allreduce adds to a daemon", _growth(), 64 * MIB, mebibytes)])


def _total(counts: Path) -> int:
    return int(counts.read_text().rpartition("summary:")[2])


def _engine_instructions(hosts: int, calls: int) -> float:
    with tempfile.NamedTemporaryFile() as counts:
        output_of(*COUNTING, f"--cachegrind-out-file={counts.name}", BUILD / "bench/enginebench",
                  f"switched:{hosts}", "allreduce", 64, calls)
        return _total(Path(counts.name)) / hosts


def _daemon_instructions(hosts: int, calls: int) -> float:
    with Network(f"switched:{hosts}") as network:
        network.wrappers[0] = [*COUNTING, f"--cachegrind-out-file={HOME}/counts"]
        network.start_daemons(BUILD)
        _run(network, "bin/collbench", f"allreduce -b 64 -e 64 -n {calls} -p out")
        output_of("kill", _pid(network.daemons[0]))
        network.daemons[0].wait(60)
        return _total(network.sandbox.path(f"{HOME}/counts"))


def instructions(_: Context) -> str:
    def for_a_call(count: Callable[[int, int], float], hosts: int) -> str:
        more = count(hosts, MANY_CALLS) - count(hosts, FEW_CALLS)
        return f"{round(more / (MANY_CALLS - FEW_CALLS), -2):,.0f}"

    return table(["64 B allreduce", "Engine", "Whole daemon"],
                 [[f"{hosts} hosts", for_a_call(_engine_instructions, hosts),
                   for_a_call(_daemon_instructions, hosts)] for hosts in (2, 8)])
