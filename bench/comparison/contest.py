"""Runs one row, and believes a time only if the results and the links' counters bear it out."""
import itertools
import json
import math
import re
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from applications import offloaded_calls
from comparison.contestants import Contestant
from comparison.rows import SHARE_GOAL, Row
from testnet.network import BUILD, Network
from testnet.sandbox import TIMED_OUT, Outcome, Watch

PEER_ITERATIONS = 3  # on shaped links, where a peer's call can take a second
FABRIC_SECONDS = 1.5
UNSHAPED_SECONDS = 0.2
OUTRUN = 1.5


class Disqualified(Exception):
    """A run gave no time that can be trusted."""


@dataclass
class Score:
    contestant: Contestant
    times: list[float] = field(default_factory=list)  # seconds for a call, one for each round
    problem: str = ""

    @property
    def seconds(self) -> float | None:
        return None if self.problem or not self.times else statistics.median(self.times)


@dataclass
class Result:
    row: Row
    scores: list[Score]  # libcoll's is first

    @property
    def fastest_peer(self) -> Score | None:
        peers = [s for s in self.scores if s.contestant.role == "peer" and s.seconds]
        return min(peers, key=lambda score: score.seconds or 0) if peers else None

    def ratio(self, score: Score) -> float | None:
        """How many times as fast as the fastest peer: the median of the rounds' own ratios."""
        peer = self.fastest_peer
        if not peer or score.problem:
            return None
        return statistics.median(theirs / ours for theirs, ours in zip(peer.times, score.times))

    def is_outrun(self, score: Score) -> bool:
        """Whether it is a peer whose best turn is too slow for more turns to matter."""
        peer = self.fastest_peer
        return bool(peer and score.contestant.role == "peer" and score.times
                    and min(score.times) > OUTRUN * statistics.median(peer.times))

    def share(self, score: Score) -> float | None:
        limit = self.row.limit_seconds
        return limit / score.seconds if limit and score.seconds else None

    @property
    def goal_met(self) -> bool | None:
        """None if there is nothing to judge by."""
        ours = self.scores[0]
        if ours.seconds is None:
            return False
        if self.row.sleep:
            return ours.seconds <= self.row.goal_seconds
        if share := self.share(ours):
            return share >= SHARE_GOAL
        ratio = self.ratio(ours)
        return ratio >= self.row.goal if ratio else None


@dataclass(frozen=True)
class Rules:
    rounds: int | None  # by default, one on shaped links and five otherwise
    iterations: int | None
    deadline_seconds: float


def _arguments(row: Row, contestant: Contestant, rules: Rules) -> list[str]:
    arguments = [row.collective, "-b", str(row.size), "-e", str(row.size), "-p", "out", "--json"]
    if row.sleep:
        arguments.append(f"--overlap={row.sleep}")
    if rules.iterations:
        return [*arguments, "-n", str(rules.iterations)]
    if not row.limit_seconds:
        return [*arguments, "-t", str(UNSHAPED_SECONDS)]
    is_peer = contestant.role == "peer"
    iterations = PEER_ITERATIONS if is_peer else math.ceil(FABRIC_SECONDS / row.limit_seconds)
    return [*arguments, "-n", str(iterations)]


def measurements(output: str) -> list[dict[str, Any]]:
    """The out-of-place figures of each row, in each document that collbench printed."""
    return [row["out_of_place"] for text in re.findall(r"^\{$.*?^\}$", output, re.M | re.S)
            for row in json.loads(text)["results"]]


def judge(row: Row, role: str, outcome: Outcome, busiest_link_bytes: int) -> float:
    """The seconds that a call took."""
    if outcome.status == TIMED_OUT:
        raise Disqualified("stuck")
    measured = next(iter(measurements(outcome.stdout)), None)
    if measured and measured["wrong"]:
        raise Disqualified("wrong results")
    if outcome.status or not measured:
        raise Disqualified(f"failed with status {outcome.status}")
    if busiest_link_bytes < row.load * row.size * measured["calls"]:
        raise Disqualified("bypassed the links")
    if role == "offload" and offloaded_calls(outcome.stdout + outcome.stderr) < measured["calls"]:
        raise Disqualified("not offloaded")
    return float(measured["overall_us" if row.sleep else "time_us"]) / 1e6


def _take_turn(network: Network, row: Row, score: Score, rules: Rules) -> None:
    contestant = score.contestant
    # Some MPIs hang in MPI_Finalize, after the JSON's last line.
    watch = Watch(rules.deadline_seconds, last_line="}" if contestant.mpi else None)
    network.settle()
    before = network.bytes_sent()
    outcome = contestant.run(network, _arguments(row, contestant, rules), row.ranks_per_host, watch)
    busiest = max(sent - before[arc] for arc, sent in network.bytes_sent().items())
    try:
        score.times.append(judge(row, contestant.role, outcome, busiest))
        note = f"{score.times[-1] * 1e6:,.2f} us"
    except Disqualified as reason:
        score.problem = str(reason)
        note = "\n    ".join([score.problem, *outcome.stderr.splitlines()[:5]])
    print(f"{row.name}: {contestant.name}: {note}", file=sys.stderr)


def run_row(network: Network, row: Row, contestants: list[Contestant], rules: Rules) -> Result:
    """The contestants take turns, so that a machine's changing speed is fair to all."""
    result = Result(row, [Score(contestant) for contestant in contestants])
    for _ in range(rules.rounds or (1 if row.rate else 5)):
        for score in result.scores:
            if not score.problem and not result.is_outrun(score):
                _take_turn(network, row, score, rules)
    return result


def run_rows(rows: list[Row], field_of: Callable[[Row], list[Contestant]],
             rules: Rules) -> list[Result]:
    results = []
    for (shape, rate), group in itertools.groupby(rows, lambda row: (row.shape, row.rate)):
        with Network(shape, rate) as network:
            network.start_daemons(BUILD)
            results += [run_row(network, row, field_of(row), rules) for row in group]
    return results
