"""Two real MPI applications, from Debian's lammps and hpcc: how to run them, and judge them."""
import math
import re
import shutil
from pathlib import Path

HERE = Path(__file__).resolve().parent


class WrongResult(Exception):
    """An application's output does not bear checking."""


def offloaded_calls(output: str) -> int:
    """From the report of COLL_STATS=1."""
    report = re.search(r"^coll: (\d+) calls offloaded", output, re.MULTILINE)
    return int(report[1]) if report else 0


def lammps_command(cells: int = 6, steps: int = 50) -> list[str]:
    """There are cells^3 atoms."""
    return ["lmp", "-in", str(HERE / "salt.lmp"), "-log", "none", "-nocite",
            "-var", "cells", str(cells), "-var", "steps", str(steps)]


def _thermodynamics(output: str) -> list[float]:
    table = re.search(r"^ *Step .*?\n(.*?)^Loop time", output, re.MULTILINE | re.DOTALL)
    if not table:
        raise WrongResult("LAMMPS printed no thermodynamic table")
    return [float(word) for word in table[1].split()]


def check_lammps(output: str, reference: str) -> None:
    """Sums in another order differ in the last bits, and the dynamics slowly amplify that."""
    got, wanted = _thermodynamics(output), _thermodynamics(reference)
    if len(got) != len(wanted):
        raise WrongResult(f"LAMMPS printed {len(got)} numbers instead of {len(wanted)}")
    for ours, theirs in zip(got, wanted):
        if not math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=1e-9):
            raise WrongResult(f"LAMMPS printed {ours} instead of {theirs}")


def hpcc_command(directory: Path) -> list[str]:
    """Readies the directory, where hpcc reads and writes."""
    shutil.copy(HERE / "hpccinf.txt", directory)
    (directory / "hpccoutf.txt").unlink(missing_ok=True)
    return ["env", f"--chdir={directory}", "hpcc"]


def check_hpcc(directory: Path) -> None:
    report = (directory / "hpccoutf.txt").read_text()
    summary = dict(re.findall(r"^(\w+)=(.*)$", report, re.MULTILINE))
    if summary.get("Success") != "1" or "FAILED" in report or "PASSED" not in report:
        raise WrongResult("hpcc failed its own verification")
    for name in ("MPIRandomAccess_Errors", "MPIRandomAccess_LCG_Errors", "MPIFFT_maxErr"):
        if not float(summary[name]) < 1e-12:
            raise WrongResult(f"hpcc reports {name}={summary[name]}")
