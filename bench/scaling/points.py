"""Each point measures one thing, and returns its table as Markdown."""
import math
import random
from collections.abc import Callable
from itertools import groupby

from comparison.contest import FABRIC_SECONDS, Rules, run_row
from comparison.contestants import contestants
from comparison.report import format_time, table
from comparison.rows import KIB, MIB, ROWS, Row
from scaling.runs import Run, collctl, fabric_file, run_json, run_time
from testnet.network import BUILD, BURST_BYTES, Network
from testnet.sandbox import NetworkError

RDMA_COSTS = ("--latency", "4us", "--overhead", "1us")
LINK_BOUND = ("--link-rate", "1Gbit", *RDMA_COSTS)

GRID_SIDE = 15
SKEW = "1ms"
PUBLISHED_OVER_BOUND = {"torus": "1.09", "mesh": "1.20"}
PUBLISHED_SAVING = {("torus", 2): "55.7%", ("torus", 6): "41.9%",
                    ("mesh", 2): "28.2%", ("mesh", 6): "15.1%"}

FAT_TREE_HOSTS = 1944
FAT_TREE = (f'nodes = "n[0-{FAT_TREE_HOSTS - 1}]"; topology = {{ kind = "fat-tree"; '
            "down = [18, 18, 6]; up = [1, 18, 3]; cables = [1, 1, 6]; };")

RDMA_TORUS = ('nodes = "n[0-511]"; transport = "rdma"; '
              'topology = { kind = "torus"; dims = [8, 8, 8]; link_rate = "100Gbit"; };')
PUBLISHED_GAIN = {"bcast": 9.1, "reduce": 7.9, "allreduce": 8.3, "gather": 6.5}
OFFLOAD_SIZES = {"2 KiB": 2 * KIB, "128 KiB": 128 * KIB, "4 MiB": 4 * MIB}

PLANNING_SHAPES = ["torus:16x16x16", "mesh:64x64", "fat-tree:16x16x16", "switched:4096"]


def _alltoall(kind: str, algorithm: str, sends: int, *more: str) -> Run:
    return collctl("simulate", "--topology", f"{kind}:{GRID_SIDE}x{GRID_SIDE}x{GRID_SIDE}",
                   "--op", "alltoall", "--bytes", GRID_SIDE ** 3 * MIB, "--algorithm", algorithm,
                   "--concurrent-sends", sends, *LINK_BOUND, *more)


def alltoall() -> str:
    lines = []
    for kind, published in PUBLISHED_OVER_BOUND.items():
        for sends in (6, 2):
            a2at, a2and = _alltoall(kind, "a2at", sends), _alltoall(kind, "a2and", sends)
            lines.append([kind, str(sends), f"{a2at.over_bound:.3f}",
                          published if sends == 6 else "", f"{a2and.over_bound:.3f}",
                          f"{1 - a2at.seconds / a2and.seconds:.1%}", PUBLISHED_SAVING[kind, sends],
                          run_time(a2at, a2and)])
        late = _alltoall(kind, "a2at", 6, "--skew", SKEW)
        lines.append([f"{kind}, starts {SKEW} apart", "6", f"{late.over_bound:.3f}",
                      "", "", "", "", run_time(late)])
    return table(["Shape", "Sends", "A2AT / bound", "Published", "A2AND / bound", "Time saved",
                  "Published", "Run times"], lines)


def _fat_tree_line(fabric: str, label: str, hosts: list[int]) -> list[str]:
    call = ["--fabric", fabric, "--hosts", f"n[{','.join(map(str, sorted(hosts)))}]",
            "--shuffle", 1, "--op", "alltoall", "--bytes", len(hosts) * MIB, *LINK_BOUND]
    degrees = [collctl("explain", *call, "--algorithm", algorithm).answer["hot_spot_degree"]
               for algorithm in ("shift", "blind-shift")]
    placed = collctl("simulate", *call, "--algorithm", "shift")
    blind, eager = (collctl("simulate", *call, "--algorithm", "blind-shift",
                            "--concurrent-sends", sends) for sends in (2, 32))
    return [label, *map(str, degrees), f"{1 / placed.over_bound:.1%}",
            f"{1 / blind.over_bound:.1%}", f"{blind.seconds / placed.seconds - 1:.0%}",
            f"{1 / eager.over_bound:.1%}", run_time(placed, blind, eager)]


