"""coll_init under real launchers, with nothing set by hand."""
import os
import shlex
import textwrap

import pytest

from cluster import ROOT, do_all, expect_working
from needs import APART, need, needs_namespaces

MPIRUN = {
    "openmpi": "mpirun.openmpi --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo",
    "mpich": "mpirun.mpich -launcher fork -iface lo",
}
mpiruns = pytest.mark.parametrize("mpi", MPIRUN)


def mpirun(mpi):
    need(MPIRUN[mpi].split()[0])
    return MPIRUN[mpi]


@pytest.fixture
def identify(build):
    """A command that prints its rank, its size, and the sum of $TAG over its job."""
    return shlex.join([str(build / "tests/scenario"), "identify"])


def lines(size, tag):
    return [f"rank {rank} of {size} sum {size * tag}" for rank in range(size)]


def expect_lines(done, wanted):
    assert done.returncode == 0, done.stdout + done.stderr
    assert sorted(done.stdout.splitlines()) == sorted(wanted), done.stderr


@pytest.fixture
def shell(collrun):
    return lambda script: collrun("--topology", "mesh:2", "sh", "-ec", script,
                                  env={"COLL_TIMEOUT": 30, "TAG": 1})


def two_at_once(launch, identify, directory):
    """A script in which a job's rank 0 is waiting while all of a second job runs."""
    wait = f"until [ -e {directory}/done ]; do sleep 0.05; done"
    rank_0 = f"touch {directory}/started"
    first = (f'if [ "${{OMPI_COMM_WORLD_RANK:-${{PMI_RANK:-$SLURM_PROCID}}}}" = 0 ]; '
             f"then {rank_0}; else {wait}; fi; exec {identify}")
    return textwrap.dedent(f"""
        TAG=1 {launch} -n 2 sh -c {shlex.quote(first)} &
        until [ -e {directory}/started ]; do sleep 0.05; done
        TAG=10 {launch} -n 2 {identify} || echo failed
        touch {directory}/done
        wait $!
        rm {directory}/started {directory}/done""")


@mpiruns
def test_mpirun(shell, identify, mpi):
    expect_lines(shell(f"{mpirun(mpi)} -n 4 {identify}"), lines(4, 1))


def test_hydra_with_a_proxy_for_each_host(shell, identify):
    expect_lines(shell(f"{mpirun('mpich')} -hosts localhost,127.0.0.1 -n 4 {identify}"),
                 lines(4, 1))


@mpiruns
def test_two_mpiruns_at_once(shell, identify, mpi, tmp_path):
    expect_lines(shell(two_at_once(mpirun(mpi), identify, tmp_path)), lines(2, 1) + lines(2, 10))


@pytest.mark.parametrize("outer, inner", [("openmpi", "mpich"), ("mpich", "openmpi"),
                                          ("mpich", "mpich")])
def test_nested_mpiruns(shell, identify, outer, inner):
    expect_lines(shell(f"{mpirun(outer)} -n 2 {mpirun(inner)} -n 3 {identify}"), lines(3, 1) * 2)


@mpiruns
def test_mpi_works_before_and_after(shell, run, build, mpi, tmp_path):
    need(f"mpicc.{mpi}")
    run(f"mpicc.{mpi}", f"-I{ROOT}/libcoll/include", f"{ROOT}/tests/launchers/beside_mpi.c",
        build / "lib/libcoll.a", *os.environ.get("LDFLAGS", "").split(),
        "-o", tmp_path / "app").check_returncode()
    local = "OMPI_MCA_btl=self,vader OMPI_MCA_pml=ob1 UCX_TLS=self,sm ASAN_OPTIONS=detect_leaks=0"
    expect_lines(shell(f"{local} {mpirun(mpi)} -n 2 {tmp_path}/app"), ["agreed"] * 2)


