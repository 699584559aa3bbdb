"""What a local run asks of the kernel. What only Linux has does nothing elsewhere, or raises OSError."""

import ctypes
import errno
import fcntl
import os
import re
import signal
import socket
import struct
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from glob import glob
from pathlib import Path

_PR_SET_DUMPABLE, _PR_CAPBSET_DROP, _PR_SET_CHILD_SUBREAPER = 4, 24, 36
_CAP_SYS_ADMIN = 21
_CLONE_NEWNS, _CLONE_NEWUSER, _CLONE_NEWPID, _CLONE_NEWNET = 0x20000, 0x10000000, 0x20000000, 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_MS_RDONLY, _MS_NOSUID, _MS_NODEV, _MS_NOEXEC, _MS_REMOUNT, _MS_BIND, _MS_REC = 1, 2, 4, 8, 32, 0x1000, 0x4000
_INERT = _MS_NOSUID | _MS_NODEV | _MS_NOEXEC
_SSH_CONFIG = Path("/etc/ssh/ssh_config")


def keep_memory_private() -> None:
    """Other processes of this user can then read neither its memory nor its environment, and it dumps no core."""
    with suppress(OSError):
        _call("prctl", _PR_SET_DUMPABLE, 0, 0, 0, 0)


def adopt_orphans() -> None:
    with suppress(OSError):
        _call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def children() -> set[int]:
    return {pid for path in Path("/proc").glob("[0-9]*") if _parent(pid := int(path.name)) == os.getpid()}


def ancestors(pid: int) -> Iterator[int]:
    while pid := _parent(pid):
        yield pid


def process_name(pid: int) -> str:
    """Containers that share a home have the same numbers for different processes."""
    with suppress(OSError):
        return f"{pid} {os.readlink('/proc/self/ns/pid')}"
    return str(pid)


def peer(connection: socket.socket) -> int:
    """The process at the other end, or 0."""
    if sys.platform != "linux":
        return 0
    return int(struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[int]:
    """The file's descriptor, to append to. The lock lasts until all who were given that have closed it, or died."""
    with open(path, "ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield file.fileno()


def _parent(pid: int) -> int:
    try:
        # The name, in brackets, may hold anything. The state and the parent follow it.
        return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    except OSError:
        return 0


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


def leave_the_network() -> None:
    """For process 1, before `hide_the_outside`. It then has only a loopback of its own.

    A socket in the file system would still lead out, to a resolver, to Docker or to the desktop. So each is covered.
    """
    listed = (line.split(maxsplit=7)[7:] for line in Path("/proc/self/net/unix").read_bytes().splitlines())
    for path in {os.fsdecode(name) for names in listed for name in names if name.startswith(b"/")}:
        # One that is out of this user's reach, or gone, needs no cover.
        with suppress(OSError):
            if Path(path).is_socket():
                _mount(os.devnull, path, None, _MS_BIND)
    _call("unshare", _CLONE_NEWNET)
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def hide_the_outside(hidden: Sequence[str], own: str, read_only: Sequence[str]) -> None:
    """For process 1: hides other processes and folders, and leaves no program the right to uncover them.

    A hidden folder seems empty, and what is written there is gone with the run. `own` stays, though it is in one.
    """
    _mount("proc", "/proc", "proc", _INERT)
    kept = os.open(own, os.O_RDONLY)
    for folder in hidden:
        _mount("tmpfs", folder, "tmpfs", _INERT)
    os.makedirs(own, exist_ok=True)
    _mount(f"/proc/self/fd/{kept}", own, None, _MS_BIND)
    os.close(kept)
    for path in read_only:
        _mount(path, path, None, _MS_BIND | _MS_REC)
        _mount(path, path, None, _MS_BIND | _MS_REMOUNT | _MS_RDONLY | _INERT)
    with suppress(OSError):
        _own_what_ssh_includes(_SSH_CONFIG, Path(hidden[0], "copy"))
    _pin({above for path in (*hidden, *read_only) for above in Path(path).resolve().parents[:-2]}, Path(hidden[0]))
    _call("prctl", _PR_CAPBSET_DROP, _CAP_SYS_ADMIN, 0, 0, 0)


def _pin(folders: Collection[Path], scratch: Path) -> None:
    """Else the agent could move `~/.local` aside, and later runs would find no records and no quotas.

    A folder cannot be moved while something is mounted on it. That is done in a second view of each, which is then
    covered: in the agent's own view, each mount would be a border that no link or rename can cross. There is none
    of a folder at the top, such as `/tmp`, since Codex's sandbox fails on a second view of its own files there.
    """
    movable = (one for one in folders if os.access(one.parent, os.W_OK) and not one.is_mount())
    for number, folder in enumerate(movable):
        (view := scratch / str(number)).mkdir()
        _mount(folder, view, None, _MS_BIND | _MS_REC)
        _mount("tmpfs", view, "tmpfs", _INERT | _MS_RDONLY)
    _mount("tmpfs", scratch, "tmpfs", _INERT)


def _mount(source: str | Path, target: str | Path, kind: str | None, flags: int) -> None:
    _call("mount", os.fsencode(source), os.fsencode(target), kind and kind.encode(), ctypes.c_ulong(flags), None)


def _own_what_ssh_includes(config: Path, copy: Path) -> None:
    """Root's files seem to be nobody's in here, and ssh includes no such file. So a copy is laid over each."""
    lines = re.findall(r"^\s*include[\s=]+(.*)", config.read_text(errors="replace"), re.IGNORECASE | re.MULTILINE)
    patterns = (_SSH_CONFIG.parent / word.strip('"') for line in lines for word in line.split())
    for included in (Path(name) for pattern in patterns for name in glob(str(pattern))):
        if included.stat().st_uid not in (0, os.getuid()):
            copy.write_bytes(included.read_bytes())
            copy.chmod(included.stat().st_mode)
            _mount(copy, included, None, _MS_BIND)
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
