"""Soft-RoCE guests under QEMU: one by itself, or two joined by a wire.

A guest sees the host's files, keeps what it writes to itself, and reaches no network but its wire.
Only the shared directory, which has the same path everywhere, is written through to the host.
"""
import contextlib
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from .vm_image import GuestError, Image, find_tool, prepare_image

NETWORK = "192.0.2.0/24"
BOOT_SECONDS = 120
KVM_PROBE_SECONDS = 10
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

Command = Sequence[str | int | Path]


class Job:
    """A command that runs in a guest. Its output grows in two files."""

    def __init__(self, guest: "Guest", stem: Path, words: list[str]):
        self.guest = guest
        self.words = words
        self.stdout = stem.with_suffix(".out")
        self.stderr = stem.with_suffix(".err")
        self._status = stem.with_suffix(".status")
        for path in self.stdout, self.stderr, self._status:
            path.touch()

    def poll(self) -> int | None:
        """The exit status, once there is one."""
        text = self._status.read_text()
        if text.endswith("\n"):
            return int(text)
        self.guest.check_alive()
        return None

    def pid(self) -> int:
        """In the guest, of a job that is known to have started."""
        return int(self.guest.shell(f"cat /run/{self._status.stem}.pid"))

    def kill(self, how: str = "KILL") -> None:
        if self.poll() is None:
            # It may end by itself meanwhile.
            self.guest.shell(f"kill -{how} {self.pid()} || true")
            self.wait()

    def output(self) -> tuple[str, str]:
        return self.stdout.read_text(errors="replace"), self.stderr.read_text(errors="replace")

    def wait(self, timeout: float = 60) -> subprocess.CompletedProcess[str]:
        if not eventually(lambda: self.poll() is not None, timeout):
            raise GuestError(f"{shlex.join(self.words)} was still running in {self.guest.name} "
                             f"after {timeout} s:\n{''.join(self.output())}{self.guest.console()}")
        return subprocess.CompletedProcess(self.words, self.poll() or 0, *self.output())


class Guest:
    """A running guest, whose device rxe0 is on the interface eth0 at `address`."""

    def __init__(self, index: int, control: Path, shared: Path, qemu: subprocess.Popen[bytes]):
        self.index = index
        self.name = f"guest{index}"
        self.address = f"192.0.2.{index + 1}"
        self.shared = shared
        self._control = control
        self._qemu = qemu
        self._jobs = 0

    def console(self) -> str:
        """The end of what QEMU and the guest's kernel have printed."""
        return (self._control / "console").read_text(errors="replace")[-4000:]

    def check_alive(self) -> None:
        if self._qemu.poll() is not None:
            raise GuestError(f"{self.name} has stopped:\n{self.console()}")

    def await_file(self, path: Path) -> None:
        """Waits for a sign of life."""
        if not eventually(lambda: path.exists() or self._qemu.poll() is not None, BOOT_SECONDS):
            raise GuestError(f"{self.name} did not boot in {BOOT_SECONDS} s:\n{self.console()}")
        self.check_alive()

    def start(self, command: Command, env: Mapping[str, object] | None = None) -> Job:
        """Starts a command as root, in the host's current directory."""
        self._jobs += 1
        stem = self._control / f"job{self._jobs}"
        words = [str(word) for word in command]
        variables = {"PATH": PATH, "HOME": "/root", "GUEST": self.index, "SHARED": self.shared,
                     **(env or {})}
        exports = shlex.join(f"{name}={value}" for name, value in variables.items())
        stem.with_suffix(".sh").write_text(f"echo $$ >/run/{stem.name}.pid\n"
                                           f"ulimit -l unlimited; export {exports}\n"
                                           f"cd {shlex.quote(os.getcwd())} && "
                                           f"exec {shlex.join(words)}\n")
        job = Job(self, stem, words)
        self.check_alive()
        assert self._qemu.stdin
        self._qemu.stdin.write(f"{stem.name}\n".encode())
        return job

    def run(self, command: Command, env: Mapping[str, object] | None = None,
            timeout: float = 60) -> subprocess.CompletedProcess[str]:
        return self.start(command, env).wait(timeout)

    def shell(self, script: str) -> str:
        """Runs a script that must succeed, and gives its output."""
        done = self.run(["sh", "-ec", script])
        if done.returncode:
            raise GuestError(f"in {self.name}, this failed: {script}\n{done.stderr}")
        return done.stdout

    def counters(self) -> dict[str, int]:
        """rxe0's packet and error counters."""
        lines = self.shell("cd /sys/class/infiniband/rxe0/ports/1/hw_counters; grep . *")
        return {name: int(value) for name, value in (line.split(":") for line in lines.split())}


