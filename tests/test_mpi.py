"""Unmodified MPI programs under coll-offload, on real daemons.

These run on Debian's Open MPI and MPICH. For another, give its mpicc to make and to the tests:
    make test BUILD=build-other MPICC=/prefix/bin/mpicc PYTEST_FLAGS='-k test_mpi'
"""
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

import applications
from cluster import ROOT, SANITIZED, Cluster, switched
from needs import APART, need, needs_namespaces
from testnet.mpi import find_mpi

MPICC = os.environ.get("MPICC")
OTHER_MPI = find_mpi(str(Path(MPICC).parent.parent)) if MPICC else None

# More ranks than cores, in any container, and with no network but loopback.
ENVIRONMENT = dict(
    COLL_STATS=1, OMPI_ALLOW_RUN_AS_ROOT=1, OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1,
    OMPI_MCA_rmaps_base_oversubscribe=1, PRTE_MCA_rmaps_default_mapping_policy=":oversubscribe",
    OMPI_MCA_hwloc_base_binding_policy="none", OMPI_MCA_mpi_yield_when_idle=1,
    OMPI_MCA_pml="ob1", OMPI_MCA_btl="self,vader,tcp", OMPI_MCA_btl_tcp_if_include="lo",
    OMPI_MCA_oob_tcp_if_include="lo", OMPI_MCA_odls_base_sigkill_timeout=0,
    OMPI_MCA_btl_vader_single_copy_mechanism="none",
    UCX_TLS="self,posix", MPIR_CVAR_ENABLE_HEAVY_YIELD=1,
    # For `make asan`: the adapter is loaded before the sanitizer, and both MPIs leak.
    ASAN_OPTIONS="verify_asan_link_order=0:detect_leaks=0")
timed = pytest.mark.skipif(SANITIZED, reason="it would time the sanitizer")


class Stats(NamedTuple):
    offloaded: int
    passed: int


def stats(result):
    assert result.returncode == 0, result.stdout + result.stderr
    reports = re.findall(r"^coll: (\d+) calls offloaded, (\d+) passed to MPI$", result.stderr, re.M)
    assert len(reports) == 1, result.stderr
    return Stats(*map(int, reports[0]))


def lines_of_ours(result):
    return [line for line in result.stderr.splitlines() if line.startswith("coll:")]


class Mpi:
    def __init__(self, family, build, run, cluster):
        self.family, self.build, self.run, self.cluster = family, build, run, cluster
        self.other = "mpich" if family == "openmpi" else "openmpi"
        self.is_debian = not OTHER_MPI or OTHER_MPI.family != family
        self.mpirun = shutil.which(f"mpirun.{family}") if self.is_debian else OTHER_MPI.mpirun
        self.offload = build / "bin/coll-offload"
        if not self.mpirun:
            pytest.skip(f"{family} is not installed")

    def program(self, name):
        return self.build / "tests" / self.family / name

    def rank(self, host, *command):
        """A rank's command line. A host of None has no daemon."""
        return ["env", f"COLL_SOCKET={self.cluster.socket(host)}", *command]

    def launch(self, ranks, **env):
        words = [word for rank in ranks for word in (":", "-n", 1, *rank)]
        return self.run(self.mpirun, *words[1:], env=ENVIRONMENT | env)

    def command(self, *command, hosts=(0, 1, 1, 2), **env):
        return self.launch([self.rank(host, self.offload, *command) for host in hosts], **env)

    def __call__(self, name, *arguments, **options):
        return self.command(self.program(name), *arguments, **options)


@pytest.fixture(params=["openmpi", "mpich"])
def mpi(request, build, run, cluster):
    return Mpi(request.param, build, run, cluster)


@pytest.fixture
def open_mpi(build, run, cluster):
    """Debian builds its applications on this one."""
    mpi = Mpi("openmpi", build, run, cluster)
    if not mpi.is_debian:
        pytest.skip("Debian's applications need Debian's Open MPI")
    return mpi


# ---- Results ----

@pytest.mark.parametrize("seed, hosts", [(1, (0, 1, 1, 2)), (2, (3, 0, 3)), (3, (0, 0))])
def test_every_collective_with_any_datatypes(mpi, seed, hosts):
    assert stats(mpi("collectives", seed, 640, hosts=hosts)) == (643, 0)