def fat_tree() -> str:
    everyone = list(range(FAT_TREE_HOSTS))
    fillings = {"all 1,944": everyone, "the first 1,500": everyone[:1500],
                "1,500 at random": random.Random(1).sample(everyone, 1500)}
    with fabric_file(FAT_TREE) as fabric:
        lines = [_fat_tree_line(fabric, label, hosts) for label, hosts in fillings.items()]
    return table(["Hosts", "Hot spot, by position", "by rank", "Throughput, by position",
                  "by rank", "Gain", "By rank, 32 sends", "Run times"], lines)


def _offload_line(op: str, label: str) -> list[str]:
    with fabric_file(RDMA_TORUS) as fabric:
        run = collctl("simulate", "--fabric", fabric, "--op", op, "--bytes", OFFLOAD_SIZES[label],
                      "--baselines")
    gains = {name: outcome["seconds"] / run.seconds
             for name, outcome in run.answer["baselines"].items() if outcome}
    cells = [f"{gains[name]:.1f}x" if name in gains else ""
             for name in ("blind-binomial", "blind-doubling", "blind-ring")]
    return [op, label, run.answer["algorithm"], format_time(run.seconds), *cells,
            f"{PUBLISHED_GAIN[op]}x", run_time(run)]


def offload() -> str:
    return table(["Collective", "Size", "Algorithm", "Time", "Over binomial", "Over doubling",
                  "Over ring", "Published", "Run time of all"],
                 [_offload_line(op, label) for op in PUBLISHED_GAIN for label in OFFLOAD_SIZES])


def _real_line(network: Network, fabric: str, row: Row) -> list[str]:
    calls = math.ceil(FABRIC_SECONDS / (row.limit_seconds or 1))
    score = run_row(network, row, contestants(row, []), Rules(3, calls, 30)).scores[0]
    if score.seconds is None:
        raise NetworkError(f"{row.name}: {score.problem}")
    run = collctl("simulate", "--fabric", fabric, "--op", row.collective, "--bytes", row.size,
                  "--ranks-per-host", row.ranks_per_host, "--calls", calls, "--burst", BURST_BYTES)
    ranks = f", {row.ranks_per_host} ranks a host" if row.ranks_per_host > 1 else ""
    return [row.setting + ranks, f"{row.collective}, {row.size // MIB} MiB",
            run.answer["algorithm"], format_time(score.seconds), format_time(run.seconds),
            f"{run.seconds / score.seconds - 1:+.1%}", run_time(run)]


def real() -> str:
    lines = []
    shaped = [row for row in ROWS if row.rate and not row.sleep]
    for (shape, rate), rows in groupby(shaped, lambda row: (row.shape, row.rate)):
        with Network(shape, rate) as network, fabric_file(network.fabric_conf()) as fabric:
            network.start_daemons(BUILD)
            lines += [_real_line(network, fabric, row) for row in rows]
    return table(["Network", "Call", "Algorithm", "Real", "Simulated", "Error", "Run time"], lines)


def planning() -> str:
    lines = []
    for shape in PLANNING_SHAPES:
        seconds = run_json("bench/planbench", shape).answer
        slowest = max(seconds, key=lambda op: float(seconds[op]))
        lines.append([shape, *(format_time(seconds[op]) for op in ("allreduce", "allgather")),
                      f"{format_time(seconds[slowest])} ({slowest})"])
    return table(["Shape", "allreduce", "allgather", "Slowest collective"], lines)


POINTS: dict[str, Callable[[], str]] = {
    "alltoall": alltoall, "fat-tree": fat_tree, "offload": offload, "real": real,
    "planning": planning,
}
