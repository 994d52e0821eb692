"""Who runs in a row: libcoll, and each MPI by default, tuned, and on the fabric."""
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from comparison.rows import KIB, Row
from testnet.mpi import Mpi, is_crowded
from testnet.network import BUILD, ROOT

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


def _tune_open_mpi(row: Row) -> dict[str, str]:
    if row.sleep:
        return {"coll_libnbc_iallreduce_algorithm": "1"}  # ring
    if row.hosts == 1:
        return {"coll_ucc_enable": "1", "coll_ucc_priority": "100"}
    if row.size < 64 * KIB:
        return {"coll_han_priority": "100"} if row.ranks_per_host > 1 else {}
    tuned = f"coll_tuned_{row.collective}_algorithm"
    settings = {"coll_tuned_use_dynamic_rules": "1", "coll_tuned_priority": "100",
                tuned: str(OPEN_MPI_ALGORITHMS[row.collective])}
    if row.collective in ("bcast", "reduce"):
        settings[f"{tuned}_segmentsize"] = SEGMENT
    return settings


def _tune_mpich(row: Row) -> dict[str, str]:
    if row.sleep:
        return {"ASYNC_PROGRESS": "1"}
    if row.hosts == 1:
        return {"ALLREDUCE_POSIX_INTRA_ALGORITHM": "release_gather"}
    if row.size < 64 * KIB:  # its shared-memory collectives never yield the core
        return {"DEVICE_COLLECTIVES": "none"} if row.ranks_per_host > 1 else {}
    return {"DEVICE_COLLECTIVES": "none", **MPICH_ALGORITHMS[row.collective]}


def _tuning(mpi: Mpi, row: Row) -> dict[str, str]:
    if mpi.family == "openmpi":
        return {f"OMPI_MCA_{name}": value for name, value in _tune_open_mpi(row).items()}
    return {f"MPIR_CVAR_{name}": value for name, value in _tune_mpich(row).items()}


def _mpibench(mpi: Mpi) -> Path:
    return BUILD / f"bench/mpibench-{mpi.name}"


def build_mpibench(mpi: Mpi) -> None:
    subprocess.run(["make", "-s", "-C", ROOT, f"BUILD={BUILD}", f"MPICC={mpi.mpicc}",
                    _mpibench(mpi)], stdout=2, check=True)


def contestants(row: Row, mpis: list[Mpi]) -> list[Contestant]:
    offload = BUILD / "bin/coll-offload"
    entries = [Contestant("libcoll", "libcoll", [f"{BUILD}/bin/collbench", "-m", row.memory])]
    for mpi in mpis:
        program = [str(_mpibench(mpi))]
        entries.append(Contestant(mpi.title, "peer", program, mpi))
        if is_crowded(row.hosts * row.ranks_per_host) and not mpi.can_yield:
            continue  # more turns would take long, and only time the scheduler
        if tuning := _tuning(mpi, row):
            entries.append(Contestant(f"{mpi.title}, tuned", "peer", program, mpi, tuning))
        if offload.exists():
            entries.append(Contestant(f"{mpi.title} + coll-offload", "offload",
                                      [str(offload), *program], mpi, {"COLL_STATS": "1"}))
    return entries
