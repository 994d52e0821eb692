"""The sweep's results, worst first."""
import json
import statistics
from dataclasses import asdict
from pathlib import Path

from comparison.report import format_time, machine, table
from comparison.rows import SHARE_GOAL
from sweeping.limits import limit_seconds
from sweeping.runs import FLOOR, Entry

ROLES = {"libcoll": "libcoll", "offload": "adapter"}


def _times(ratio: float | None) -> str:
    return f"{ratio:.2f}x" if ratio else ""


def _margin(entry: Entry) -> float:
    """Below 1 if the cell loses. MPI programs meet the adapter, so the worse of the two counts."""
    if entry.failures and entry.best("peer"):
        return 0
    return min((ratio / entry.floor for ratio in map(entry.ratio, ROLES) if ratio), default=1)


def _cell_table(entries: list[Entry], most: int) -> str:
    def line(entry: Entry) -> list[str]:
        peer, ours = entry.best("peer"), entry.best("libcoll")
        return [entry.cell.name, str(entry.cell),
                f"{format_time(peer[0])}, {peer[1]}" if peer else "",
                format_time(ours[0]) if ours else "",
                *(_times(entry.ratio(role)) for role in ROLES),
                f"{entry.share:.0%}" if entry.share else ""]

    rest = f"\n{len(entries) - most} more are not shown.\n" if len(entries) > most else ""
    return table(["Cell", "Call", "Fastest peer", "libcoll", "Ratio", "Adapter", "Share"],
                 [line(entry) for entry in entries[:most]]) + rest


def _scene_line(entries: list[Entry]) -> list[str]:
    def median(values: list[float | None]) -> float | None:
        return statistics.median(known) if (known := [v for v in values if v]) else None

    scene, share = entries[0].cell.scene, median([entry.share for entry in entries])
    return [scene.name, str(scene), str(len(entries)), str(sum(_margin(e) < 1 for e in entries)),
            *(_times(median([entry.ratio(role) for entry in entries])) for role in ROLES),
            f"{share:.0%}" if share else ""]


def _by_scene(entries: list[Entry]) -> dict[str, list[Entry]]:
    scenes: dict[str, list[Entry]] = {}
    for entry in entries:
        scenes.setdefault(entry.cell.scene.name, []).append(entry)
    return scenes


def markdown(entries: list[Entry], most: int, every_cell: bool = False) -> str:
    failed = [[entry.cell.name, str(entry.cell), name, problem]
              for entry in entries for name, problem in entry.failures.items()]
    losing = sorted((entry for entry in entries if _margin(entry) < 1), key=_margin)
    bound = [entry for entry in entries if entry.share]
    short = sorted((e for e in bound if (e.share or 0) < SHARE_GOAL), key=lambda e: e.share or 0)
    parts = [table(["Scene", "Network", "Cells", "Losing", "Median ratio", "Adapter", "Share"],
                   [_scene_line(some) for some in _by_scene(entries).values()])]
    if failed:
        parts += ["These failed:\n", table(["Cell", "Call", "Contestant", "Problem"], failed)]
    if every_cell:
        return "\n".join([*parts, _cell_table(entries, most)])
    alone = sum(not entry.best("peer") for entry in entries)
    parts.append(f"{len(losing)} of {len(entries) - alone} cells lose to the fastest peer."
                 + f" No peer finished {alone} more." * bool(alone) + "\n")
    parts += [_cell_table(losing, most)] if losing else []
    parts.append(f"{len(short)} of {len(bound)} link-bound cells stay below {SHARE_GOAL:.0%} of "
                 "the limit.\n")
    parts += [_cell_table(short, most)] if short else []
    return "\n".join(parts)


def as_json(entries: list[Entry]) -> str:
    cells = [{"name": entry.cell.name, "scene": asdict(entry.cell.scene), "call": str(entry.cell),
              "arguments": entry.cell.arguments(), "limit_seconds": limit_seconds(entry.cell),
              "seconds": entry.times, "problems": entry.problems, "share": entry.share,
              "ratios": {role: entry.ratio(role) for role in ROLES}} for entry in entries]
    return json.dumps({"machine": machine(), "cells": cells}, indent=2) + "\n"


def plot(entries: list[Entry], path: Path) -> None:
    from matplotlib.figure import Figure  # slow to load, and only needed here

    figure = Figure(figsize=(12, 4), layout="constrained")
    panels = {"One host": [e for e in entries if e.cell.scene.shape.hosts == 1],
              "Unshaped links": [e for e in entries
                                 if e.cell.scene.shape.hosts > 1 and not e.cell.scene.rate],
              "Shaped links": [e for e in entries if e.cell.scene.rate]}
    row = figure.subplots(1, len(panels), sharex=True, sharey=True)
    for axes, (title, some) in zip(row, panels.items()):
        for (role, label), marker in zip(ROLES.items(), "ox"):
            known = [entry for entry in some if entry.ratio(role)]
            axes.scatter([e.cell.size for e in known], [e.ratio(role) for e in known], s=14,
                         marker=marker, linewidths=0.8, label=label)
        axes.axhline(FLOOR, color="#c03020", linestyle="--", linewidth=1, label=f"{FLOOR}x")
        axes.set(title=title, xscale="log", yscale="log", xlim=(2, 2**29))
        axes.set_xticks([4, 2**10, 2**20, 2**28], ["4 B", "1 KiB", "1 MiB", "256 MiB"])
        axes.yaxis.set_major_formatter("{x:g}x")
    row[0].set_ylabel("speed against the fastest peer")
    row[0].legend(fontsize=8)
    figure.savefig(path)
