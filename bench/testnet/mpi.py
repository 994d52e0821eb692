"""Installed MPIs, and how to make each use a test network's links and nothing else."""
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from testnet.network import REMOTE_SHELL, SUBNET, Network, on
from testnet.sandbox import NEW_PID_NAMESPACE, Outcome, Watch

FAMILIES = {"openmpi": "Open MPI", "mpich": "MPICH"}


def is_crowded(ranks: int) -> bool:
    return ranks > len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Mpi:
    name: str  # fit for a file name: "openmpi" for Debian's, "openmpi-5.0.8" for any other
    family: str
    version: str
    mpirun: Path
    mpicc: Path

    @property
    def title(self) -> str:
        return f"{FAMILIES[self.family]} {self.version}"

    @property
    def can_yield(self) -> bool:
        """Whether a waiting rank can be told to give up its core."""
        return self.family == "openmpi" or not self.version.startswith(("3.", "4.0"))

    def run(self, network: Network, command: Sequence[str],
            ranks_per_host: int | Sequence[int] = 1, env: Mapping[str, str] | None = None,
            watch: Watch = Watch()) -> Outcome:
        """Like Network.run_ranks(), under this MPI's launcher."""
        counts = network.deal(ranks_per_host)
        ranks = sum(counts)
        hosts = ",".join(f"n{host}:{count}" for host, count in enumerate(counts) if count)
        where = (["--host", hosts, "--map-by", "slot", "--bind-to", "none"]
                 if self.family == "openmpi" else ["-hosts", hosts])
        return self._launch(network, where, ranks, command, env, watch)

    def run_placed(self, network: Network, file: str, ranks: int, command: Sequence[str],
                   watch: Watch = Watch()) -> Outcome:
        """With a rankfile or a hostfile. Ranks may share cores, as the hosts do."""
        if self.family == "mpich":
            where = ["-f", file]
        elif self.version.startswith("4."):
            where = ["--rankfile", file]
        else:
            where = ["--hostfile", file, "--map-by", f"rankfile:file={file}:oversubscribe"]
        return self._launch(network, where, ranks, command, None, watch)

    def _launch(self, network: Network, where: Sequence[str], ranks: int, command: Sequence[str],
                env: Mapping[str, str] | None, watch: Watch) -> Outcome:
        options, settings = (_open_mpi(is_crowded(ranks)) if self.family == "openmpi"
                             else _mpich(network.shape.hosts, is_crowded(ranks)))
        launch = [str(self.mpirun), *options, *where, "-n", str(ranks), *command]
        path = f"{self.mpirun.parent}:{os.environ['PATH']}"
        # In a PID namespace of its own, a stuck job ends with all of its helpers.
        return network.sandbox.run([NEW_PID_NAMESPACE + on(0, launch)],
                                   {"PATH": path, **settings, **(env or {})}, watch)


def _open_mpi(crowded: bool) -> tuple[list[str], dict[str, str]]:
    """Versions 4 and 5 each ignore the other's settings."""
    return ["--allow-run-as-root"], {
        "OMPI_MCA_plm_rsh_agent": REMOTE_SHELL,
        "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
        "PRTE_MCA_plm_ssh_agent": REMOTE_SHELL,
        "PRTE_MCA_plm_ssh_no_tree_spawn": "1",
        "PRTE_MCA_prtereachable": "weighted",
        "OMPI_MCA_reachable": "weighted",
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,vader,tcp",
        "OMPI_MCA_btl_tcp_if_include": SUBNET,
        "OMPI_MCA_mpi_yield_when_idle": str(int(crowded)),
        "UCX_TLS": "self,sm",  # for UCC, which is only asked for on one host
    }


def _mpich(hosts: int, crowded: bool) -> tuple[list[str], dict[str, str]]:
    """Left alone, UCX finds shared memory between the hosts and bypasses the links."""
    options = ["-launcher", "rsh", "-launcher-exec", REMOTE_SHELL]
    settings = {"MPIR_CVAR_ENABLE_HEAVY_YIELD": str(int(crowded))}
    if hosts > 1:
        settings.update(MPIR_CVAR_CH4_NETMOD="ofi", FI_PROVIDER="tcp", FI_TCP_IFACE="host",
                        UCX_TLS="self,tcp", UCX_NET_DEVICES="host")
    return options, settings


def _identify(mpirun: Path) -> tuple[str, str]:
    text = subprocess.run([mpirun, "--version"], capture_output=True, text=True, timeout=30).stdout
    version = re.search(r"\d+\.\d+[\w.]*", text)
    if not version or not re.search("HYDRA|Open ?(MPI|RTE)", text):
        raise ValueError(f"{mpirun} is neither Open MPI's nor MPICH's")
    return "mpich" if "HYDRA" in text else "openmpi", version[0]


def debian_mpis() -> list[Mpi]:
    launchers = [Path(f"/usr/bin/mpirun.{family}") for family in FAMILIES]
    return [Mpi(mpirun.suffix[1:], *_identify(mpirun), mpirun, mpirun.with_stem("mpicc"))
            for mpirun in launchers if mpirun.exists()]


def find_mpi(which: str) -> Mpi:
    """Debian's "openmpi" or "mpich", or the MPI that is installed under a prefix."""
    for mpi in debian_mpis():
        if mpi.name == which:
            return mpi
    mpirun = Path(which).absolute() / "bin/mpirun"
    if not mpirun.exists():
        raise ValueError(f"'{which}' is not an installed openmpi or mpich, "
                         "nor a prefix with bin/mpirun")
    family, version = _identify(mpirun)
    return Mpi(f"{family}-{version}", family, version, mpirun, mpirun.with_name("mpicc"))
