"""What every test shares: the build directory, bounded commands, and a deadline."""
import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cluster import EMULATED, ROOT, SLOWNESS, Cluster, grid, inherited

DEADLINE_SECONDS = 120
# Files that run side by side finish together if these start first.
LONGEST = ["test_softroce", "test_package", "test_unit", "test_library", "test_mpi", "test_faults"]

# Makes bench/testnet importable as `testnet`.
sys.path.insert(0, str(ROOT / "bench"))


def pytest_addoption(parser):
    parser.addoption("--reactions", action="store_true",
                     help="run the fault table's rows one at a time, and print their times")


def pytest_terminal_summary(terminalreporter, config):
    if config.option.reactions:
        terminalreporter.section("reaction times")
        for report in terminalreporter.getreports("passed"):
            for what, (seconds, limit) in report.user_properties:
                terminalreporter.line(f"{what:<64}{seconds:7.3f} s  (limit {limit:g} s)")


def pytest_configure(config):
    config.addinivalue_line("markers", "deadline(seconds): replaces the default time limit")
    config.option.reportchars += "s"  # a skipped test says why


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [*LONGEST, item.path.stem].index(item.path.stem))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    """Fails a test that, with its fixtures, runs past its deadline."""
    marker = item.get_closest_marker("deadline")
    seconds = marker.args[0] if marker else DEADLINE_SECONDS
    seconds *= SLOWNESS * (3 if EMULATED else 1)
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"not finished after {seconds} s"))
    signal.setitimer(signal.ITIMER_REAL, seconds, 60)  # repeats, in case the clean-up hangs too
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)


@pytest.fixture(scope="session")
def build():
    """The build directory, as an absolute Path."""
    return Path(os.environ.get("BUILD", ROOT / "build")).resolve()


def run_bounded(*command, env=None, input="", timeout=60, cwd=None):
    command = [str(word) for word in command]
    with subprocess.Popen(command, env=inherited(env), cwd=cwd, text=True, errors="replace",
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          start_new_session=True) as process:
        try:
            out, err = process.communicate(input, timeout * SLOWNESS)
        except subprocess.TimeoutExpired as late:
            output = ((late.stdout or b"") + (late.stderr or b"")).decode(errors="replace")
            pytest.fail(f"{command} was still running after {late.timeout:g} s:\n{output}",
                        pytrace=False)
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    return subprocess.CompletedProcess(command, process.returncode, out, err)


@pytest.fixture(scope="session")
def run():
    """run(*command, env={}, input="", timeout=60, cwd=None) gives a CompletedProcess with text.

    Arguments and values may be numbers or paths. `env` adds to the environment. The caller checks
    the exit status. On a timeout, the command's process group is killed and the test fails.
    """
    return run_bounded


@pytest.fixture(scope="session")
def collrun(build):
    """Like run, for collrun: collrun("-n", 4, "--topology", "torus:2x2", program)."""
    return lambda *arguments, **options: run_bounded(build / "bin/collrun", *arguments, **options)


@pytest.fixture
def collctl(build, run, tmp_path):
    """Runs collctl, where it can find no daemon, and checks its exit status."""
    def call(*arguments, status=0, env=None):
        result = run(build / "bin/collctl", *arguments,
                     env={"COLL_SOCKET": tmp_path / "nobody.sock", **(env or {})})
        assert result.returncode == status, result.stderr
        return result.stderr if status else result.stdout
    return call


@pytest.fixture(scope="module")
def module_cluster(build):
    with Cluster(build, grid("torus", 2, 2)) as started:
        yield started


@pytest.fixture
def cluster(module_cluster):
    """A 2x2 torus that a module's tests share. Each test's ranks end with it."""
    first = len(module_cluster.processes)
    yield module_cluster
    module_cluster.end(module_cluster.processes[first:])
