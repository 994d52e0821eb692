"""Runs collctl and planbench, and times them."""
import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from testnet.network import BUILD


@dataclass(frozen=True)
class Run:
    answer: dict[str, Any]
    cpu_seconds: float

    @property
    def seconds(self) -> float:
        return float(self.answer["seconds"])

    @property
    def over_bound(self) -> float:
        return self.seconds / float(self.answer["bound_seconds"])


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_json(program: str, *arguments: object) -> Run:
    """The program keeps standard error, where it may draw a progress bar."""
    words = [str(argument) for argument in arguments]
    print(f"scale: {' '.join([program, *(word[:24] for word in words)])}", file=sys.stderr)
    before = _children_cpu_seconds()
    output = subprocess.run([str(BUILD / program), *words], stdout=subprocess.PIPE, check=True)
    return Run(json.loads(output.stdout), _children_cpu_seconds() - before)


def collctl(verb: str, *arguments: object) -> Run:
    return run_json("bin/collctl", "--json", verb, *arguments)


@contextmanager
def fabric_file(text: str) -> Iterator[str]:
    with tempfile.NamedTemporaryFile("w", suffix=".conf") as file:
        file.write(text)
        file.flush()
        yield file.name


def run_time(*runs: Run) -> str:
    return ", ".join(f"{run.cpu_seconds:.{0 if run.cpu_seconds >= 10 else 1}f} s" for run in runs)
