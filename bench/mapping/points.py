"""Each point measures one thing, and returns its table as Markdown."""
import itertools
import statistics
from collections.abc import Callable

from comparison.report import format_time, table
from mapping import mappers, traffic
from mapping.halo import Halo
from mapping.mappers import Machine
from testnet.mpi import find_mpi
from testnet.network import BUILD, Network

NAS_SHAPES = ["torus:8x8", "torus:4x4x4", "fat-tree:4x4x4"]
NAS_PATTERNS = ["cg:64", "bt:64", "lu:64", "mg:64"]
SHUFFLES = 3

OTHERS = [
    ("torus:16x16x16", "cg:4096"), ("torus:16x16x16", "bt:4096"), ("torus:64x64", "mg:4096"),
    ("torus:16x16x16", "stencil:16x16x16,corners"), ("torus:16x16x16", "mesh3d:4096"),
    ("torus:8x8x8", "cg:4096"), ("torus:8x8x8", "stencil:10x10"), ("torus:16x16", "random:256"),
    ("mesh:12x12", "stencil:12x12,periodic"), ("mesh:8x8", "mesh2d:1024"),
    ("fat-tree:16x16x16", "bt:4096"), ("fat-tree:16x16x16", "mesh2d:4096"),
    ("fat-tree:16x16x16", "random:4096"), ("fat-tree:8x8", "stencil:10x8x8"),
]

SIZES = [
    ("torus:16x16x16", "stencil:64x64"), ("torus:32x32x40", "stencil:256x160"),
    ("torus:16x16x16", "mesh3d:4096"), ("torus:32x32x40", "mesh3d:40960"),
]

HALO_NETWORK, HALO_RATE = "torus:4x4", "100Mbit"
HALO_GRIDS = [(4, 4), (2, 8), (8, 4)]
BORDER_BYTES, STEPS, SCATTERINGS = 256 << 10, 6, 3


def costs(shape: str, flows: traffic.Flows) -> tuple[int, int, int]:
    """The hop-bytes of the default order, of Scotch and of collctl."""
    machine = Machine(shape)
    return (machine.hop_bytes(flows, mappers.default_order(machine, flows)),
            machine.hop_bytes(flows, mappers.scotch(machine, flows)),
            machine.hop_bytes(flows, mappers.collctl(machine, flows).placement))


def nas() -> str:
    lines, savings = [], []
    for shape, pattern in itertools.product(NAS_SHAPES, NAS_PATTERNS):
        flows = traffic.named(pattern)
        plain = costs(shape, flows)
        mixed = [costs(shape, traffic.shuffled(flows, seed)) for seed in range(SHUFFLES)]
        lines.append([shape, pattern, *map(str, plain),
                      *(", ".join(str(row[column]) for row in mixed) for column in (1, 2))])
        if shape.startswith("torus"):
            savings.append((1 - plain[2] / plain[1],
                            statistics.mean(1 - ours / theirs for _, theirs, ours in mixed)))
    in_order, shuffled = map(statistics.mean, zip(*savings))
    return (table(["Shape", "Pattern", "Default", "Scotch", "collctl", "Scotch, shuffled",
                   "collctl, shuffled"], lines)
            + f"\nOn the tori collctl averages {in_order:.1%} below Scotch, and {shuffled:.1%} "
            "with shuffled labels.\n")


def others() -> str:
    lines = []
    for shape, pattern in OTHERS:
        flows = traffic.shuffled(traffic.named(pattern), 0)
        default, theirs, ours = costs(shape, flows)
        lines.append([shape, pattern, str(Machine(shape).ranks_per_host(flows)), str(default),
                      str(theirs), str(ours), f"{1 - ours / theirs:.1%}"])
    return table(["Shape", "Pattern", "Ranks a node", "Default", "Scotch", "collctl",
                  "Below Scotch"], lines)


def size() -> str:
    lines = []
    for shape, pattern in SIZES:
        flows = traffic.shuffled(traffic.named(pattern), 0)
        mapped = mappers.collctl(Machine(shape), flows)
        lines.append([shape, pattern, f"{traffic.ranks_of(flows):,}", f"{len(flows):,}",
                      f"{mapped.cpu_seconds:.1f} s", f"{mapped.peak_mib:.0f} MiB"])
    return table(["Shape", "Pattern", "Ranks", "Flows", "Processor time", "Peak memory"], lines)


def halo() -> str:
    lines = []
    with Network(HALO_NETWORK, HALO_RATE) as network:
        network.start_daemons(BUILD)
        for rows, columns in HALO_GRIDS:
            job = Halo(network, find_mpi("openmpi"), rows, columns, BORDER_BYTES, STEPS)
            scattered, default = job.scattered(SCATTERINGS), job.default()
            job.map()
            mapped = job.mapped()
            lines.append([f"{rows}x{columns}", str(job.ranks_per_host),
                          *map(format_time, (scattered, default, mapped)),
                          f"{scattered / mapped:.2f}x", f"{default / mapped:.2f}x"])
    return table(["Ranks", "On a node", "Scattered", "Default order", "Mapped",
                  "Gain over scattered", "Gain over default"], lines)


POINTS: dict[str, Callable[[], str]] = {"nas": nas, "others": others, "size": size, "halo": halo}
