"""COLL_PROFILE: the traffic matrix of MPI programs, and of programs on libcoll."""
import re
from collections import Counter

import pytest

from test_mpi import Mpi


@pytest.fixture(params=["openmpi", "mpich"])
def mpi(request, build, run, cluster):
    return Mpi(request.param, build, run, cluster)


def matrix(text, kind):
    """Sums the lines of one kind, by source, destination and what is counted."""
    total = Counter()
    for line in text.splitlines():
        if not line.startswith("#") and line.endswith(kind):
            source, destination, size, messages = map(int, line.split()[:4])
            total[source, destination, "bytes"] += size
            total[source, destination, "messages"] += messages
    return +total


@pytest.mark.parametrize("kind, scenarios", [
    ("p2p", "modes exchanges persistent neighbours one-sided"),
    ("collective", "collectives"), ("collective", "even")])
def test_mpi_traffic_is_counted_in_world_ranks(mpi, tmp_path, kind, scenarios):
    path = tmp_path / "profile"
    path.write_text("0 1 999 1 p2p\n")
    result = mpi("traffic", "start", *scenarios.split(), COLL_PROFILE=path)
    assert result.returncode == 0, result.stderr
    assert path.read_text().startswith("# ranks 4\n")
    assert matrix(path.read_text(), kind) == matrix(result.stdout, kind) != {}


def test_open_mpis_monitoring_agrees(build, run, cluster, tmp_path):
    result = Mpi("openmpi", build, run, cluster)(
        "traffic", "start", "modes", "exchanges", COLL_PROFILE=tmp_path / "profile",
        OMPI_MCA_pml="ob1,monitoring", OMPI_MCA_pml_monitoring_enable=2,
        OMPI_MCA_pml_monitoring_enable_output=3, OMPI_MCA_pml_monitoring_filename=tmp_path / "ompi")
    assert result.returncode == 0, result.stderr
    theirs = "".join(" ".join(line) + " p2p\n" for path in tmp_path.glob("ompi.*.prof") for line in
                     re.findall(r"^E\t(\d+)\t(\d+)\t(\d+) bytes\t(\d+) ", path.read_text(), re.M))
    assert matrix((tmp_path / "profile").read_text(), "p2p") == matrix(theirs, "p2p") != {}


@pytest.mark.parametrize("binding", ["mpif", "mpi_f08"])
def test_fortran_is_counted_without_a_daemon(mpi, tmp_path, binding):
    """The program sends itself one integer four times. Only rank 0 is told of the profile."""
    path, program = tmp_path / "profile", [mpi.offload, mpi.program(f"fortran-{binding}")]
    result = mpi.launch([mpi.rank(None, f"COLL_PROFILE={path}", *program),
                         mpi.rank(None, *program)])
    assert result.returncode == 0, result.stderr
    assert matrix(path.read_text(), "p2p") == matrix("0 0 16 4 p2p\n1 1 16 4 p2p", "p2p")
    assert matrix(path.read_text(), "collective")[1, 1, "bytes"] > 0


def test_mpi_program_stops_at_a_path_that_cannot_be_written(mpi, tmp_path):
    result = mpi("traffic", "start", hosts=(0, 1), COLL_PROFILE=tmp_path / "no/profile")
    assert result.returncode != 0
    assert f"rank 0 cannot write the profile {tmp_path}/no/profile: No such file" in result.stderr


def test_coll_init_refuses_a_path_that_cannot_be_written(collrun, build, tmp_path):
    result = collrun("-n", 3, build / "examples/allreduce", env={"COLL_PROFILE": tmp_path})
    assert result.returncode != 0
    assert f"cannot write the profile {tmp_path}: Is a directory" in result.stderr


def test_dense_collectives_stay_on_the_diagonal(collrun, build, tmp_path):
    result = collrun("-n", 6, "--topology", "switched:2", build / "bin/collbench", "alltoall",
                     "allreduce", "-b", "1K", "-e", "1K", env={"COLL_PROFILE": "profile"},
                     cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    counted = matrix((tmp_path / "profile").read_text(), "collective")
    assert {key[:2] for key in counted} == {(rank, rank) for rank in range(6)}
