"""Real launchers take the files of collctl map, and real profiles go into it."""
import json

import pytest

from mapping import traffic
from mapping.halo import Halo
from needs import APART, need, needs_namespaces
from testnet.mpi import debian_mpis, find_mpi
from testnet.network import ROOT, Network

pytestmark = needs_namespaces


@pytest.fixture(autouse=True)
def mpi_may_leak(monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "verify_asan_link_order=0:detect_leaks=0")


def installed(family):
    if family not in [mpi.name for mpi in debian_mpis()]:
        pytest.skip(f"{family} is not installed")
    return find_mpi(family)


@pytest.fixture(scope="module")
def network(build):
    with Network("torus:4") as made:
        made.start_daemons(build)
        yield made


@pytest.mark.parametrize("family", ["openmpi", "mpich"])
def test_a_relaunched_job_sends_less(network, family):
    """Halo checks that each rank is where collctl put it."""
    job = Halo(network, installed(family), 2, 4, border_bytes=1 << 18, steps=1)

    def sent(launch):
        before = sum(network.bytes_sent().values())
        launch()
        return sum(network.bytes_sent().values()) - before

    job.map()
    assert sent(job.mapped) < 0.6 * sent(job.default)


def test_open_mpis_monitoring_is_read(network, build, collctl, tmp_path):
    settings = {"enable": "2", "enable_output": "3", "filename": str(tmp_path / "halo")}
    outcome = installed("openmpi").run(
        network, [str(build / "bench/halo-openmpi"), "1", "4", "1000", "1"],
        env={"OMPI_MCA_pml": "ob1,monitoring",
             **{f"OMPI_MCA_pml_monitoring_{name}": value for name, value in settings.items()}})
    assert outcome.status == 0, outcome.stderr

    def hop_bytes(kind):
        answer = collctl("--json", "map", "--topology", "torus:4", "--kind", kind,
                         "--traffic", *tmp_path.glob("halo.*.prof"))
        return json.loads(answer)["before"]["hop_bytes"]

    assert hop_bytes("p2p") == 4 * 2 * 3 * 1000  # ranks, neighbours, and steps with the warm ones
    assert hop_bytes("all") - hop_bytes("p2p") == hop_bytes("collective") > 0


def test_srun_follows_the_hostfile(run, build, tmp_path):
    need("srun")
    (tmp_path / "matrix").write_text(traffic.as_text(traffic.shuffled(traffic.named("lu:4"), 2)))
    script = f"""
        {build}/bin/collctl --json map --topology mesh:4 --traffic matrix --ranks-per-host 2 \\
            --ranks 5 --idle "$(sinfo -h -t idle -o %N)" --slurm hosts >answer
        SLURM_HOSTFILE=hosts srun --distribution=arbitrary -n 5 \\
            sh -c 'echo $SLURM_PROCID $SLURMD_NODENAME'"""
    done = run(*APART, ROOT / "tests/launchers/with-slurm", "sh", "-ec", script,
               env={"NODES": "n0 n2 n3"}, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    hosts = json.loads((tmp_path / "answer").read_text())["hosts"]
    assert hosts != sorted(hosts)
    assert sorted(done.stdout.splitlines()) == [f"{rank} {host}" for rank, host in enumerate(hosts)]
