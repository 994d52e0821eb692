"""Runs collctl map and Scotch on one input, and prices their placements alike."""
import json
import math
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mapping.traffic import Flows, as_text, ranks_of
from testnet.network import BUILD


class Machine:
    """A mesh, torus or fat tree, from a shape such as torus:8x8."""

    def __init__(self, shape: str) -> None:
        self.shape = shape
        self.kind, sides = shape.split(":")
        self.sides = [int(side) for side in sides.split("x")]
        self.hosts = math.prod(self.sides)

    def distance(self, a: int, b: int) -> int:
        links = 0
        for side in self.sides if self.kind == "fat-tree" else reversed(self.sides):
            apart = abs(a % side - b % side)
            links += {"fat-tree": 2 * (a != b), "mesh": apart,
                      "torus": min(apart, side - apart)}[self.kind]
            a, b = a // side, b // side
        return links

    def hop_bytes(self, flows: Flows, placement: Sequence[int]) -> int:
        return sum(size * self.distance(placement[a], placement[b]) for a, b, size in flows)

    def ranks_per_host(self, flows: Flows) -> int:
        return math.ceil(ranks_of(flows) / self.hosts)

    def scotch_target(self) -> str:
        if self.kind == "fat-tree":
            return f"tleaf {len(self.sides)} " + " ".join(f"{n} 2" for n in reversed(self.sides))
        return f"{self.kind}{len(self.sides)}D " + " ".join(map(str, reversed(self.sides)))


@dataclass(frozen=True)
class Mapped:
    placement: list[int]
    cpu_seconds: float
    peak_mib: float


def default_order(machine: Machine, flows: Flows) -> list[int]:
    each = machine.ranks_per_host(flows)
    return [rank // each for rank in range(ranks_of(flows))]


def collctl(machine: Machine, flows: Flows, *options: str) -> Mapped:
    each = machine.ranks_per_host(flows)
    with tempfile.NamedTemporaryFile("r") as usage:
        output = subprocess.run(
            ["time", "--format", "%U %S %M", "--output", usage.name, str(BUILD / "bin/collctl"),
             "--json", "map", "--topology", machine.shape, "--traffic", "-",
             "--ranks-per-host", str(each), *options],
            input=as_text(flows), stdout=subprocess.PIPE, text=True, check=True).stdout
        user, system, kib = map(float, usage.read().split())
    placement = json.loads(output)["placement"]
    if max(Counter(placement).values()) > each:
        raise ValueError(f"collctl put more than {each} ranks on a host of {machine.shape}")
    return Mapped(placement, user + system, kib / 1024)


def _scotch_graph(flows: Flows) -> str:
    weights: list[Counter[int]] = [Counter() for _ in range(ranks_of(flows))]
    for a, b, size in flows:
        if a != b:
            weights[a][b] += size
            weights[b][a] += size
    rows = [" ".join([str(len(row)), *(f"{row[other]} {other}" for other in sorted(row))])
            for row in weights]
    return "\n".join(["0", f"{len(weights)} {sum(map(len, weights))}", "0 010", *rows, ""])


def scotch(machine: Machine, flows: Flows) -> list[int]:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "graph").write_text(_scotch_graph(flows))
        Path(directory, "target").write_text(machine.scotch_target() + "\n")
        subprocess.run(["scotch_gmap", "-Cd", "-b0", "graph", "target", "map"], cwd=directory,
                       check=True)
        numbers = [int(word) for word in Path(directory, "map").read_text().split()]
    return [host for _, host in sorted(zip(numbers[1::2], numbers[2::2]))]