def eventually(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def exit_on_signals() -> None:
    """Makes a signal unwind the program, so that boot() cleans up."""
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda caught, _: sys.exit(128 + caught))


def _qemu_command(image: Image, accelerator: str, cpus: int, memory_mib: int) -> list[str]:
    # Emulation takes "rep movsb" a byte at a time, so memcpy must not be told that it is fast.
    processor = "max" if accelerator == "kvm" else "max,-erms,-fsrm"
    # setpriv ends the guest even if this process is killed outright.
    return [find_tool("setpriv"), "--pdeathsig", "KILL", find_tool("qemu-system-x86_64"),
            "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none",
            "-accel", accelerator, "-cpu", processor, "-smp", str(cpus), "-m", str(memory_mib),
            "-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console",
            "-kernel", str(image.kernel), "-append", "console=ttyS0 quiet panic=-1 mitigations=off"]


def _kvm_works(image: Image) -> bool:
    """Inside another VM, /dev/kvm may exist and yet hang. So see a kernel look for its root."""
    host_boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    hung = image.kernel.with_name(f"kvm-hung-{host_boot}")
    if hung.exists():
        return False
    try:
        probe = subprocess.run(_qemu_command(image, "kvm", 2, 256), stdin=subprocess.DEVNULL,
                               capture_output=True, timeout=KVM_PROBE_SECONDS)
    except subprocess.TimeoutExpired:
        hung.touch()
        return False
    return b"Unable to mount root" in probe.stdout


def _option_value(path: Path) -> str:
    return str(path).replace(",", ",,")


def _export(tag: str, path: Path, extra: str = "") -> list[str]:
    return ["-virtfs", f"local,path={_option_value(path)},mount_tag={tag},security_model=none,"
                       f"multidevs=remap{extra}"]


def _wire(index: int, socket: Path) -> list[str]:
    return ["-netdev", f"stream,id=wire,server={'off' if index else 'on'},addr.type=unix,"
                       f"addr.path={_option_value(socket)}",
            "-device", f"virtio-net-pci,netdev=wire,romfile=,mac=52:54:00:00:00:0{index + 1}"]


@contextlib.contextmanager
def _launch(index: int, command: list[str], control: Path, shared: Path) -> Iterator[Guest]:
    control.mkdir()
    (control / "shared-path").write_text(str(shared))
    command = [*command, *_export("host", Path("/"), ",readonly=on"), *_export("control", control),
               *_export("shared", shared)]
    with open(control / "console", "wb") as console, \
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=console, stderr=console,
                             bufsize=0, start_new_session=True) as qemu:
        try:
            yield Guest(index, control, shared, qemu)
        finally:
            qemu.kill()


def _configure(guest: Guest, wired: bool) -> None:
    # The interface's MTU lets RoCE use its largest, 4096.
    guest.shell(f"""echo {guest.name} >/proc/sys/kernel/hostname
        ip link set lo up
        {"" if wired else "ip link add eth0 type dummy"}
        ip address add {guest.address}/24 dev eth0
        ip link set eth0 mtu 4200 up
        rdma link add rxe0 type rxe netdev eth0
        chmod 666 /dev/infiniband/*""")


@contextlib.contextmanager
def boot(build: Path, count: int = 1, *, shared: Path | None = None, cpus: int | None = None,
         memory_mib: int = 2048, accelerator: str | None = None) -> Iterator[list[Guest]]:
    """Boots one guest or two, and stops them on the way out.

    The accelerator is "kvm", "tcg" or "auto", and SOFTROCE_ACCEL gives its default.
    """
    image = prepare_image(build)
    accelerator = accelerator or os.environ.get("SOFTROCE_ACCEL", "auto")
    if accelerator not in ("auto", "kvm", "tcg"):
        raise GuestError(f"the accelerator is {accelerator!r}; choose auto, kvm or tcg")
    if accelerator == "auto":
        accelerator = "kvm" if _kvm_works(image) else "tcg"
    cpus = cpus or min(4, max(1, len(os.sched_getaffinity(0)) // count))
    command = _qemu_command(image, accelerator, cpus, memory_mib)
    command += ["-initrd", str(image.initramfs)]
    with contextlib.ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="softroce-")))
        shared = (shared or work / "shared").resolve()
        shared.mkdir(parents=True, exist_ok=True)
        guests = []
        for index in range(count):
            network = _wire(index, work / "wire") if count > 1 else []
            guests.append(stack.enter_context(
                _launch(index, command + network, work / str(index), shared)))
            if network:
                guests[-1].await_file(work / "wire")
        for guest in guests:
            guest.await_file(work / str(guest.index) / "booted")
            _configure(guest, count > 1)
        yield guests
