"""Debian, for the `vm` lane: packages on this machine, and root file systems from debootstrap."""

import hashlib
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

from tests.support.programs import CACHE, cache_lock

FOLDER = CACHE / "vm"
HOST_PACKAGES = {"debootstrap": "debootstrap", "mke2fs": "e2fsprogs", "nc": "netcat-openbsd"}
# An older one lets a CPU run stale code while the other patches the kernel, and then both hang for good.
OLDEST_QEMU = 8, 1
NODE = "containerd,runc,containernetworking-plugins,iptables,iproute2,kmod,procps,linux-image-cloud-amd64,buildah"
PYTHON = "python3,python3-venv,busybox-static,ca-certificates"
# Every megabyte is unpacked again under emulation, at each boot.
UNUSED = "usr/share/doc", "usr/share/man", "usr/share/locale", "var/cache/apt", "var/lib/apt/lists"


def run(*command: object, **options: object) -> str:
    """The command's output. If it fails, the error has all that it said."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{' '.join(done.args)} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout


def prepare_host() -> None:
    if os.geteuid() != 0 or not shutil.which("apt-get") or os.uname().machine != "x86_64":
        raise SystemExit("The vm lane needs root on an x86-64 Debian machine, for debootstrap and chroot.")
    FOLDER.mkdir(parents=True, exist_ok=True)
    if missing := [package for program, package in HOST_PACKAGES.items() if not shutil.which(program)]:
        print("Installing", *missing, flush=True)
        run("apt-get", "update")
        run("apt-get", "install", "--yes", "--no-install-recommends", *missing)
    if _qemu_version() < OLDEST_QEMU:
        _install_qemu()


def _qemu_version() -> tuple[int, ...]:
    said = run("qemu-system-x86_64", "--version") if shutil.which("qemu-system-x86_64") else "0.0"
    return tuple(map(int, re.search(r"(\d+)\.(\d+)", said).groups()))


def _install_qemu() -> None:
    """Bookworm's own is too old. The machine's list of sources stays as it is."""
    print("Installing qemu-system-x86", flush=True)
    options = []
    if platform.freedesktop_os_release().get("VERSION_CODENAME") == "bookworm":
        (backports := FOLDER / "backports.list").write_text(f"deb {_mirror()} bookworm-backports main\n")
        run("apt-get", f"--option=Dir::Etc::SourceList={backports}", "update")
        options = [f"--option=Dir::Etc::SourceList={backports}", "--target-release=bookworm-backports"]
    else:
        run("apt-get", "update")
    run("apt-get", *options, "install", "--yes", "--no-install-recommends", "qemu-system-x86")


def _mirror() -> str:
    run("apt-get", "update")
    sources = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian").split()
    return next(source for source in sources if "security" not in source)


def root(packages: str) -> Path:
    """A minimal Debian with these packages, made once."""
    folder = FOLDER / f"root-{hashlib.sha256(packages.encode()).hexdigest()[:8]}"
    with cache_lock(folder.name):
        if not folder.exists():
            print("Bootstrapping Debian with", packages, flush=True)
            partial, downloads = folder.with_suffix(".partial"), FOLDER / "debs"
            shutil.rmtree(partial, ignore_errors=True)
            downloads.mkdir(exist_ok=True)
            options = "--variant=minbase", f"--include={packages}", f"--cache-dir={downloads}"
            run("debootstrap", *options, "bookworm", partial, _mirror())
            for unused in UNUSED:
                shutil.rmtree(partial / unused)
            partial.rename(folder)
    return folder
