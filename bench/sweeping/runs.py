"""Times the cells that fit a budget, with one job for each contestant of a scene."""
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from applications import offloaded_calls
from comparison import contestants
from comparison.contest import measurements
from comparison.contestants import LARGE, Contestant, Need
from sweeping.cells import WITH_BLOCKS, Cell
from sweeping.limits import limit_seconds
from sweeping.scenes import Scene
from testnet.mpi import Mpi
from testnet.network import BUILD, HOME, Network
from testnet.sandbox import TIMED_OUT, Outcome, Watch

LIMIT_MAX_SECONDS, BUFFERS_MAX = 2, 8 << 30
FLOOR, BARE_HOP_FLOOR = 0.9, 0.55
BELIEVABLE_SECONDS = 0.02  # of the limit; the shaper's burst flatters shorter calls
SHARED_SECONDS = 0.6  # for a cell of jobs that start apart, so that they mostly run together
SCRIPT = f"{HOME}/cells"


@dataclass
class Entry:
    """What became of a cell. A contestant has seconds for a call, or a problem."""

    cell: Cell
    times: dict[str, dict[str, float]] = field(default_factory=dict)  # by role, then by name
    problems: dict[str, dict[str, str]] = field(default_factory=dict)

    def best(self, role: str) -> tuple[float, str] | None:
        return min(((t, name) for name, t in self.times.get(role, {}).items()), default=None)

    def ratio(self, role: str) -> float | None:
        ours, peer = self.best(role), self.best("peer")
        return peer[0] / ours[0] if ours and peer else None

    @property
    def share(self) -> float | None:
        """Of the limit, where the links are what counts."""
        ours, limit = self.best("libcoll"), limit_seconds(self.cell)
        return limit / ours[0] if ours and limit >= BELIEVABLE_SECONDS / 4 else None

    @property
    def floor(self) -> float:
        scene = self.cell.scene
        is_bare_hop = not scene.rate and max(scene.counts) == 1 and self.cell.size < LARGE
        return BARE_HOP_FLOOR if is_bare_hop else FLOOR

    @property
    def failures(self) -> dict[str, str]:
        return self.problems.get("libcoll", {}) | self.problems.get("offload", {})


@dataclass(frozen=True)
class Pace:
    """Rough guesses at how long things take. They only decide how many cells run."""

    cell_seconds: float = 0.05

    @staticmethod
    def start_seconds(scene: Scene) -> float:
        return 0.25 + 0.05 * scene.shape.hosts + 0.02 * scene.ranks

    @staticmethod
    def call_seconds(cell: Cell) -> float:
        scene = cell.scene
        copies = scene.ranks / (2 if cell.collective in WITH_BLOCKS else 1)
        bytes_per_second = 3e9 if scene.shape.hosts > 1 else 6e9
        return max(limit_seconds(cell), cell.size * copies / bytes_per_second)

    def timing(self, cell: Cell) -> list[str]:
        seconds = SHARED_SECONDS if cell.scene.jobs > 1 else self.cell_seconds
        calls = round(seconds / self.call_seconds(cell))
        return ["-n", str(max(calls, 2))] if calls < 8 else ["-t", str(seconds)]

    def cost_seconds(self, cell: Cell) -> float:
        """For one contestant. A peer is often three times as slow as the limit."""
        if cell.scene.jobs > 1:
            return self.start_seconds(cell.scene) * cell.scene.jobs + 2 * SHARED_SECONDS
        filling = cell.size * cell.scene.ranks / 2e9
        return filling + max(1.5 * self.cell_seconds, 7 * self.call_seconds(cell))


def is_in_bounds(cell: Cell) -> bool:
    buffers = 2 * cell.size * cell.scene.ranks
    return limit_seconds(cell) <= LIMIT_MAX_SECONDS and buffers <= BUFFERS_MAX


def _turns(scene: Scene, cells: list[Cell], mpis: list[Mpi],
           turn: int) -> list[tuple[Contestant, list[Cell]]]:
    """The MPIs take turns at carrying the adapter."""
    mpis = [mpi for mpi in mpis if contestants.is_usable(mpi, scene.ranks * scene.jobs)]
    turns = [(contestants.libcoll(), cells)]
    turns += [(contestants.adapted(mpis[turn % len(mpis)]), cells)] if mpis else []
    for mpi in mpis:
        turns.append((contestants.plain(mpi), cells))
        batches: dict[Need, list[Cell]] = {}
        for cell in cells:
            large = cell.size >= LARGE and scene.shape.hosts > 1
            if not large or cell.collective.removesuffix("v") in contestants.OPEN_MPI_ALGORITHMS:
                batches.setdefault(Need(scene.shape.hosts, scene.ranks, large), []).append(cell)
        turns += [(contestants.tuned(mpi, need), batch) for need, batch in batches.items()
                  if contestants.tuning(mpi.family, need)]
    return turns


