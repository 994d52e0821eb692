"""Results as Markdown, JSON and a plot."""
import json
import os
import platform
import re
from pathlib import Path

from comparison.contest import Result, Score
from comparison.rows import SHARE_GOAL, Row

COLOURS = {"libcoll": "#1f6fb4", "offload": "#7db8e0", "peer": "#a0a0a0"}


def machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"


def format_time(seconds: float | None) -> str:
    if seconds is None:
        return ""
    value, unit = (seconds * 1e3, "ms") if seconds >= 1e-3 else (seconds * 1e6, "us")
    return f"{value:.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def _cells(result: Result, score: Score) -> list[str]:
    ratio, share = result.ratio(score), result.share(score)
    return [score.problem or format_time(score.seconds), f"{ratio:.2f}x" if ratio else "",
            f"{share:.0%}" if share else ""]


def verdict(result: Result) -> str:
    row = result.row
    goal = (format_time(row.goal_seconds) if row.sleep
            else f"{SHARE_GOAL:.0%}" if row.rate else f"{row.goal:g}x")
    return goal + {True: ", met", False: ", missed", None: ""}[result.goal_met]


def describe(row: Row) -> str:
    sleep = f", with a sleep of {format_time(row.sleep)}" if row.sleep else ""
    return (f"{row.collective} of {row.size:,} B, {row.hosts * row.ranks_per_host} ranks on "
            f"{row.setting}{sleep}")


def table(heading: list[str], lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(heading, *lines)]
    rule = ["-" * width for width in widths]
    return "".join(f"| {' | '.join(map(str.ljust, cells, widths))} |\n"
                   for cells in [heading, rule, *lines])


def _summary(result: Result) -> list[str]:
    peer = result.fastest_peer
    return [result.row.name,
            f"{format_time(peer.seconds)} ({peer.contestant.name})" if peer else "",
            format_time(result.row.limit_seconds), *_cells(result, result.scores[0]),
            verdict(result)]


def markdown(results: list[Result]) -> str:
    parts = []
    for result in results:
        parts += [f"### {result.row.name}\n\n{describe(result.row)}\n",
                  table(["Contestant", "Time", "Against fastest peer", "Share of limit"],
                        [[s.contestant.name, *_cells(result, s)] for s in result.scores])]
    parts += [f"### Summary\n\n{machine()}\n",
              table(["Row", "Fastest peer", "Limit", "libcoll", "Ratio", "Share", "Goal"],
                    [_summary(result) for result in results])]
    return "\n".join(parts)


def as_json(results: list[Result]) -> str:
    rows = [{"name": result.row.name, "description": describe(result.row),
             "limit_seconds": result.row.limit_seconds, "goal_met": result.goal_met,
             "contestants": [{"name": score.contestant.name, "role": score.contestant.role,
                              "settings": score.contestant.env, "problem": score.problem or None,
                              "seconds": score.seconds, "rounds": score.times,
                              "ratio": result.ratio(score), "share": result.share(score)}
                             for score in result.scores]}
            for result in results]
    return json.dumps({"machine": machine(), "rows": rows}, indent=2) + "\n"


def plot(results: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure  # slow to load, and only needed here

    columns = min(len(results), 3)
    lines = -(-len(results) // columns)
    height = 1 + 0.22 * max(len(result.scores) for result in results)
    figure = Figure(figsize=(6 * columns, height * lines), layout="constrained")
    for index, result in enumerate(results):
        axes = figure.add_subplot(lines, columns, index + 1)
        scores = result.scores[::-1]
        bars = axes.barh(range(len(scores)), [(score.seconds or 0) * 1e3 for score in scores],
                         tick_label=[score.contestant.name for score in scores],
                         color=[COLOURS[score.contestant.role] for score in scores])
        axes.bar_label(bars, [score.problem or format_time(score.seconds) for score in scores],
                       padding=3, fontsize=8)
        if result.row.limit_seconds:
            axes.axvline(result.row.limit_seconds * 1e3, color="#c03020", linestyle="--",
                         label="limit of the links")
            axes.legend(loc="upper right", fontsize=8)
        axes.set_title(describe(result.row), fontsize=9, loc="right")
        axes.set_xlabel("ms for one call", fontsize=8)
        axes.margins(x=0.2)
        axes.tick_params(labelsize=8)
    figure.savefig(path)
