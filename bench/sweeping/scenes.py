"""The networks and placements of the sweep."""
from dataclasses import dataclass
from functools import cached_property

from comparison.rows import KIB, MIB
from testnet.shapes import Shape, parse_rate, parse_shape

AS_IT_IS = "true"


@dataclass(frozen=True)
class Scene:
    name: str
    shape_name: str
    rate: str | None  # None: the processor is the limit
    counts: tuple[int, ...] = (1,)  # ranks on each host, repeated as needed
    stated_rate: str | None = AS_IT_IS  # fabric.conf's link_rate
    jobs: int = 1
    sizes: tuple[int, int] = (4, 256 * MIB)

    @cached_property
    def shape(self) -> Shape:
        return parse_shape(self.shape_name)

    @property
    def ranks_per_host(self) -> list[int]:
        return [self.counts[host % len(self.counts)] for host in range(self.shape.hosts)]

    @cached_property
    def host_of_rank(self) -> list[int]:
        return [host for host, count in enumerate(self.ranks_per_host) for _ in range(count)]

    @property
    def ranks(self) -> int:
        return len(self.host_of_rank)

    @property
    def stated_bits_per_second(self) -> int | None:
        rate = self.rate if self.stated_rate == AS_IT_IS else self.stated_rate
        return parse_rate(rate) if rate else None

    def __str__(self) -> str:
        stated = f", link_rate {self.stated_rate or 'unset'}" * (self.stated_rate != AS_IT_IS)
        return (f"{self.shape_name}, {self.rate or 'unshaped'}{stated}, "
                f"{'/'.join(map(str, self.counts))} per host"
                + (f", {self.jobs} jobs" if self.jobs > 1 else ""))


BULK = (16 * KIB, 256 * MIB)  # where the stated rate changes a plan

SCENES = [
    Scene("host-2", "switched:1", None, (2,)),
    Scene("host-5", "switched:1", None, (5,)),
    Scene("host-huge", "switched:1", None, (2,), sizes=(256 * MIB, 256 * MIB)),
    Scene("cpu-pair", "switched:2", None),
    Scene("cpu-huge", "switched:2", None, sizes=(64 * MIB, 256 * MIB)),
    Scene("cpu-7", "switched:7", None),
    Scene("cpu-uneven", "switched:4", None, (4, 1, 5, 2)),
    Scene("switch", "switched:6", "500Mbit"),
    Scene("uneven", "switched:3", "500Mbit", (4, 1, 3)),
    Scene("torus", "torus:4x4", "100Mbit"),
    Scene("mesh", "mesh:3x3", "200Mbit"),
    Scene("cube", "torus:2x2x3", "100Mbit"),
    Scene("tree", "fat-tree:3x2", "200Mbit", (2, 1, 1)),
    Scene("no-rate", "torus:3x3", "100Mbit", stated_rate=None, sizes=BULK),
    Scene("wrong-rate", "mesh:2x3", "500Mbit", stated_rate="10Mbit", sizes=BULK),
    Scene("two-jobs", "torus:2x2", "200Mbit", jobs=2, sizes=(4 * KIB, 4 * MIB)),
]
