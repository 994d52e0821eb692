"""The least time that a network's links allow a call."""
from collections.abc import Sequence
from functools import cache

from sweeping.cells import Cell
from sweeping.scenes import Scene
from testnet.shapes import Link, parse_rate

Cut = tuple[frozenset[int], int]  # the vertices on one side, and the links that leave them


def _distances(start: int, arcs: Sequence[Link]) -> dict[int, int]:
    hops = {start: 0}
    while further := {b: hops[a] + 1 for a, b in arcs if a in hops and b not in hops}:
        hops |= further
    return hops


@cache
def _cuts(scene: Scene) -> list[Cut]:
    """Single hosts, and all that is nearer to one end of a link: a subtree, or part of a grid."""
    arcs = [arc for a, b in scene.shape.links() for arc in ((a, b), (b, a))]
    vertices = frozenset(range(scene.shape.vertices))
    hops = {vertex: _distances(vertex, arcs) for vertex in vertices}
    sides = {frozenset([host]) for host in range(scene.shape.hosts)}
    sides |= {frozenset(v for v in vertices if hops[a][v] < hops[b][v]) for a, b in arcs}
    sides |= {vertices - side for side in sides}
    return [(side, sum(a in side and b not in side for a, b in arcs)) for side in sides]


def _leaving(cell: Cell, hosts: list[int], side: frozenset[int]) -> float:
    """What one group must send out of a side, as a multiple of the size."""
    inside = [rank for rank, host in enumerate(hosts) if host in side]
    outside = [rank for rank, host in enumerate(hosts) if host not in side]
    if not inside or not outside:
        return 0
    n, has_root = len(hosts), cell.root in inside

    def share(blocks: list[int]) -> float:
        """collbench makes variable blocks by turns 1.5 and 0.5 times the mean."""
        varies = cell.collective.endswith("v")
        return sum(1.5 - block % 2 if varies and block ^ 1 < n else 1 for block in blocks) / n

    scan = float(inside[0] < outside[-1])
    return {"barrier": 0, "bcast": has_root, "reduce": not has_root, "allreduce": 1,
            "scan": scan, "exscan": scan, "gather": share(inside) * (not has_root),
            "scatter": share(outside) * has_root, "allgather": share(inside),
            "reduce_scatter": share(outside),
            "alltoall": share([(a + b) % n for a in inside for b in outside]),
            }[cell.collective.removesuffix("v")]


def _mean_allreduce_load(scene: Scene, groups: list[list[int]]) -> float:
    """Where only hosts add, each element makes two trips for each host but one."""
    ports = sum(end < scene.shape.hosts for link in scene.shape.links() for end in link)
    return sum(2 * (len(set(hosts)) - 1) for hosts in groups) / ports


@cache
def limit_seconds(cell: Cell) -> float:
    """0 where the links set no limit."""
    scene, groups = cell.scene, cell.hosts_of_groups()
    if not scene.rate:
        return 0
    load = max(sum(_leaving(cell, hosts, side) for hosts in groups) / links
               for side, links in _cuts(scene))
    if cell.collective == "allreduce" and scene.shape.daemons == scene.shape.hosts:
        load = max(load, _mean_allreduce_load(scene, groups))
    return 8 * load * cell.size * scene.jobs / parse_rate(scene.rate)
