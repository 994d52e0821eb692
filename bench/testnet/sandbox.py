"""A private set of namespaces that cannot outlive the process that made it."""
import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

Process = subprocess.Popen[bytes]

NEW_PID_NAMESPACE = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
TIMED_OUT = 124
LAST_WORDS_SECONDS = 1.0

# Process 1 reads a pipe from its maker. However the maker ends, the pipe closes, and the kernel
# kills every process inside and drops the mounts and links.
HOLDER = """
mount -t tmpfs -o mode=755 tmpfs /run
mount -t tmpfs tmpfs /dev/shm
mkdir /run/tmp
echo ready
exec env --ignore-signal=CHLD cat
"""


class NetworkError(Exception):
    """The test network or its daemons could not be set up."""


class Watch(NamedTuple):
    """How to attend to running commands."""

    timeout: float = 60
    capture: bool = True  # otherwise their output goes to this process's own
    last_line: str | None = None  # once they print this, a hang on the way out is no failure


class Outcome(NamedTuple):
    status: int  # of the first command to fail, or TIMED_OUT
    stdout: str
    stderr: str


def unavailable() -> str:
    """Why no sandbox can be made here, or nothing if one can."""
    if os.geteuid() != 0:
        return "network namespaces need root; use sudo"
    probe = subprocess.run([*NEW_PID_NAMESPACE, "--net", "true"], capture_output=True, text=True)
    return f"this machine allows no namespaces: {probe.stderr.strip()}" if probe.returncode else ""


def kill(process: Process) -> None:
    """Ends a process from Sandbox.start(), with its group."""
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _wait(processes: Sequence[Process], timeout: float, finished: Callable[[], bool]) -> int:
    deadline, status = time.monotonic() + timeout, 0
    while True:
        codes = [process.poll() for process in processes]
        failure = next((code for code in codes if code), 0)
        if failure and not status:
            status = failure if failure > 0 else 128 - failure
        if status or finished():
            deadline = min(deadline, time.monotonic() + LAST_WORDS_SECONDS)
        if None not in codes:
            return status
        if time.monotonic() > deadline:
            return status or (0 if finished() else TIMED_OUT)
        time.sleep(0.05)


def _read(file: IO[bytes]) -> str:
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")


class Sandbox:
    """Sees the machine's files, but has its own processes, network, /run and /dev/shm."""

    def __init__(self) -> None:
        if reason := unavailable():
            raise NetworkError(reason)
        self._started: list[Process] = []
        self._holder = subprocess.Popen(
            [*NEW_PID_NAMESPACE, "--net", "--ipc", "sh", "-ec", HOLDER],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        assert self._holder.stdout
        if not self._holder.stdout.readline():
            self.close()
            raise NetworkError("cannot mount a private /run")

    def close(self) -> None:
        self._holder.communicate()
        for process in self._started:
            kill(process)

    def path(self, inside: str) -> Path:
        """Where a file of the sandbox is found from outside."""
        return Path(f"/proc/{self._holder.pid}/root{inside}")

    def start(self, command: Sequence[str], env: Mapping[str, str] | None = None,
              stdout: IO[bytes] | None = None, stderr: IO[bytes] | None = None) -> Process:
        namespaces = f"/proc/{self._holder.pid}/ns"
        inherited = {name: value for name, value in os.environ.items()
                     if name not in ("COLL_SOCKET", "COLL_DEAL")}
        # Not a session each: the kernel shares processors out by session, and mpirun's ranks have
        # one in common.
        process = subprocess.Popen(
            ["nsenter", f"--pid={namespaces}/pid_for_children", f"--mount={namespaces}/mnt",
             f"--net={namespaces}/net", f"--ipc={namespaces}/ipc",
             "env", "--chdir", os.getcwd(), *command],
            env={**inherited, "TMPDIR": "/run/tmp", **(env or {})},
            stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, process_group=0)
        self._started.append(process)
        return process

    def run(self, commands: Sequence[Sequence[str]], env: Mapping[str, str] | None = None,
            watch: Watch = Watch()) -> Outcome:
        """Runs commands side by side, until all end, one fails, or the time is up."""
        with tempfile.TemporaryFile("a+b") as out, tempfile.TemporaryFile("a+b") as err:
            outputs = (out, err) if watch.capture else (None, None)
            processes = [self.start(command, env, *outputs) for command in commands]
            try:
                status = _wait(processes, watch.timeout, lambda: watch.last_line is not None
                               and watch.last_line in _read(out).splitlines())
            finally:
                for process in processes:
                    kill(process)
                    self._started.remove(process)
            return Outcome(status, _read(out), _read(err))

    def shell(self, script: str) -> str:
        """Runs a script that must succeed, and returns its output."""
        self.path("/run/script").write_text(script)
        outcome = self.run([["sh", "-e", "/run/script"]])
        if outcome.status:
            raise NetworkError(f"cannot set up the network: {outcome.stderr.strip()}")
        return outcome.stdout