def test_torchrun_environment(cluster):
    def worker(rank, port):
        return cluster.puppet(dict(
            COLL_SOCKET=cluster.socket(rank // 2), RANK=rank, WORLD_SIZE=4, LOCAL_RANK=rank % 2,
            LOCAL_WORLD_SIZE=2, GROUP_RANK=rank // 2, MASTER_ADDR="127.0.0.1", MASTER_PORT=port,
            TORCHELASTIC_RUN_ID="none", TORCHELASTIC_RESTART_COUNT=0))

    jobs = [[worker(rank, port) for rank in range(4)] for port in (29500, 29501)]
    do_all([rank for pair in zip(*jobs) for rank in pair], "init")
    for seed, job in enumerate(jobs):
        expect_working(job, seed=seed)


@pytest.mark.deadline(600)
@needs_namespaces
def test_torchrun(run, build, identify, tmp_path):
    """PyTorch is too large for etc/install-deps, so this runs only where it is found. torchrun
    listens on every address, so it gets a network of its own."""
    need("torchrun", "ip")
    torchrun = "torchrun --no-python --nproc-per-node 2"
    static = f"{torchrun} --master-addr 127.0.0.1 --nnodes 2 --node-rank"
    elastic = f"{torchrun} --nnodes 2 --rdzv-backend c10d --rdzv-endpoint localhost --rdzv-id 7"
    # In the first attempt, rank 0 is left waiting in coll_init.
    crash = f'[ "$TORCHELASTIC_RESTART_COUNT$RANK" != 01 ] && exec {identify}; sleep 1; exit 1'
    script = f"""
        TAG=1 {torchrun} --standalone {identify} & TAG=10 {torchrun} --standalone {identify}; wait
        export TAG=2; {static} 0 {identify} & {static} 1 {identify}; wait
        export TAG=3; {elastic} {identify} & {elastic} {identify}; wait
        TAG=4 {torchrun} --max-restarts 1 sh -c {shlex.quote(crash)}
        TAG=5 {mpirun("mpich")} -n 2 {torchrun} --standalone {identify}
        TAG=6 {torchrun} --standalone {mpirun("mpich")} -n 3 {identify}
        """
    done = run(*APART, "sh", "-ec", 'ip link set lo up; hostname localhost; exec "$@"', "sh",
               build / "bin/collrun", "--topology", "mesh:2", "sh", "-ec", script,
               env={"COLL_TIMEOUT": 100}, timeout=580, cwd=tmp_path)
    expect_lines(done, lines(2, 1) + lines(2, 10) + lines(4, 2) + lines(4, 3) + lines(2, 4)
                 + lines(2, 5) * 2 + lines(3, 6) * 2)


@needs_namespaces
def test_slurm(run, build, identify, tmp_path):
    need("slurmctld", "slurmd", "srun", "munged", "ip")
    hydra = mpirun("mpich")
    (tmp_path / "batch").write_text(f"""#!/bin/sh -e
        TAG=2 {identify}
        TAG=3 srun -n 3 {identify}
        TAG=4 srun --mpi=pmi2 -n 2 {identify}
        {two_at_once("srun --overlap", identify, tmp_path)}
        {two_at_once(hydra, identify, tmp_path)}
        TAG=5 mpirun.mpich -n 2 {identify}
        TAG=6 {mpirun("openmpi")} -n 2 {identify}
        """)
    script = f"""
        sbatch --quiet --wait -n 4 -o out -e err batch || echo failed
        cat out; cat err >&2
        TAG=7 salloc --quiet -n 4 {identify}
        TAG=8 srun -n 2 {hydra} -n 3 {identify}
        TAG=9 {hydra} -n 1 srun -n 3 {identify}
        """
    slurm = ROOT / "tests/launchers/with-slurm"
    done = run(*APART, slurm, build / "bin/collrun", "--topology", "mesh:2", "sh", "-ec", script,
               env={"COLL_TIMEOUT": 30}, timeout=110, cwd=tmp_path)
    expect_lines(done, lines(1, 2) + lines(3, 3) + lines(2, 4) + (lines(2, 1) + lines(2, 10)) * 2
                 + lines(2, 5) + lines(2, 6) + lines(1, 7) + lines(3, 8) * 2 + lines(3, 9))