def test_payload_crosses_the_fabric(mpi, cluster):
    before = cluster.sent("bytes_sent")
    stats(mpi("collectives", 4, 64))
    assert cluster.sent("bytes_sent") - before > 200_000


def test_predefined_reductions(mpi):
    assert stats(mpi("reductions", "operations", "types", "pairs")) == (22 + 42 + 4, 0)


def test_other_reductions_go_to_mpi(mpi):
    result = mpi("reductions", "user", "unknown")
    assert stats(result) == (0, 4)
    assert re.search(r"Allreduce +1 passed: user-defined operation", result.stderr)
    assert re.search(r"Allreduce +3 passed: .* no such operation", result.stderr)


def test_odd_buffers(mpi):
    result = mpi("communicators", "bottom", "interleaved")
    assert stats(result) == (2, 1)
    assert re.search(r"Bcast +1 +12 +0\.\d*[1-9]", result.stderr), "calls, bytes and time"
    assert re.search(r"Alltoallw +1 passed", result.stderr)


def test_item_over_two_gibibytes(open_mpi):
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 7 << 30:
        pytest.skip("needs 7 GiB of memory")
    assert stats(open_mpi("communicators", "huge", hosts=(0, 0))) == (1, 0)


@pytest.mark.parametrize("name, calls", [
    ("cxx", 2), ("fortran-mpif", 13), ("fortran-mpi", 13), ("fortran-mpi_f08", 13)])
def test_languages(mpi, name, calls):
    assert stats(mpi(name, hosts=(0, 1, 2))) == (calls, 0)


# ---- Requests, progress and communicators ----

def test_requests_mix_with_mpis_own(mpi):
    assert stats(mpi("requests", "mixed", "any", "early-free", hosts=(0, 1, 2))) == (21, 0)


def test_each_library_moves_while_the_other_waits(mpi):
    assert stats(mpi("requests", "progress", "backlog", hosts=(0, 1))) == (404, 0)


def test_threads(mpi):
    assert stats(mpi("requests", "threads", hosts=(0, 1))) == (160, 0)


def test_communicators(mpi):
    result = mpi("communicators", "reuse", "nonblocking-first", "inter", "finalize")
    assert stats(result) == (7, 2)
    assert re.search(r"Barrier +1 passed: non-blocking, before", result.stderr)
    assert re.search(r"Allreduce +1 passed: intercommunicator", result.stderr)


def test_spawned_process_without_the_adapter(open_mpi):
    result = open_mpi("communicators", "sum", "spawn", hosts=(0, 1))
    assert stats(result) == (1, 2)
    assert "outside MPI_COMM_WORLD" in result.stderr


@pytest.mark.parametrize("way", ["plain", "uneven", "outlives-world"])
def test_sessions(mpi, way):
    result = mpi("startup", way, hosts=(0, 1))
    if "no sessions" in result.stdout:
        pytest.skip("this MPI has no sessions")
    assert stats(result) == (2, 0)


# ---- Errors ----

def test_errors_reach_the_communicators_handler(mpi):
    result = mpi("errors", "arguments", "mismatch", "one-bad-rank", "many", hosts=(0, 1))
    assert stats(result).passed == 0


def test_dead_daemon_ends_the_job_with_a_sentence(mpi, build):
    with Cluster(build, switched(2)) as mpi.cluster:
        daemon = mpi.cluster.daemons.pop(1)
        result = mpi("errors", "kill", hosts=(0, 1), VICTIM=daemon.pid)
    assert result.returncode != 0 and "WRONG" not in result.stderr
    assert re.search(r"^coll: .*(daemon|n1)", result.stderr, re.M), result.stderr


def test_fatal_handler_prints_the_sentence(mpi):
    result = mpi("errors", "fatal", hosts=(0, 1))
    assert result.returncode != 0
    assert "count 2" in result.stderr and "WRONG" not in result.stderr


# ---- Jobs that cannot be offloaded ----