def _fitting(cells: list[Cell], seconds: float, peers: int, pace: Pace) -> list[Cell]:
    """The first cells that fit the time, leaving out those that would take much of it."""
    left = seconds / (2 + 1.5 * peers) - pace.start_seconds(cells[0].scene)
    dearest, chosen = left / 3, []
    for cell in cells:
        if left < pace.cell_seconds:
            break
        if is_in_bounds(cell) and (cost := pace.cost_seconds(cell)) <= min(left, dearest):
            chosen.append(cell)
            left -= cost
    return chosen or sorted(filter(is_in_bounds, cells[:20]), key=pace.cost_seconds)[:1]


def _launch(network: Network, contestant: Contestant, cells: list[Cell],
            pace: Pace) -> list[Outcome]:
    scene = cells[0].scene
    lines = [" ".join(cell.arguments(bool(contestant.mpi)) + pace.timing(cell)) for cell in cells]
    network.sandbox.path(SCRIPT).write_text("\n".join(lines))
    expected = pace.start_seconds(scene) + sum(map(pace.cost_seconds, cells))
    deadline = 5 + 4 * expected if contestant.role == "peer" else 60 + 10 * expected
    watch = Watch(deadline, last_line="# End of script")  # some MPIs hang in MPI_Finalize

    def job(number: int) -> Outcome:
        private = f"/run/tmp/job{number}"  # launchers in their own PID namespaces pick one name
        network.sandbox.path(private).mkdir(exist_ok=True)
        return replace(contestant, env={**contestant.env, "TMPDIR": private}).run(
            network, ["-p", "out", "--json", "--script", SCRIPT], scene.ranks_per_host, watch)

    if scene.jobs == 1:
        return [job(0)]
    with ThreadPoolExecutor() as pool:
        return list(pool.map(job, range(scene.jobs)))


def verdicts(role: str, cells: list[Cell], outcome: Outcome) -> list[float | str]:
    """Seconds or a problem for each cell, up to the one in which the job ended."""
    measured = measurements(outcome.stdout)
    finished = len(measured) == len(cells)
    calls = sum(row["calls"] for row in measured)
    found: list[float | str] = []
    for cell, row in zip(cells, measured):
        seconds, limit = row["time_us"] / 1e6, limit_seconds(cell) / cell.scene.jobs
        if row["wrong"]:
            found.append("wrong results")
        elif limit >= BELIEVABLE_SECONDS and seconds < limit / 2:
            found.append("bypassed the links")
        elif role == "offload" and finished and offloaded_calls(outcome.stderr) < calls / 2:
            found.append("not offloaded")
        else:
            found.append(seconds)
    ending = "stuck" if outcome.status == TIMED_OUT else f"failed with status {outcome.status}"
    return found if finished else [*found, ending]


def _take_turn(network: Network, contestant: Contestant, entries: list[Entry], pace: Pace) -> None:
    cells = [entry.cell for entry in entries]
    outcomes = _launch(network, contestant, cells, pace)
    for entry, *found in zip(entries, *(verdicts(contestant.role, cells, o) for o in outcomes)):
        if problem := next((each for each in found if isinstance(each, str)), None):
            entry.problems.setdefault(contestant.role, {})[contestant.name] = problem
            print(f"{entry.cell.name}: {contestant.name}: {problem}",
                  *outcomes[0].stderr.splitlines()[:3], sep="\n    ", file=sys.stderr)
        else:
            entry.times.setdefault(contestant.role, {})[contestant.name] = max(map(float, found))


def run_scene(cells: list[Cell], mpis: list[Mpi], turn: int, pace: Pace) -> list[Entry]:
    scene, start = cells[0].scene, time.monotonic()
    entries = {cell: Entry(cell) for cell in cells}
    cells = sorted(cells, key=pace.cost_seconds)  # a peer that runs out of time then misses few
    with Network(scene.shape_name, scene.rate) as network:
        network.stated_bits_per_second = scene.stated_bits_per_second
        network.start_daemons(BUILD)
        network.settle()
        # Jobs that run side by side would drift apart over a list of cells.
        for batch in [[cell] for cell in cells] if scene.jobs > 1 else [cells]:
            for contestant, some in _turns(scene, batch, mpis, turn):
                _take_turn(network, contestant, [entries[cell] for cell in some], pace)
    print(f"{scene.name}: {len(cells)} cells in {time.monotonic() - start:.0f} s", file=sys.stderr)
    return list(entries.values())


def sweep(candidates: list[list[Cell]], mpis: list[Mpi], minutes: float) -> list[Entry]:
    """Takes the candidates of each scene. Time that one leaves or overdraws passes to the rest."""
    deadline, pace, entries = time.monotonic() + 60 * minutes, Pace(), []
    for turn, cells in enumerate(candidates):
        left = deadline - time.monotonic()
        if left <= 0 and turn:
            print(f"{cells[0].scene.name}: left out, for lack of time", file=sys.stderr)
        elif chosen := _fitting(cells, left / (len(candidates) - turn), len(mpis), pace):
            entries += run_scene(chosen, mpis, turn, pace)
    return entries
