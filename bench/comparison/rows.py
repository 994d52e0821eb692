"""The settings in which libcoll is compared, and what it aims for in each."""
from dataclasses import dataclass
from fnmatch import fnmatchcase

from testnet.shapes import parse_rate, parse_shape

KIB, MIB = 1 << 10, 1 << 20
SHARE_GOAL = 0.85  # of the links' limit


@dataclass(frozen=True)
class Row:
    name: str
    shape: str
    rate: str | None  # None: the CPU is the limit
    ranks_per_host: int
    collective: str
    size: int  # of a rank's largest buffer
    load: float  # the least that any algorithm puts on its busiest link, as a multiple of the size
    goal: float = 0  # times as fast as the fastest peer, where the CPU is the limit
    memory: str = "malloc"  # libcoll's; the peers always use malloc
    sleep: float = 0  # seconds between the start of a non-blocking call and the wait
    goal_seconds: float = 0  # for a row with a sleep

    @property
    def hosts(self) -> int:
        return parse_shape(self.shape).hosts

    @property
    def limit_seconds(self) -> float | None:
        return 8 * self.load * self.size / parse_rate(self.rate) if self.rate else None

    @property
    def setting(self) -> str:
        """Rows with the same setting share a network."""
        return f"{self.shape}, {self.rate or 'unshaped'}"


def _ring(hosts: int) -> float:
    """The share of a buffer that is other hosts' blocks."""
    return (hosts - 1) / hosts


def _torus(collective: str, load: float) -> Row:
    return Row(f"link/torus/{collective}", "torus:4x4", "100Mbit", 1, collective, 2 * MIB, load)


def _unshaped(hosts: int, ranks: int, label: str, size: int, goal: float,
              memory: str = "malloc") -> Row:
    return Row(f"cpu/{hosts}x{ranks}/{label}", f"switched:{hosts}", None, ranks, "allreduce", size,
               2 * _ring(hosts), goal, memory)


# A host of the torus has four links, and an alltoall's blocks cross two links on average.
ROWS = [
    _torus("allreduce", 2 * _ring(16) / 4),
    _torus("bcast", 1 / 4),
    _torus("reduce", 1 / 4),
    _torus("allgather", _ring(16) / 4),
    _torus("reduce_scatter", _ring(16) / 4),
    _torus("gather", _ring(16) / 4),
    _torus("alltoall", 2 / 4),
    Row("link/tree/allreduce", "tree:4x4", "200Mbit", 1, "allreduce", 2 * MIB, 1),
    Row("link/router/allreduce", "tree:8", "500Mbit", 1, "allreduce", 4 * MIB, 1),
    Row("link/switch/allreduce", "switched:8", "500Mbit", 1, "allreduce", 4 * MIB, 2 * _ring(8)),
    Row("link/4x4/allreduce", "switched:4", "500Mbit", 4, "allreduce", 4 * MIB, 2 * _ring(4)),
    Row("link/4x4/reduce_scatter", "switched:4", "500Mbit", 4, "reduce_scatter", 4 * MIB, _ring(4)),
    Row("overlap", "switched:4", "500Mbit", 1, "allreduce", 4 * MIB, 2 * _ring(4),
        sleep=0.1, goal_seconds=0.115),
    _unshaped(1, 2, "8B", 8, 2),
    _unshaped(1, 2, "4K", 4 * KIB, 1.7),
    _unshaped(1, 2, "256K", 256 * KIB, 1.8),
    _unshaped(1, 2, "256K-shared", 256 * KIB, 5, "coll"),
    _unshaped(1, 2, "16M", 16 * MIB, 1.4),
    _unshaped(1, 2, "16M-shared", 16 * MIB, 2, "coll"),
    _unshaped(8, 1, "64B", 64, 1.1),
    _unshaped(2, 1, "16M", 16 * MIB, 1),
    _unshaped(4, 4, "64B", 64, 3),
    _unshaped(4, 8, "64B", 64, 5),
    _unshaped(4, 4, "16M", 16 * MIB, 2),
]


def choose_rows(patterns: list[str]) -> list[Row]:
    """A pattern is a name, its first parts, or a glob."""
    def matches(row: Row, pattern: str) -> bool:
        return fnmatchcase(row.name, pattern) or fnmatchcase(row.name, pattern.rstrip("/") + "/*")

    for pattern in patterns:
        if not any(matches(row, pattern) for row in ROWS):
            raise ValueError(f"no row matches '{pattern}'; --list names them")
    return [row for row in ROWS if any(matches(row, pattern) for pattern in patterns)]
