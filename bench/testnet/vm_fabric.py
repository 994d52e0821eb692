"""Daemons in soft-RoCE guests, and jobs on them."""
import json
import secrets
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .vm import Command, Guest, Job, eventually
from .vm_image import GuestError

FIRST_PORT = 7471
STARTUP_SECONDS = 60


class GuestFabric:
    """A context manager. Node i is named n<i> and runs in guests[i], which may repeat.

    `settings` is fabric.conf apart from its nodes, whose addresses default to their guests'.
    """

    def __init__(self, build: Path, guests: Sequence[Guest], settings: str,
                 addresses: Sequence[str] | None = None):
        self.bin = build / "bin"
        self.guests = guests
        self.daemons: dict[int, Job] = {}
        self.home = Path(tempfile.mkdtemp(dir=guests[0].shared))
        nodes = ",\n".join(f'{{ name = "n{i}"; address = "{address}"; port = {FIRST_PORT + i}; }}'
                           for i, address in enumerate(addresses or [g.address for g in guests]))
        (self.home / "fabric.conf").write_text(f"nodes = ({nodes});\n{settings}\n")
        # An emulated processor that many daemons share is slow to get round to each.
        (self.home / "colld.conf").write_text('detour_after = "3s";\ndead_after = "10s";\n')
        subprocess.run([self.bin / "collctl", "keygen", self.home / "key"], check=True,
                       stdout=subprocess.DEVNULL)

    def __enter__(self) -> "GuestFabric":
        for node in range(len(self.guests)):
            self.start(node)
        return self

    def __exit__(self, *_: object) -> None:
        for daemon in self.daemons.values():
            daemon.kill()

    def _private(self, node: int) -> str:
        return f"/run/{self.home.name}-{node}"

    def start(self, node: int) -> None:
        guest, private = self.guests[node], self._private(node)
        # A daemon wants a key of its own user's, and the shared one is the host user's.
        guest.shell(f"install -D -m 600 \"$SHARED/{self.home.name}/key\" {private}/key")
        self.daemons[node] = guest.start(
            [self.bin / "colld", "--config", self.home / "colld.conf",
             "--fabric", self.home / "fabric.conf", "--key", f"{private}/key", "--node", f"n{node}",
             "--socket", f"{private}/socket", "--state-dir", private])

    def logs(self) -> str:
        return "".join(daemon.output()[1] for daemon in self.daemons.values())

    def collctl(self, node: int, *arguments: str) -> subprocess.CompletedProcess[str]:
        return self.guests[node].run(
            [self.bin / "collctl", "--socket", f"{self._private(node)}/socket", *arguments])

    def links(self, node: int) -> list[dict[str, Any]]:
        """The node's own; none while its daemon does not answer."""
        answer = json.loads(self.collctl(node, "--json", "links", "--local").stdout or "{}")
        return list(answer.get("links", []))

    def rdma_counters(self) -> Counter[str]:
        """Summed over the daemons. "not_ready" counts sends that a device found no receive for."""
        total = Counter(not_ready=sum(each.counters()["send_rnr_err"] for each in set(self.guests)))
        for node in self.daemons:
            answer = json.loads(self.collctl(node, "--json", "links", "--local").stdout)
            total.update(answer["rdma"])
        return total

    def _healthy(self, node: int) -> bool:
        if any(daemon.poll() is not None for daemon in self.daemons.values()):
            raise GuestError(f"a daemon has ended:\n{self.logs()}")
        return self.collctl(node, "status").returncode == 0

    def await_healthy(self) -> None:
        for node in self.daemons:
            if not eventually(lambda: self._healthy(node), STARTUP_SECONDS):
                status = self.collctl(node, "status")
                raise GuestError(f"the fabric did not form:\n{status.stdout}{status.stderr}"
                                 f"{self.logs()}")

    def launch(self, placement: Sequence[int], command: Command) -> list[Job]:
        """Starts a job; `placement` gives each rank's node."""
        job = {"COLL_SIZE": len(placement), "COLL_JOB": secrets.token_hex(8)}
        return [self.guests[node].start(command, {"COLL_SOCKET": f"{self._private(node)}/socket",
                                                  "COLL_RANK": rank, **job})
                for rank, node in enumerate(placement)]

    def run(self, placement: Sequence[int], command: Command, timeout: float = 120) -> str:
        """Runs a job that must succeed, and gives the output of rank 0."""
        ranks = [rank.wait(timeout) for rank in self.launch(placement, command)]
        if any(rank.returncode for rank in ranks):
            output = "".join(rank.stdout + rank.stderr for rank in ranks)
            raise GuestError(f"{command[0]} failed:\n{output}{self.logs()}")
        return ranks[0].stdout
