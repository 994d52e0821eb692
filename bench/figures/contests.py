"""Sections in which libcoll runs beside other MPIs."""
import platform
from pathlib import Path

from comparison import contestants, report
from comparison.contest import Result, Rules, run_rows
from comparison.contestants import Contestant, Need
from comparison.report import format_time, table
from comparison.rows import MIB, Row, choose_rows
from figures.context import Context, output_of
from sweeping import report as sweep_report
from sweeping import runs
from sweeping.cells import format_size, sequence
from sweeping.scenes import SCENES
from testnet.mpi import FAMILIES
from testnet.network import BUILD

DEADLINE_SECONDS = 30
CELLS_SHOWN = 15
NEEDS = {"64 KiB and more": Need(2, 2, True),
         "less, with several ranks per host": Need(2, 4, False),
         "one host": Need(1, 2, False), "overlap": Need(2, 2, True, True)}


def setup(context: Context) -> str:
    memory_kib = int(Path("/proc/meminfo").read_text().split()[1])
    flags = Path("/proc/cpuinfo").read_text().split()
    vectors = next((flag for flag in ("avx512f", "avx2", "asimd") if flag in flags), "sse2")
    facts = [["Processor", f"{report.machine()}, with {vectors}"
              + ", in a virtual machine" * ("hypervisor" in flags)],
             ["Memory", f"{memory_kib / MIB:.0f} GiB"],
             ["Kernel", f"Linux {platform.release().split('-')[0]}"],
             ["Compiler", "GCC " + output_of("cc", "-dumpfullversion").strip()],
             ["Peers", ", ".join(mpi.title for mpi in context.mpis)]]
    tunings = [[FAMILIES[family], purpose,
                ", ".join(f"`{name.split('_', 2)[2]}={value}`"
                          for name, value in contestants.tuning(family, need).items())]
               for family in FAMILIES for purpose, need in NEEDS.items()]
    return (table(["Part", "What"], facts) + "\n| Tuned | For | Settings |\n|---|---|---|\n"
            + "".join(f"| {' | '.join(cells)} |\n" for cells in tunings))


def _contest(context: Context, patterns: list[str], adapters: int) -> list[Result]:
    def field(row: Row) -> list[Contestant]:
        everyone = contestants.contestants(row, context.mpis)
        return ([each for each in everyone if each.role != "offload"]
                + [each for each in everyone if each.role == "offload"][:adapters])

    return run_rows(choose_rows(patterns), field, Rules(context.rounds, None, DEADLINE_SECONDS))


def _setting(row: Row) -> str:
    return row.setting + f", {row.ranks_per_host} ranks per host" * (row.ranks_per_host > 1)


def _against_peer(result: Result) -> list[str]:
    peer, ours = result.fastest_peer, result.scores[0]
    ratio = result.ratio(ours)
    return [f"{format_time(peer.seconds)}, {peer.contestant.name}" if peer else "",
            ours.problem or format_time(ours.seconds), f"{ratio:.2f}x" if ratio else ""]


def link(context: Context) -> str:
    def line(result: Result) -> list[str]:
        row, share = result.row, result.share(result.scores[0])
        adapter = "".join(score.problem or format_time(score.seconds) for score in result.scores
                          if score.contestant.role == "offload")
        call = f"i{row.collective} around a sleep" if row.sleep else row.collective
        return [_setting(row), f"{call}, {format_size(row.size)}", format_time(row.limit_seconds),
                *_against_peer(result), f"{share:.0%}" if share else "", adapter,
                report.verdict(result)]

    results = _contest(context, ["link", "overlap"], adapters=1)
    return (table(["Network", "Call", "Limit", "Fastest peer", "libcoll", "Ratio", "Share",
                   "Adapter", "Goal"], [line(result) for result in results])
            + context.picture("link", "Times of all contestants",
                              lambda path: report.plot(results, path)))


def cpu(context: Context) -> str:
    def line(result: Result) -> list[str]:
        row = result.row
        return [f"{row.hosts} x {row.ranks_per_host}",
                format_size(row.size) + ", `coll_mem_alloc`" * (row.memory == "coll"),
                *_against_peer(result), report.verdict(result)]

    return table(["Hosts x ranks", "Size", "Fastest peer", "libcoll", "Ratio", "Goal"],
                 [line(result) for result in _contest(context, ["cpu"], adapters=0)])


def sweep(context: Context) -> str:
    entries = runs.sweep([sequence(scene, 1) for scene in SCENES], context.mpis, context.minutes)
    (BUILD / "bench/sweep.json").write_text(sweep_report.as_json(entries))
    return (context.picture("sweep", "Every cell against its fastest peer",
                            lambda path: sweep_report.plot(entries, path)).lstrip()
            + "\n" + sweep_report.markdown(entries, CELLS_SHOWN))
