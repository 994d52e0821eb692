"""A scene's seeded sequence of calls."""
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from sweeping.scenes import Scene

SEQUENCE_LENGTH = 2000

WITH_BLOCKS = [name + v for name in ("gather", "scatter", "allgather", "alltoall", "reduce_scatter")
               for v in ("", "v")]
COLLECTIVES = ["barrier", "bcast", "reduce", "allreduce", "scan", "exscan", *WITH_BLOCKS]
ROOTED = ("bcast", "reduce", "gather", "gatherv", "scatter", "scatterv")
REDUCING = ("reduce", "allreduce", "scan", "exscan", "reduce_scatter", "reduce_scatterv")

INTEGERS = {f"{sign}{bits}": bits // 8 for sign in "iu" for bits in (8, 16, 32, 64)}
FLOATS = {"f16": 2, "bf16": 2, "f32": 4, "f64": 8}
PAIRS = {"i32_loc": 8, "i64_loc": 16, "f32_loc": 8, "f64_loc": 16}
WIDTHS = INTEGERS | FLOATS | PAIRS
ARITHMETIC = ["sum", "prod", "min", "max", "avg"]
BITWISE = ["band", "bor", "bxor", "land", "lor", "lxor"]

# What MPI is given for a type or an operation that it lacks.
STAND_INS = {"f16": "i16", "bf16": "i16", "avg": "sum"}

T = TypeVar("T")


def format_size(size: int) -> str:
    for shift, unit in (20, "MiB"), (10, "KiB"):
        if size >> shift:
            return f"{size / (1 << shift):.4g} {unit}"
    return f"{size} B"


@dataclass(frozen=True)
class Cell:
    scene: Scene
    number: int
    collective: str
    size: int  # of a rank's largest buffer
    type: str = "f32"
    op: str = "sum"
    root: int = 0
    nonblocking: bool = False
    order: tuple[int, ...] = ()  # of the ranks, if they are shuffled
    groups: int = 1

    @property
    def name(self) -> str:
        return f"{self.scene.name}/{self.number}"

    def hosts_of_groups(self) -> list[list[int]]:
        """For each group, the host of each of its ranks."""
        hosts = [self.scene.host_of_rank[rank] for rank in self.order or range(self.scene.ranks)]
        size = len(hosts) // self.groups
        return [hosts[first:first + size] for first in range(0, len(hosts), size)]

    def arguments(self, for_mpi: bool = False) -> list[str]:
        """For collbench."""
        type_, op = (STAND_INS.get(name, name) if for_mpi else name
                     for name in (self.type, self.op))
        words = f"{self.collective} -b {self.size} -e {self.size} -d {type_} -o {op} -r {self.root}"
        return [*words.split(), "-g", str(self.groups), *["--nonblocking"] * self.nonblocking,
                *["--order", ",".join(map(str, self.order))] * bool(self.order)]

    def __str__(self) -> str:
        notes = [(format_size(self.size), self.collective != "barrier"),
                 (f"{self.type} {self.op}", (self.type, self.op) != ("f32", "sum")),
                 (f"root {self.root}", self.root), ("shuffled", self.order),
                 (f"{self.groups} groups", self.groups > 1)]
        return ", ".join(["i" * self.nonblocking + self.collective,
                          *(note for note, applies in notes if applies)])


def _deck(cards: Sequence[T], chance: random.Random) -> Iterator[T]:
    """Deals every card once before any comes again."""
    while True:
        yield from chance.sample(cards, len(cards))


def _operations(type_: str) -> list[str]:
    return ["minloc", "maxloc"] if type_ in PAIRS else ARITHMETIC + BITWISE * (type_ in INTEGERS)


def _draw(scene: Scene, chance: random.Random) -> Iterator[Cell]:
    least, most = scene.sizes
    collectives = _deck(COLLECTIVES[least > 4:] + ["allreduce", "bcast"], chance)
    sizes = _deck([4**n for n in range(1, 15) if least <= 4**n <= most], chance)
    types = _deck([*WIDTHS, *["f32"] * 8], chance)
    divisors = [n for n in (2, 3, 4) if scene.ranks % n == 0 and scene.ranks > n]
    for number in range(SEQUENCE_LENGTH):
        collective = next(collectives)
        groups = chance.choice(divisors) if divisors and chance.random() < 0.2 else 1
        ranks = scene.ranks // groups
        type_ = next(types) if collective in REDUCING else "f32"
        unit = WIDTHS[type_] * (ranks if collective in WITH_BLOCKS else 1)
        count = max(next(sizes) // unit, 1)
        if count > 1 and least < most and chance.random() < 0.5:
            count = chance.randrange(count // 4, count) | 1
        shuffled = scene.shape.hosts > 1 and scene.ranks > 2 and chance.random() < 0.3
        yield Cell(scene, number, collective, 4 if collective == "barrier" else count * unit, type_,
                   "sum" if type_ == "f32" else chance.choice(_operations(type_)),
                   chance.randrange(ranks) if collective in ROOTED else 0, chance.random() < 0.3,
                   tuple(chance.sample(range(scene.ranks), scene.ranks)) if shuffled else (),
                   groups)


@cache
def sequence(scene: Scene, seed: int) -> list[Cell]:
    return list(_draw(scene, random.Random(f"{scene.name} {seed}")))
