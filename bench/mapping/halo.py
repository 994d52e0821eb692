"""Profiles, maps and relaunches bench/halo on shaped links, by the commands of docs/mapping.md."""
import os
import random
import statistics
from dataclasses import dataclass

from testnet.mpi import Mpi
from testnet.network import BUILD, HOME, Network, on
from testnet.sandbox import NetworkError, Outcome, Watch

PROFILE, PLACEMENT = f"{HOME}/halo.profile", f"{HOME}/halo.placement"
WATCH = Watch(120, last_line="done")


@dataclass(frozen=True)
class Halo:
    """The network's daemons must be running."""

    network: Network
    mpi: Mpi
    rows: int
    columns: int
    border_bytes: int
    steps: int

    @property
    def ranks(self) -> int:
        return self.rows * self.columns

    @property
    def ranks_per_host(self) -> int:
        return self.ranks // self.network.shape.hosts

    def _command(self, steps: int) -> list[str]:
        return [str(word) for word in (BUILD / f"bench/halo-{self.mpi.name}", self.rows,
                                       self.columns, self.border_bytes, steps)]

    def default(self) -> float:
        """The seconds of one step, as from the two below."""
        outcome = self.mpi.run(self.network, self._command(self.steps), self.ranks_per_host,
                               watch=WATCH)
        return float(_output(outcome)[0])

    def scattered(self, seeds: int) -> float:
        """The median of several placements at random."""
        times = []
        for seed in range(seeds):
            hosts = [f"n{rank // self.ranks_per_host}" for rank in range(self.ranks)]
            random.Random(seed).shuffle(hosts)
            line = "rank {}={} slot=0-{}\n" if self.mpi.family == "openmpi" else "{1}:1\n"
            self.network.sandbox.path(PLACEMENT).write_text("".join(
                line.format(rank, host, len(os.sched_getaffinity(0)) - 1)
                for rank, host in enumerate(hosts)))
            times.append(self._relaunch(hosts))
        return statistics.median(times)

    def map(self) -> None:
        """Profiles one step, and writes the placement that mapped() runs on."""
        profiled = ["env", f"COLL_PROFILE={PROFILE}", f"{BUILD}/bin/coll-offload"]
        _output(self.mpi.run(self.network, profiled + self._command(1), self.ranks_per_host,
                             watch=WATCH))
        command = [f"{BUILD}/bin/collctl", "map", "--traffic", PROFILE,
                   "--ranks-per-host", str(self.ranks_per_host),
                   "--openmpi" if self.mpi.family == "openmpi" else "--hydra", PLACEMENT,
                   "--cores-per-host", str(len(os.sched_getaffinity(0))),
                   "--slurm", f"{HOME}/halo.hosts"]
        _output(self.network.sandbox.run([on(0, command)]))

    def mapped(self) -> float:
        return self._relaunch(self.network.sandbox.path(f"{HOME}/halo.hosts").read_text().split())

    def _relaunch(self, hosts: list[str]) -> float:
        seconds, *found, _ = _output(self.mpi.run_placed(
            self.network, PLACEMENT, self.ranks, self._command(self.steps), WATCH))
        if found != hosts:
            raise NetworkError(f"{self.mpi.title} put the ranks on {found}, not on {hosts}")
        return float(seconds)


def _output(outcome: Outcome) -> list[str]:
    if outcome.status:
        raise NetworkError(f"a command ended with status {outcome.status}:\n{outcome.stderr}")
    return outcome.stdout.split()
