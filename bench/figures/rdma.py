"""Collectives between two soft-RoCE guests: against bare verbs, and what each chunk takes."""
from collections.abc import Callable

from comparison.contest import measurements
from comparison.report import table
from comparison.rows import MIB
from figures.context import Context
from testnet import vm
from testnet.network import BUILD
from testnet.vm_fabric import GuestFabric
from testnet.vm_image import GuestError

BCAST_BYTES, BCAST_CALLS = 16 * MIB, 4
SMALL_BYTES, SMALL_CALLS = 8, 1000
PERFTEST_PORT = 18515
MEMORIES = {"malloc": "`malloc`", "coll": "`coll_mem_alloc`"}
COUNTS = {"send_requests": "Send requests", "receive_requests": "Receive requests",
          "doorbells": "Send doorbells", "receive_doorbells": "Receive doorbells",
          "completions": "Completions", "copies": "Copies, of short frames too",
          "bytes_bounced": "Bytes of long payloads copied", "registrations": "Registrations",
          "not_ready": "Receiver not ready"}


def _perftest(fabric: GuestFabric, program: str, size: int, count: int) -> list[float]:
    """The figures of the result row. The first guest sends."""
    client, server = fabric.guests
    command: vm.Command = [program, "--CPU-freq", "-p", PERFTEST_PORT, "-s", size, "-n", count]
    serving = server.start(command)
    vm.eventually(lambda: bool(server.shell(f"ss -Hltn sport = {PERFTEST_PORT}")), 30)
    done = client.run([*command, server.address], timeout=300)
    if done.returncode or serving.wait().returncode:
        raise GuestError(f"{program} failed:\n{done.stdout}{done.stderr}")
    row = next(line for line in done.stdout.splitlines() if line.split()[:1] == [str(size)])
    return [float(word) for word in row.split()]


def _call_us(fabric: GuestFabric, collective: str, size: int, calls: int,
             memory: str = "malloc") -> float:
    output = fabric.run([0, 1], [fabric.bin / "collbench", collective, "-b", size, "-e", size,
                                 "-n", calls, "-m", memory, "-p", "out", "--json"], timeout=300)
    return float(measurements(output)[0]["time_us"])


def _bandwidths(fabric: GuestFabric, memory: str) -> tuple[float, float]:
    """Ours and the bare one, in MB/s."""
    mebibytes = _perftest(fabric, "ib_write_bw", MIB, BCAST_CALLS * BCAST_BYTES // MIB)[3]
    ours = BCAST_BYTES / _call_us(fabric, "bcast", BCAST_BYTES, BCAST_CALLS, memory)
    return ours, mebibytes * MIB / 1e6


def _latencies(fabric: GuestFabric) -> tuple[float, float]:
    """The mean time of a call and of a bare round trip, in microseconds."""
    one_way = _perftest(fabric, "ib_send_lat", SMALL_BYTES, SMALL_CALLS)[5]
    return _call_us(fabric, "allreduce", SMALL_BYTES, SMALL_CALLS), 2 * one_way


def _ratios(fabric: GuestFabric, rounds: int) -> str:
    def median_round(measure: Callable[[], tuple[float, float]], unit: str,
                     bare_name: str) -> list[str]:
        pairs = sorted((measure() for _ in range(rounds)), key=lambda pair: pair[0] / pair[1])
        ours, bare = pairs[rounds // 2]
        return [f"{ours:.1f} {unit}", f"{bare:.1f} {unit}, {bare_name}", f"{ours / bare:.2f}"]

    lines = [[f"bcast, 16 MiB, {label}",
              *median_round(lambda: _bandwidths(fabric, memory), "MB/s", "`ib_write_bw`"),
              "0.85 or more"] for memory, label in MEMORIES.items()]
    lines.append(["allreduce, 8 B",
                  *median_round(lambda: _latencies(fabric), "us", "twice `ib_send_lat`"),
                  "1.5 or less"])
    return table(["Call", "libcoll", "Bare verbs", "Ratio", "Goal"], lines)


def _counts_of_calls(fabric: GuestFabric, collective: str, size: int,
                     calls: int) -> dict[str, int]:
    """What further calls add to a job, on both nodes together."""
    def during(n: int) -> dict[str, int]:
        before = fabric.rdma_counters()
        _call_us(fabric, collective, size, n)
        return {name: count - before[name] for name, count in fabric.rdma_counters().items()}

    during(1)  # the daemons' own buffers are made once
    short, long = during(1), during(1 + calls)
    return {name: long[name] - short[name] for name in long}


def _counts(fabric: GuestFabric) -> str:
    bcast = _counts_of_calls(fabric, "bcast", 8 * MIB, 2)
    allreduce = _counts_of_calls(fabric, "allreduce", 8 * MIB, 2)
    small = _counts_of_calls(fabric, "allreduce", SMALL_BYTES, SMALL_CALLS)
    columns = {f"bcast, chunk of {bcast['chunk_bytes'] // bcast['chunks'] >> 10} KiB":
               (bcast, bcast["chunks"]),
               f"allreduce, chunk of {allreduce['chunk_bytes'] // allreduce['chunks'] >> 10} KiB":
               (allreduce, allreduce["chunks"]),
               "8 B allreduce, one way": (small, 2 * SMALL_CALLS)}
    return table(["Both ends together", *columns],
                 [[label, *(f"{max(0, round(counts[name] / n, 2)):g}"
                            for counts, n in columns.values())]
                  for name, label in COUNTS.items()])


def rdma(context: Context) -> str:
    with vm.boot(BUILD, 2) as guests, GuestFabric(BUILD, guests, 'transport = "rdma";') as fabric:
        fabric.await_healthy()
        counts = _counts(fabric)  # first, which also has the emulator translate the code
        return _ratios(fabric, context.rounds or 3) + "\n" + counts
