"""What the benchmarks' commands share."""
import argparse
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from applications import WrongResult
from comparison.contestants import build_mpibench
from testnet.mpi import Mpi, debian_mpis, find_mpi
from testnet.sandbox import NetworkError
from testnet.vm_image import GuestError

INTERRUPTED = 130


def positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def minutes(text: str) -> float:
    if not 0 < float(text) <= 24 * 60:
        raise argparse.ArgumentTypeError(f"'{text}' is not above 0 and within a day")
    return float(text)


def add_peers_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--mpi", metavar="WHICH", action="append",
                        help="a peer: openmpi, mpich, an installation's prefix, or none; "
                             "may be repeated (default: Debian's, where installed)")


def chosen_peers(options: argparse.Namespace) -> list[Mpi]:
    """Builds the benchmark for each."""
    mpis = ([find_mpi(which) for which in options.mpi if which != "none"] if options.mpi
            else debian_mpis())
    for mpi in mpis:
        build_mpibench(mpi)
    return mpis


def guarded(work: Callable[[], int]) -> int:
    """The exit status of the work, with a sentence in place of a traceback."""
    try:
        return work()
    except (ValueError, OSError, NetworkError, GuestError, WrongResult,
            subprocess.SubprocessError) as error:
        print(f"{Path(sys.argv[0]).name}: {error}", file=sys.stderr)
        return 2 if isinstance(error, ValueError) else 1
    except KeyboardInterrupt:
        return INTERRUPTED
