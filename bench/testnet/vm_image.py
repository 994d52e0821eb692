"""What a soft-RoCE guest boots: the distribution's kernel and a small initramfs, in a cache."""
import fcntl
import hashlib
import os
import platform
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

MODULES = ["virtio_pci", "virtio_net", "9p", "9pnet_virtio", "overlay", "dummy", "crc32_generic",
           "rdma_rxe", "rdma_ucm"]
INIT = Path(__file__).with_name("vm_init.sh")


class GuestError(Exception):
    """A guest cannot be built or run; the text says why."""


@dataclass(frozen=True)
class Image:
    kernel: Path
    initramfs: Path


def find_tool(name: str) -> str:
    path = shutil.which(name, path=os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin")
    if not path:
        raise GuestError(f"{name} is not installed; run: etc/install-deps test")
    return path


def _tool(name: str, *arguments: str | Path, cwd: Path | None = None, feed: str = "") -> str:
    done = subprocess.run([find_tool(name), *arguments], cwd=cwd, input=feed, text=True,
                          capture_output=True, env={**os.environ, "LC_ALL": "C"})
    if done.returncode:
        hint = "; try again after: apt-get update" if name.startswith("apt") else ""
        raise GuestError(f"{name} {arguments[0]} failed: {done.stderr.strip()}{hint}")
    return done.stdout


def _kernel_packages() -> list[str]:
    ubuntu = platform.freedesktop_os_release()["ID"] == "ubuntu"
    meta = "linux-image-generic" if ubuntu else "linux-image-amd64"
    packages: list[str] = re.findall(r"Depends: (linux-(?:image|modules)\S*-\d+\.\d\S*)",
                                     _tool("apt-cache", "depends", meta))
    if not packages:
        raise GuestError(f"apt knows no kernel behind {meta}; run: apt-get update")
    if ubuntu:  # whose image holds no modules, and whose meta-package names only the extra ones
        packages += [name.replace("image", "modules") for name in packages if "image" in name]
    return packages


def _fetch_kernel(work: Path, into: Path) -> None:
    """Keeps the kernel and the modules that a guest needs, named in the order they load in."""
    _tool("apt-get", "download", *_kernel_packages(), cwd=work)
    tree = work / "tree"
    for package in work.glob("*.deb"):
        _tool("dpkg-deb", "--extract", package, tree)
    kernel = next(tree.glob("boot/vmlinuz-*"))
    version = kernel.name.removeprefix("vmlinuz-")
    base = tree if (tree / "lib/modules").is_dir() else tree / "usr"
    _tool("depmod", "--basedir", base, version)
    needed = _tool("modprobe", "--dirname", base, "--set-version", version, "--config", os.devnull,
                   "--show-depends", "--all", *MODULES)
    kept = work / "kept"
    (kept / "modules").mkdir(parents=True)
    for order, path in enumerate(dict.fromkeys(re.findall(r"^insmod (.*\.ko\S*)", needed, re.M))):
        module = Path(shutil.copy(path, kept / "modules" / f"{order:02}-{Path(path).name}"))
        if module.suffix != ".ko":
            _tool({".xz": "xz", ".zst": "zstd"}[module.suffix], "-d", module)
    shutil.copy(kernel, kept / "vmlinuz")
    kept.rename(into)


def _build_initramfs(work: Path, modules: Path, into: Path) -> None:
    root = work / "root"
    shutil.copytree(modules, root / "modules", ignore=shutil.ignore_patterns("*.zst"))
    (root / "bin").mkdir()
    shutil.copy(find_tool("busybox"), root / "bin/busybox")
    (root / "bin/sh").symlink_to("busybox")
    Path(shutil.copy(INIT, root / "init")).chmod(0o755)
    names = "\n".join(sorted(str(path.relative_to(root)) for path in root.rglob("*")))
    _tool("cpio", "--create", "--format=newc", "--file", work / "cpio", cwd=root, feed=names + "\n")
    (work / "cpio").rename(into)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def prepare_image(build: Path) -> Image:
    """Downloads and builds what the cache under `build` lacks. Installs nothing."""
    if platform.machine() != "x86_64":
        raise GuestError("soft-RoCE guests need an x86-64 host")
    cache = build.resolve() / "softroce"
    cache.mkdir(parents=True, exist_ok=True)
    kernel = cache / f"kernel-{_digest(' '.join(MODULES))}"
    initramfs = kernel / f"initramfs-{_digest(INIT.read_text())}"
    with open(cache / "lock", "w") as lock, tempfile.TemporaryDirectory(dir=cache) as work:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not kernel.exists():
            _fetch_kernel(Path(work), kernel)
        if not initramfs.exists():
            _build_initramfs(Path(work), kernel / "modules", initramfs)
    return Image(kernel / "vmlinuz", initramfs)
