"""What a local run asks of the kernel. What only Linux has does nothing elsewhere, or raises OSError."""

import ctypes
import errno
import os
import re
import signal
import sys
from collections.abc import Collection
from contextlib import suppress
from glob import glob
from pathlib import Path

_PR_SET_DUMPABLE, _PR_CAPBSET_DROP, _PR_SET_CHILD_SUBREAPER = 4, 24, 36
_CAP_SYS_ADMIN = 21
_CLONE_NEWNS, _CLONE_NEWUSER, _CLONE_NEWPID = 0x20000, 0x10000000, 0x20000000
_MS_NOSUID, _MS_NODEV, _MS_NOEXEC, _MS_BIND = 2, 4, 8, 0x1000
_SSH_CONFIG = Path("/etc/ssh/ssh_config")


def keep_memory_private() -> None:
    """Other processes of this user can then read neither its memory nor its environment, and it dumps no core."""
    with suppress(OSError):
        _call("prctl", _PR_SET_DUMPABLE, 0, 0, 0, 0)


def adopt_orphans() -> None:
    with suppress(OSError):
        _call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def children() -> set[int]:
    found = set()
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            # The name, in brackets, may hold anything. The state and the parent follow it.
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.add(int(stat.parent.name))
    return found


def kill_children(spared: Collection[int] = ()) -> bool:
    """Whether there were any. Their own children become orphans, for the next call."""
    doomed = children().difference(spared)
    for pid in doomed:
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, os.WNOHANG)
    return bool(doomed)


def signal_group(group: int, signal_number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal_number)


def enter_namespaces() -> None:
    """The next child is process 1 of a namespace of its own. It has the same user, and the same rights to files."""
    keeper, (entered, tell) = os.getpid(), os.pipe()
    # Root keeps its rights to others' files only if all users are mapped, which takes a process that stays outside.
    if not (mapper := os.fork()):
        os.close(tell)
        try:
            if os.read(entered, 1):
                _map_users(Path(f"/proc/{keeper}"))
        except OSError as error:
            os._exit(error.errno or errno.EPERM)
        os._exit(0)
    try:
        _call("unshare", _CLONE_NEWUSER | _CLONE_NEWNS | _CLONE_NEWPID)
        os.write(tell, b"y")
    finally:
        os.close(entered)
        os.close(tell)
        failure = os.waitstatus_to_exitcode(os.waitpid(mapper, 0)[1])
    if failure:
        raise OSError(failure, f"uid_map: {os.strerror(failure)}")


def hide_the_outside(folder: str) -> None:
    """For process 1: hides other processes and the folder, and leaves no program the right to uncover them."""
    for kind, path in (("proc", "/proc"), ("tmpfs", folder)):
        flags = ctypes.c_ulong(_MS_NOSUID | _MS_NODEV | _MS_NOEXEC)
        _call("mount", kind.encode(), os.fsencode(path), kind.encode(), flags, None)
    with suppress(OSError):
        _own_what_ssh_includes(_SSH_CONFIG, Path(folder, "copy"))
    _call("prctl", _PR_CAPBSET_DROP, _CAP_SYS_ADMIN, 0, 0, 0)


def _own_what_ssh_includes(config: Path, copy: Path) -> None:
    """Root's files seem to be nobody's in here, and ssh includes no such file. So a copy is laid over each."""
    lines = re.findall(r"^\s*include[\s=]+(.*)", config.read_text(errors="replace"), re.IGNORECASE | re.MULTILINE)
    patterns = (_SSH_CONFIG.parent / word.strip('"') for line in lines for word in line.split())
    for included in (Path(name) for pattern in patterns for name in glob(str(pattern))):
        if included.stat().st_uid not in (0, os.getuid()):
            copy.write_bytes(included.read_bytes())
            copy.chmod(included.stat().st_mode)
            _call("mount", bytes(copy), bytes(included), None, ctypes.c_ulong(_MS_BIND), None)
            copy.unlink()
            _own_what_ssh_includes(included, copy)


def _map_users(process: Path) -> None:
    is_root = os.geteuid() == 0
    if not is_root:
        (process / "setgroups").write_text("deny")
    for name, own in (("uid_map", os.geteuid()), ("gid_map", os.getegid())):
        known = (line.split() for line in Path("/proc/self", name).read_text().splitlines())
        ranges = [f"{first} {first} {count}" for first, _, count in known] if is_root else [f"{own} {own} 1"]
        (process / name).write_text("\n".join(ranges))


def _call(function: str, *arguments: object) -> None:
    if sys.platform != "linux":
        raise OSError(errno.ENOSYS, "only Linux has them")
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
