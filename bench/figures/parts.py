"""Sections that measure one part alone: kernels, the engine, the adapter."""
import json
import statistics
from pathlib import Path
from typing import Any

from comparison.report import table
from comparison.rows import KIB, MIB
from figures.context import Context, output_of
from testnet.mpi import debian_mpis
from testnet.network import BUILD

ENGINE_CALLS = [("switched:4", "bcast", "forwards a bcast"),
                ("switched:4", "allreduce", "allreduce among 4 hosts"),
                ("torus:4x4", "allreduce", "allreduce on a 4x4 torus"),
                ("fat-tree:4", "allreduce", "a router sums 4 hosts")]


def _by_type(kib: int) -> dict[str, dict[str, Any]]:
    types: dict[str, dict[str, Any]] = {}
    for row in json.loads(output_of(BUILD / "bench/kernelbench", kib)):
        types.setdefault(row["type"], {})[row["op"]] = row
    return types


def _plot_kernels(types: dict[str, dict[str, Any]], path: Path) -> None:
    from matplotlib.figure import Figure  # slow to load, and only needed here

    ops = list({op: None for rows in types.values() for op in rows})
    ratios = [[rows[op]["against_memcpy"] if op in rows else float("nan") for op in ops]
              for rows in types.values()]
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    axes = figure.add_subplot(title="Speed in memory, as a multiple of memcpy's")
    axes.imshow(ratios, cmap="RdYlBu", vmin=0, vmax=1.6, alpha=0.6, aspect="auto")
    axes.set_xticks(range(len(ops)), ops, rotation=30, ha="right")
    axes.set_yticks(range(len(types)), list(types))
    for y, rows in enumerate(types.values()):
        for op, row in rows.items():
            axes.text(ops.index(op), y, f"{row['against_memcpy']:.2f}", ha="center", va="center",
                      fontsize=8)
    figure.savefig(path)


def kernels(context: Context) -> str:
    def line(where: str, types: dict[str, dict[str, Any]]) -> list[str]:
        rows = sorted((row for ops in types.values() for row in ops.values()),
                      key=lambda row: float(row["against_memcpy"]))
        usual = types["f32"]["sum"]
        return [where,
                f"{usual['bytes_per_second'] / 1e9:.0f} GB/s, {usual['against_memcpy']:.2f}x",
                f"{statistics.median(row['against_memcpy'] for row in rows):.2f}x",
                ", ".join(f"{r['type']} {r['op']} {r['against_memcpy']:.2f}x" for r in rows[:3])]

    in_memory = _by_type(32 * KIB)
    return (table(["Arrays", "f32 sum", "Median kernel", "Slowest"],
                  [line("32 MiB, in memory", in_memory), line("32 KiB, in cache", _by_type(32))])
            + context.picture("kernels", "Every kernel against memcpy",
                              lambda path: _plot_kernels(in_memory, path)))


def engine(_: Context) -> str:
    def line(shape: str, collective: str, work: str) -> list[str]:
        cells = [work]
        for workers in 1, 2:
            found = json.loads(output_of(BUILD / "bench/enginebench", "--workers", workers, shape,
                                         collective, 32 * MIB, 5))
            rate = max(found["bytes_sent"], found["bytes_received"]) / found["seconds"]
            cells += [f"{8 * rate / 1e9:,.0f} Gbit/s",
                      f"{rate / found['memcpy_bytes_per_second']:.1f}x"]
        return cells

    return table(["32 MiB", "One thread", "Against memcpy", "Two workers", "Against memcpy"],
                 [line(*call) for call in ENGINE_CALLS])


def adapter(_: Context) -> str:
    """The overhead's program is built for Debian's MPIs."""
    added: dict[str, list[str]] = {}
    for mpi in (mpis := debian_mpis()):
        output = output_of(BUILD / "bin/collrun", "env", "OMPI_ALLOW_RUN_AS_ROOT=1",
                           "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1", mpi.mpirun, "-n", 1,
                           BUILD / "bin/coll-offload", BUILD / f"bench/mpi-overhead-{mpi.name}")
        for call, *_times, more in map(str.split, output.splitlines()[1:]):
            added.setdefault(call, []).append(f"{float(more):.0f} ns")
    return table(["Call", *(mpi.title for mpi in mpis)],
                 [[call, *cells] for call, cells in added.items()])
