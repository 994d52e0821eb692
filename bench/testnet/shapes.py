"""The cables and IP routes of a test network. Vertices are numbered as in fabric.conf."""
import math
import re
from abc import ABC, abstractmethod

VERTICES_MAX = 128

Link = tuple[int, int]


class Shape(ABC):
    """Hosts come first, then routers, then a passive switch if there is one."""

    hosts: int
    daemons: int
    vertices: int

    @abstractmethod
    def next_hop(self, here: int, host: int) -> int:
        """The neighbour to which `here` sends packets for `host`."""

    @abstractmethod
    def settings(self) -> str:
        """The inside of fabric.conf's topology group."""

    def links(self) -> list[Link]:
        """Each cable once, with its lower end first."""
        hops = {(here, self.next_hop(here, host))
                for here in range(self.vertices) for host in range(self.hosts) if here != host}
        return sorted({(min(hop), max(hop)) for hop in hops})


class Switched(Shape):
    def __init__(self, hosts: int) -> None:
        self.hosts = self.daemons = hosts
        self.vertices = hosts + 1

    def next_hop(self, here: int, host: int) -> int:
        return host if here == self.hosts else self.hosts

    def settings(self) -> str:
        return 'kind = "switched";'


class Grid(Shape):
    """A mesh or torus, routed in dimension order."""

    def __init__(self, kind: str, dims: list[int]) -> None:
        self.kind, self.dims = kind, dims
        self.hosts = self.daemons = self.vertices = math.prod(dims)

    def next_hop(self, here: int, host: int) -> int:
        stride = self.hosts
        for side in self.dims:
            stride //= side
            at, to = here // stride % side, host // stride % side
            if at != to:
                return here + ((at + self._step(at, to, side)) % side - at) * stride
        return here

    def _step(self, at: int, to: int, side: int) -> int:
        if self.kind == "mesh":
            return 1 if to > at else -1
        upward = (to - at) % side
        if 2 * upward == side:  # ties take turns, which loads both directions alike
            return -1 if at % 2 else 1
        return 1 if 2 * upward < side else -1

    def settings(self) -> str:
        return f'kind = "{self.kind}"; dims = {self.dims};'


class Tree(Shape):
    """A tree with a router at every switch, routed by D-Mod-K.

    A vertex of level l + 1 has down[l] children, each of which has up[l] parents.
    """

    def __init__(self, down: list[int], up: list[int]) -> None:
        self.down, self.up = down, up
        self.hosts = math.prod(down)
        self.places = [(level, subtree, replica) for level in range(len(down) + 1)
                       for subtree in range(math.prod(down[level:]))
                       for replica in range(math.prod(up[:level]))]
        self.daemons = self.vertices = len(self.places)

    def next_hop(self, here: int, host: int) -> int:
        level, subtree, replica = self.places[here]
        if host // math.prod(self.down[:level]) == subtree:
            level -= 1
            return self.places.index((level, host // math.prod(self.down[:level]),
                                      replica % math.prod(self.up[:level])))
        replicas = math.prod(self.up[:level])
        parent = host // replicas % self.up[level]
        return self.places.index((level + 1, subtree // self.down[level],
                                  replica + parent * replicas))

    def settings(self) -> str:
        return (f'kind = "fat-tree"; down = {self.down}; up = {self.up}; '
                f'routers = "n[{self.hosts}-{self.daemons - 1}]";')


def parse_shape(text: str) -> Shape:
    """Takes collrun's shapes, and tree:4x4 for a fat tree with one switch above each subtree."""
    match = re.fullmatch(r"(mesh|torus|fat-tree|tree|switched(?!.*x)):([1-9]\d*(?:x[1-9]\d*)*)",
                         text)
    if not match:
        raise ValueError(f"'{text}' is not a shape such as switched:8, mesh:4x4, torus:4x4, "
                         "fat-tree:4x4 or tree:4x4")
    kind, sides = match[1], [int(side) for side in match[2].split("x")]
    shape = _make(kind, sides) if math.prod(sides) <= VERTICES_MAX else None
    if shape is None or shape.vertices > VERTICES_MAX:
        raise ValueError(f"{text} is too large: the limit is {VERTICES_MAX} hosts and switches")
    return shape


def _make(kind: str, sides: list[int]) -> Shape:
    if kind == "switched":
        return Switched(sides[0])
    if kind == "tree":
        return Tree(sides, [1] * len(sides))
    if kind == "fat-tree":
        return Tree(sides, [1] + sides[:-1])
    return Grid(kind, sides)


def parse_rate(text: str) -> int:
    """Bits per second, from a rate such as 100Mbit."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([MG])bit", text, re.IGNORECASE)
    if not match or float(match[1]) < (1 if match[2] in "Mm" else 0.001):
        raise ValueError(f"'{text}' is not a rate such as 100Mbit or 2.5Gbit")
    return round(float(match[1]) * (1e6 if match[2].upper() == "M" else 1e9))