@pytest.mark.parametrize("hosts, culprit", [((None, None), 0), ((0, 1, None), 2)])
def test_missing_daemon_gives_plain_mpi_and_one_line(mpi, hosts, culprit):
    result = mpi("communicators", "sum", "reuse", hosts=hosts, COLL_STATS=0)
    assert result.returncode == 0, result.stderr
    [line] = lines_of_ours(result)
    assert line.startswith(f"coll: running on plain MPI: rank {culprit}: no daemon")


def test_one_rank_can_require_the_fabric(mpi):
    command = [mpi.offload, mpi.program("communicators"), "sum"]
    result = mpi.launch([mpi.rank(None, *command), mpi.rank(0, "COLL_REQUIRE=1", *command)])
    assert result.returncode != 0
    assert "COLL_REQUIRE forbids plain MPI: rank 0: no daemon" in result.stderr


def test_gpu_driver_on_one_rank_keeps_all_on_mpi(mpi, tmp_path):
    """The adapter goes by the driver's name alone, so any library of that name serves."""
    driver = tmp_path / "libcuda.so.1"
    subprocess.run(["cc", "-shared", "-x", "c", os.devnull, "-o", driver], check=True)
    command = [mpi.offload, mpi.program("communicators"), "sum", "reuse"]
    ranks = [mpi.rank(0, *command), mpi.rank(1, f"LD_PRELOAD={driver}", *command)]
    result = mpi.launch(ranks)
    assert stats(result) == (0, 4)
    assert "rank 1: libcuda.so.1 is loaded and device memory is not supported" in result.stderr
    assert stats(mpi.launch(ranks, COLL_HOST_BUFFERS=1)) == (4, 0)


@pytest.mark.parametrize("first_call, adapted", [("sum", 0), ("receive-anything", 1), ("reuse", 1)])
def test_adapter_on_only_some_ranks(mpi, first_call, adapted):
    command = [mpi.program("communicators"), first_call]
    ranks = [mpi.rank(0, *[mpi.offload] * (rank == adapted), *command) for rank in range(2)]
    result = mpi.launch(ranks, COLL_ROLL_CALL=0.7)
    assert result.returncode != 0 and "WRONG" not in result.stderr
    assert "some ranks run without one" in result.stderr


@pytest.mark.parametrize("name", ["communicators", "fortran-mpif", "fortran-mpi_f08"])
def test_wrong_adapter_names_the_right_one(mpi, run, name):
    adapter = mpi.build / f"lib/libcoll-{mpi.other}.so"
    if not adapter.exists():
        pytest.skip("needs both MPIs")
    result = run(mpi.program(name), env={"LD_PRELOAD": adapter})
    assert result.returncode == 1 and f"preload libcoll-{mpi.family}.so" in result.stderr


@pytest.mark.parametrize("setting", ["COLL_STATS=yes", "COLL_ROLL_CALL=-1", "COLL_TIMEOUT=3m"])
def test_bad_setting(open_mpi, setting):
    name, value = setting.split("=")
    result = open_mpi("communicators", "sum", hosts=[0], **{name: value})
    assert result.returncode != 0 and f'{name} is "{value}"; set it to' in result.stderr


