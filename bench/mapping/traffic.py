"""Traffic matrices, made here so that collctl reads them as it would a user's."""
import itertools
import math
import random
from collections import defaultdict
from collections.abc import Sequence

Flows = list[tuple[int, int, int]]  # source, destination, bytes


def ranks_of(flows: Flows) -> int:
    return 1 + max(max(source, destination) for source, destination, _ in flows)


def as_text(flows: Flows) -> str:
    return "".join(f"{source} {destination} {size}\n" for source, destination, size in flows)


def lattice(sides: Sequence[int], periodic: bool, steps: Sequence[Sequence[int]] = ()) -> Flows:
    """One byte to each neighbour, by default across the faces. The last dimension runs fastest."""
    steps = steps or [step for step in around(len(sides)) if step.count(0) == len(sides) - 1]
    number = {point: rank for rank, point in enumerate(itertools.product(*map(range, sides)))}
    flows = []
    for point, step in itertools.product(number, steps):
        other = tuple((x + dx) % side if periodic else x + dx
                      for x, dx, side in zip(point, step, sides))
        if other in number and other != point:
            flows.append((number[point], number[other], 1))
    return flows


def around(dimensions: int) -> list[tuple[int, ...]]:
    return [step for step in itertools.product((-1, 0, 1), repeat=dimensions) if any(step)]


def nas(name: str, ranks: int) -> Flows:
    """For a number of ranks that is an even power of two."""
    side, bits = math.isqrt(ranks), ranks.bit_length() - 1
    if name == "cg":
        rows = [(rank, rank ^ 1 << i, 1) for rank in range(ranks) for i in range(bits // 2)]
        return rows + [(a * side + b, b * side + a, 1)
                       for a, b in itertools.permutations(range(side), 2)]
    if name == "bt":
        return lattice([side, side], True, [step for step in around(2) if abs(sum(step)) < 2])
    if name == "lu":
        return lattice([side, side], False)
    x, y = bits // 3, (bits - bits // 3) // 2
    return lattice([1 << bits - x - y, 1 << y, 1 << x], True)


def unstructured(ranks: int, dimensions: int, seed: int) -> Flows:
    """Random points that send more to closer ones, like the parts of an unstructured mesh."""
    generator = random.Random(seed)
    side = (ranks / 3) ** (1 / dimensions)
    cells = defaultdict(list)
    for rank in range(ranks):
        point = [generator.random() * side for _ in range(dimensions)]
        cells[tuple(map(int, point))].append((rank, point))
    flows = []
    for cell, step in itertools.product(cells, [(0,) * dimensions, *around(dimensions)]):
        others = cells.get(tuple(x + dx for x, dx in zip(cell, step)), [])
        flows += [(a, b, math.ceil(20 * (1 - math.dist(here, there))))
                  for (a, here), (b, there) in itertools.product(cells[cell], others)
                  if a != b and math.dist(here, there) < 1]
    return flows + [(ranks - 1, ranks - 1, 0)]


def scattered(ranks: int, seed: int) -> Flows:
    """Each rank sends to three others at random."""
    generator = random.Random(seed)
    return [(rank, (rank + generator.randrange(1, ranks)) % ranks, generator.randrange(1, 20))
            for rank in range(ranks) for _ in range(3)]


def shuffled(flows: Flows, seed: int) -> Flows:
    label = list(range(ranks_of(flows)))
    random.Random(seed).shuffle(label)
    return [(label[source], label[destination], size) for source, destination, size in flows]


def named(name: str, seed: int = 1) -> Flows:
    """Such as "cg:64", "stencil:8x8,periodic,corners", "mesh3d:512" or "random:64"."""
    kind, _, rest = name.partition(":")
    sizes, *traits = rest.split(",")
    sides = [int(side) for side in sizes.split("x")]
    if kind == "stencil":
        return lattice(sides, "periodic" in traits, around(len(sides)) * ("corners" in traits))
    if kind in ("mesh2d", "mesh3d"):
        return unstructured(sides[0], int(kind[4]), seed)
    return scattered(sides[0], seed) if kind == "random" else nas(kind, sides[0])
