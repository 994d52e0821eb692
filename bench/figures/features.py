"""Sections that time libcoll against itself: wider partial results, and more rails."""
import json

from comparison.contest import measurements
from comparison.report import format_time, table
from comparison.rows import MIB
from figures.context import Context
from testnet.network import BUILD, Network
from testnet.sandbox import NetworkError

RAIL_BITS_PER_SECOND = 500_000_000


def _seconds(network: Network, collective: str, size: int, *options: str) -> float:
    outcome = network.run_ranks([f"{BUILD}/bin/collbench", collective, *options,
                                 *f"-b {size} -e {size} -p out -n 12 -w 2 --json".split()])
    if outcome.status:
        raise NetworkError(f"collbench failed:\n{outcome.stderr}")
    return float(measurements(outcome.stdout)[0]["time_us"]) / 1e6


def _time_and_traffic(network: Network, collective: str, datatype: str,
                      op: str) -> tuple[float, int]:
    before = sum(network.bytes_sent().values())
    seconds = _seconds(network, collective, 2 * MIB, "-d", datatype, "-o", op)
    return seconds, sum(network.bytes_sent().values()) - before


def reproducible(_: Context) -> str:
    lines = []
    with Network("torus:4x4", "100Mbit") as network:
        network.start_daemons(BUILD)
        network.settle()
        for call in [("allreduce", "f32"), ("reduce_scatter", "f32"), ("reduce", "f32"),
                     ("reduce", "f64")]:
            plain, plain_bytes = _time_and_traffic(network, *call, "sum")
            exact, exact_bytes = _time_and_traffic(network, *call, "sum_reproducible")
            lines.append([", ".join(call), format_time(plain), format_time(exact),
                          f"{exact / plain:.2f}x", f"{exact_bytes / plain_bytes:.2f}x"])
    return table(["2 MiB on the 4x4 torus", "`sum`", "`sum_reproducible`", "Cost",
                  "Bytes on the wire"], lines)


def rails(_: Context) -> str:
    def line(count: int) -> list[str]:
        size = 8 * MIB
        with Network("switched:2", f"{RAIL_BITS_PER_SECOND / 1e6:g}Mbit") as network:
            networks = [network.add_rail(number) for number in range(count)]
            network.stated_bits_per_second = count * RAIL_BITS_PER_SECOND
            network.start_daemons(BUILD, f"networks = {json.dumps(networks)};\n")
            network.settle()
            times = [_seconds(network, collective, size) for collective in ("allreduce", "bcast")]
        limit = 8 * size / (count * RAIL_BITS_PER_SECOND)
        return [str(count), format_time(limit),
                *(f"{format_time(seconds)}, {limit / seconds:.0%}" for seconds in times)]

    return table(["Rails", "Limit", "allreduce", "bcast"], [line(count) for count in (1, 2, 4)])