@pytest.mark.parametrize("timeout", ["0", "20s", "20.5"])
def test_timeouts_are_read_as_libcoll_does_in_any_locale(mpi, run, tmp_path, timeout):
    if run("localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "comma").returncode:
        pytest.skip("the sources of locales are not installed")
    result = mpi.command("env", f"LOCPATH={tmp_path}", "LC_ALL=comma", mpi.program("startup"),
                         "locale", hosts=(0, 1), COLL_TIMEOUT=timeout)
    assert stats(result) == (1, 0)


# ---- coll-offload ----

def test_script_gets_the_launchers_adapter(mpi):
    result = mpi.command("sh", "-c", '"$0" sum', mpi.program("communicators"), hosts=(0, 1))
    assert stats(result) == (1, 0)


def test_libraries_outrank_the_launcher(mpi, run):
    stale = "OMPI_COMM_WORLD_SIZE" if mpi.family == "mpich" else "MPI_LOCALNRANKS"
    result = run(mpi.offload, "communicators", "sum", cwd=mpi.program(""),
                 env=ENVIRONMENT | {stale: 1, "COLL_SOCKET": mpi.cluster.socket(0)})
    assert stats(result) == (1, 0)


def test_option_and_earlier_preloads(mpi, run):
    result = run(mpi.offload, "--mpi", mpi.family, "printenv", "LD_PRELOAD",
                 env={"LD_PRELOAD": "libdl.so.2"})
    assert result.stdout == f"libdl.so.2:{mpi.build}/lib/libcoll-{mpi.family}.so\n"


def test_without_a_launcher_the_mpi_on_path_decides(mpi, run, tmp_path):
    (tmp_path / "mpiexec").symlink_to(mpi.mpirun)
    result = run(mpi.offload, shutil.which("printenv"), "LD_PRELOAD", env={"PATH": tmp_path})
    assert result.stdout.endswith(f"libcoll-{mpi.family}.so\n")


@pytest.mark.parametrize("arguments, status, words", [
    ([], 2, "usage:"), (["--mpi", "lam", "true"], 2, "give openmpi or mpich"),
    (["no such program"], 127, "cannot find no such program"),
    (["--mpi", "openmpi", os.devnull], 126, "Permission denied")])
def test_bad_command_line(build, run, arguments, status, words):
    result = run(build / "bin/coll-offload", *arguments)
    assert result.returncode == status and words in result.stderr


def test_installed_copy_finds_its_own_adapter(mpi, run, tmp_path):
    made = run("make", "-s", "-C", ROOT, "install", f"BUILD={mpi.build}", f"PREFIX={tmp_path}")
    assert made.returncode == 0, made.stderr
    mpi.offload = tmp_path / "bin/coll-offload"
    result = mpi.command("sh", "-c", 'grep libcoll /proc/self/maps; exec "$0" sum',
                         mpi.program("communicators"), hosts=[0])
    assert stats(result) == (1, 0)
    assert f"{tmp_path}/lib/libcoll.so.0" in result.stdout


def test_one_machine_trial(mpi, collrun):
    result = collrun("--topology", "switched:2", mpi.mpirun, "-n", 4, mpi.offload,
                     mpi.program("collectives"), 5, 32, env=ENVIRONMENT)
    assert stats(result) == (35, 0)


# ---- Real applications ----

def test_mpi4py(open_mpi):
    counts = stats(open_mpi.command(sys.executable, ROOT / "tests/mpi/with_mpi4py.py"))
    assert counts.offloaded > 8 and counts.passed == 0


def test_hpcc(open_mpi, tmp_path):
    assert stats(open_mpi.command(*applications.hpcc_command(tmp_path))).offloaded > 1000
    applications.check_hpcc(tmp_path)


def test_lammps(open_mpi):
    command = applications.lammps_command()
    plain, offloaded = open_mpi.launch([command] * 4), open_mpi.command(*command)
    assert stats(offloaded).offloaded > 100
    applications.check_lammps(offloaded.stdout, plain.stdout)


# ---- Benchmarks ----

@timed
def test_overhead_benchmark(mpi):
    """The figure depends on the machine. This bound only catches a system call or a search."""
    result = mpi.command(mpi.build / f"bench/mpi-overhead-{mpi.family}", hosts=[0], COLL_STATS=0)
    assert result.returncode == 0, result.stderr
    added = {row.split()[0]: float(row.split()[3]) for row in result.stdout.splitlines()[1:]}
    assert added["allreduce"] < 200, result.stdout


@timed
@needs_namespaces
def test_application_benchmark(open_mpi, run):
    result = run(ROOT / "bench/time-application", "lammps", "--topology", "switched:2",
                 "--rounds", 1, "--cells", 6, "--steps", 10, env={"BUILD": open_mpi.build})
    assert result.returncode == 0, result.stderr
    assert re.search(r"\| lammps \| switched:2, 100Mbit \| 2 \|.* s \|.* s \|.*x \|", result.stdout)


# ---- Under Slurm ----

@needs_namespaces
def test_srun(open_mpi, run, build):
    need("srun")
    result = run(*APART, ROOT / "tests/launchers/with-slurm", build / "bin/collrun",
                 "--topology", "mesh:2", "srun", "--mpi=pmix", "-n", 4, open_mpi.offload,
                 open_mpi.program("collectives"), 5, 64, env=ENVIRONMENT, timeout=110)
    assert stats(result) == (67, 0)
