"""collbench, and its MPI twin, which shows that its reference agrees with another library."""
import json
import math

import pytest

COLLECTIVES = 16
QUICK = ["-b", 4, "-e", "40K", "-f", 100, "-n", 1]


@pytest.fixture(autouse=True)
def sanitizer_beside_mpi(request, monkeypatch):
    """For `make asan`: both MPIs leak, and one test loads a library before the sanitizer."""
    if "mpibench" in request.fixturenames or "wrong_results" in request.node.name:
        monkeypatch.setenv("ASAN_OPTIONS", "verify_asan_link_order=0:detect_leaks=0")


def rows(result):
    assert result.returncode == 0, result.stdout + result.stderr
    document = json.loads(result.stdout)
    assert document["wrong"] == 0
    return document["results"]


@pytest.fixture
def mpibench(build, run):
    program = build / "bench/mpibench-openmpi"
    if not program.exists():
        pytest.skip("Open MPI is not installed")
    # Open MPI's vector code saturates small integers instead of wrapping them.
    settings = {"OMPI_MCA_op": "^avx", "OMPI_MCA_btl": "self,vader", "OMPI_MCA_pml": "ob1",
                "OMPI_MCA_mpi_yield_when_idle": 1}
    return lambda *arguments: run("mpirun.openmpi", "--allow-run-as-root", "--oversubscribe",
                                  "-n", 3, program, *arguments, env=settings)


@pytest.mark.parametrize("options", [[], ["--nonblocking"], ["-m", "coll"]])
def test_every_collective(collrun, options):
    results = rows(collrun("-n", 5, "--topology", "mesh:3", "collbench", "all", *QUICK, "-r", 3,
                           "--json", *options))
    assert len({row["collective"] for row in results}) == COLLECTIVES
    assert all(row["in_place"]["time_us"] > 0 < row["out_of_place"]["time_us"] for row in results)


def test_every_type_and_operation(collrun):
    results = rows(collrun("-n", 3, "--topology", "switched:2", "collbench", "allreduce", "scan",
                           "-d", "all", "-o", "all", "-b", "20K", "-e", "20K", "-n", 1, "--json"))
    assert len({row["type"] for row in results}) == 16
    assert len({row["redop"] for row in results}) == 14


def test_the_reference_agrees_with_mpi(mpibench):
    results = rows(mpibench("all", "-d", "all", "-o", "all", *QUICK, "-r", 1, "--json"))
    assert len({row["collective"] for row in results}) == COLLECTIVES


def test_table_and_bandwidths(collrun):
    result = collrun("-n", 4, "collbench", "allgather", "-b", "1M", "-e", "1M", "-t", 0.01)
    assert result.returncode == 0, result.stderr
    assert "# Out of bounds values : 0 OK" in result.stdout
    [cells] = [line.split() for line in result.stdout.splitlines() if not line.startswith("#")]
    assert cells[:5] == ["1048576", "65536", "f32", "none", "-1"]
    for time_us, algbw, busbw, wrong in (map(float, cells[5:9]), map(float, cells[9:])):
        assert math.isclose(algbw, 1048576 / time_us / 1000, rel_tol=0.01, abs_tol=0.001)
        assert math.isclose(busbw, algbw * 3 / 4, abs_tol=0.002)
        assert wrong == 0


def test_overlap_includes_the_sleep(collrun):
    [row] = rows(collrun("-n", 2, "collbench", "-e", 8, "-n", 2, "--overlap=0.01", "--json"))
    assert row["in_place"]["overall_us"] >= row["in_place"]["sleep_us"] >= 10000


def test_wrong_results_fail_the_run(build, run, tmp_path):
    """A preloaded MPI_Bcast that loses the last element."""
    program = build / "bench/mpibench-mpich"
    if not program.exists():
        pytest.skip("MPICH is not installed")
    source = """#include <mpi.h>
        int MPI_Bcast(void *buf, int count, MPI_Datatype type, int root, MPI_Comm comm)
        { return PMPI_Bcast(buf, count - 1, type, root, comm); }"""
    compiled = run("mpicc.mpich", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "lossy.so",
                   input=source)
    assert compiled.returncode == 0, compiled.stderr
    result = run("mpirun.mpich", "-n", 2, "env", f"LD_PRELOAD={tmp_path}/lossy.so", program,
                 "bcast", "-b", "64K", "-e", "64K", "-n", 1, "-p", "out")
    assert result.returncode == 1
    assert "# Out of bounds values : 2 FAILED" in result.stdout


@pytest.mark.parametrize("arguments, words", [
    (["allreduse"], "no collective 'allreduse'"), (["-b", "1X"], "-b takes"),
    (["-e", "99999999999G"], "-e takes"), (["-b", "2K", "-e", "1K"], "swap"),
    (["-f", "1"], "-f takes"), (["-n", "-3"], "-n takes"), (["-t", "nan"], "-t takes"),
    (["-d", "f8"], "no type"), (["-o", "band"], "change -d or -o"), (["-r", "1"], "not a rank")])
def test_wrong_usage(collrun, arguments, words):
    result = collrun("-n", 1, "collbench", *arguments)
    assert result.returncode == 2 and words in result.stderr


@pytest.mark.parametrize("ranks", [2, 5])
def test_ranks_with_shared_buffers_each_fold_a_share(build, collrun, ranks):
    result = collrun("-n", ranks, build / "bin/collbench", "-m", "coll", "-b", 4100, "-e", "2M",
                     "-f", 7, "-n", 2, "-d", "bf16", "-o", "avg")
    assert result.returncode == 0, result.stdout + result.stderr
