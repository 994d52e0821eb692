"""Who runs in a row: libcoll, and each MPI by default, tuned, and on the fabric."""
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from comparison.rows import KIB, Row
from testnet.mpi import Mpi, is_crowded
from testnet.network import BUILD, ROOT, Network
from testnet.sandbox import Outcome, Watch

LARGE = 64 * KIB  # from here on, a peer is tuned for bandwidth
SEGMENT = str(32 * KIB)

# By the numbers of Open MPI's "tuned" component: rings, pipelines, linear gather, pairwise.
OPEN_MPI_ALGORITHMS = {"allreduce": 4, "bcast": 3, "reduce": 3, "allgather": 4,
                       "reduce_scatter": 3, "gather": 1, "alltoall": 2}

# MPICH has its rings and pipelines among the non-blocking algorithms, which "nb" selects.
MPICH_ALGORITHMS = {
    "allreduce": {"ALLREDUCE_INTRA_ALGORITHM": "nb", "IALLREDUCE_INTRA_ALGORITHM": "tsp_ring"},
    "bcast": {"BCAST_INTRA_ALGORITHM": "nb", "IBCAST_INTRA_ALGORITHM": "tsp_ring",
              "IBCAST_RING_CHUNK_SIZE": SEGMENT},
    "reduce": {"REDUCE_INTRA_ALGORITHM": "nb", "IREDUCE_INTRA_ALGORITHM": "tsp_ring",
               "IREDUCE_RING_CHUNK_SIZE": SEGMENT},
    "allgather": {"ALLGATHER_INTRA_ALGORITHM": "ring"},
    "reduce_scatter": {"REDUCE_SCATTER_INTRA_ALGORITHM": "pairwise"},
    "gather": {"GATHER_INTRA_ALGORITHM": "nb", "IGATHER_INTRA_ALGORITHM": "tsp_tree",
               "IGATHER_TREE_KVAL": "16"},
    "alltoall": {"ALLTOALL_INTRA_ALGORITHM": "scattered"},
}


@dataclass(frozen=True)
class Contestant:
    name: str
    role: str  # "libcoll", "offload" or "peer"
    command: list[str]
    mpi: Mpi | None = None
    env: dict[str, str] = field(default_factory=dict)

    def run(self, network: Network, arguments: list[str], ranks_per_host: int | Sequence[int],
            watch: Watch) -> Outcome:
        command = self.command + arguments
        if self.mpi:
            return self.mpi.run(network, command, ranks_per_host, self.env, watch)
        return network.run_ranks(command, ranks_per_host, self.env, watch)


class Need(NamedTuple):
    """What a peer is tuned for."""

    hosts: int
    ranks: int
    large: bool
    overlap: bool = False


def _tune_open_mpi(need: Need) -> dict[str, str]:
    ring_without_blocking = {"coll_libnbc_iallreduce_algorithm": "1"}
    if need.overlap:
        return ring_without_blocking
    if need.hosts == 1:
        return {"coll_ucc_enable": "1", "coll_ucc_priority": "100"}
    if not need.large:
        return {"coll_han_priority": "100"} if need.ranks > need.hosts else {}
    return {"coll_tuned_use_dynamic_rules": "1", "coll_tuned_priority": "100",
            **{f"coll_tuned_{name}_algorithm": str(n) for name, n in OPEN_MPI_ALGORITHMS.items()},
            **{f"coll_tuned_{name}_algorithm_segmentsize": SEGMENT for name in ("bcast", "reduce")},
            **ring_without_blocking}


def _tune_mpich(need: Need) -> dict[str, str]:
    if need.overlap:
        return {"ASYNC_PROGRESS": "1"}
    if need.hosts == 1:
        return {"ALLREDUCE_POSIX_INTRA_ALGORITHM": "release_gather"}
    if not need.large:  # its shared-memory collectives never yield the core
        return {"DEVICE_COLLECTIVES": "none"} if need.ranks > need.hosts else {}
    return {"DEVICE_COLLECTIVES": "none",
            **{name: value for each in MPICH_ALGORITHMS.values() for name, value in each.items()}}


def tuning(family: str, need: Need) -> dict[str, str]:
    if family == "openmpi":
        return {f"OMPI_MCA_{name}": value for name, value in _tune_open_mpi(need).items()}
    return {f"MPIR_CVAR_{name}": value for name, value in _tune_mpich(need).items()}


def _mpibench(mpi: Mpi) -> Path:
    return BUILD / f"bench/mpibench-{mpi.name}"


def build_mpibench(mpi: Mpi) -> None:
    subprocess.run(["make", "-s", "-C", ROOT, f"BUILD={BUILD}", f"MPICC={mpi.mpicc}",
                    _mpibench(mpi)], stdout=2, check=True)


def libcoll(memory: str = "malloc") -> Contestant:
    return Contestant("libcoll", "libcoll", [f"{BUILD}/bin/collbench", "-m", memory])


def plain(mpi: Mpi) -> Contestant:
    return Contestant(mpi.title, "peer", [str(_mpibench(mpi))], mpi)


def tuned(mpi: Mpi, need: Need) -> Contestant:
    return replace(plain(mpi), name=f"{mpi.title}, tuned", env=tuning(mpi.family, need))


def adapted(mpi: Mpi) -> Contestant:
    return Contestant(f"{mpi.title} + coll-offload", "offload",
                      [f"{BUILD}/bin/coll-offload", *plain(mpi).command], mpi, {"COLL_STATS": "1"})


def is_usable(mpi: Mpi, ranks: int) -> bool:
    """Otherwise its turns take long, and only time the scheduler."""
    return mpi.can_yield or not is_crowded(ranks)


def contestants(row: Row, mpis: list[Mpi]) -> list[Contestant]:
    need = Need(row.hosts, row.hosts * row.ranks_per_host, row.size >= LARGE, bool(row.sleep))
    entries = [libcoll(row.memory)]
    for mpi in mpis:
        entries.append(plain(mpi))
        if is_usable(mpi, need.ranks):
            entries += [tuned(mpi, need)] if tuning(mpi.family, need) else []
            entries += [adapted(mpi)] if (BUILD / "bin/coll-offload").exists() else []
    return entries
