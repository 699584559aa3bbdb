"""A Debian guest under software emulation, with its own kernel and no way out but `nic`."""

from pathlib import Path

from e2e.clusters.vm import debian
from tests.support.daemon import Daemon

BOOT = """#!/bin/bash
export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
mount --options remount,rw /
mount --make-rshared /
mount --types cgroup2 none /sys/fs/cgroup
mount --mkdir --types tmpfs none /dev/shm
modprobe --all overlay bridge veth virtio_net
ip link set lo up
"""


class Guest(Daemon):
    """Boots, and runs `script` as its first process. The log is its console."""

    def __init__(self, work: Path, log: Path, script: str, files: dict[str, Path | str], nic: str):
        system, tree, self.disk = debian.root(debian.NODE), work / "guest", work / "guest.img"
        debian.run("cp", "--archive", "--link", system, tree)
        for name, content in {**files, "/boot.sh": BOOT + script}.items():
            target = tree / name.lstrip("/")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)  # or the write would reach the cached system, through the hard link
            if isinstance(content, Path):
                debian.run("cp", "--archive", "--dereference", content, target)
            else:
                target.write_text(content)
        (tree / "boot.sh").chmod(0o755)
        debian.run("mke2fs", "-t", "ext4", "-d", tree, self.disk, "8G")
        options = {
            "accel": "tcg,thread=multi",
            "cpu": "max",
            "smp": 2,
            "m": 3072,
            "display": "none",
            "serial": "stdio",
            "kernel": next(system.glob("boot/vmlinuz-*")),
            "initrd": next(system.glob("boot/initrd.img-*")),
            # When the script ends the kernel panics, and with no reboot qemu exits.
            "append": "root=/dev/vda console=ttyS0 quiet init=/boot.sh mitigations=off panic=-1",
            "drive": f"file={self.disk},if=virtio,format=raw,cache=unsafe",
            "nic": nic,
        }
        words = [word for name, value in options.items() for word in (f"-{name}", value)]
        super().__init__(log, "qemu-system-x86_64", "-no-reboot", *words)
