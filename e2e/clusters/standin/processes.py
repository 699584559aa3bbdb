"""Processes that behave as a container's first one does.

Each adopts its orphaned descendants, as PID 1 would, and the stand-in adopts them when it dies. So
any child that the stand-in did not start itself is left over from a dead container, and is killed.
"""

import asyncio
import os
import re
import signal
import subprocess
from pathlib import Path

import psutil

from tests.support.daemon import PR_SET_CHILD_SUBREAPER, PR_SET_PDEATHSIG, prctl

_started: set[int] = set()


def adopt_orphans() -> None:
    prctl(PR_SET_CHILD_SUBREAPER, 1)


def _become_container() -> None:
    adopt_orphans()
    prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background job inherits it ignored


def _kill_leftovers() -> None:
    while leftovers := {child.pid for child in psutil.Process().children()} - _started:
        for pid in leftovers:
            os.kill(pid, signal.SIGKILL)
        for pid in leftovers:
            os.waitpid(pid, 0)


def kill_everything() -> None:
    _started.clear()
    _kill_leftovers()


class Process:
    def __init__(self, argv: list[str], env: dict[str, str], cwd: Path, output: Path = Path(os.devnull)):
        with output.open("ab") as log:
            self._child = subprocess.Popen(
                argv,
                env=env,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=_become_container,
            )
        self.pid = self._child.pid
        _started.add(self.pid)
        self._exited = asyncio.Event()
        self._handle = os.pidfd_open(self.pid)
        asyncio.get_running_loop().add_reader(self._handle, self._reap)

    def _reap(self) -> None:
        asyncio.get_running_loop().remove_reader(self._handle)
        os.close(self._handle)
        self._child.wait()
        _started.discard(self.pid)
        _kill_leftovers()
        self._exited.set()

    async def wait(self) -> int:
        await self._exited.wait()
        code = self._child.returncode
        return 128 - code if code < 0 else code

    def terminate(self) -> None:
        """As for PID 1, SIGTERM does nothing to a process that has no handler for it."""
        if self._child.poll() is None:
            caught = re.findall(r"SigCgt:\s*(\w+)", Path(f"/proc/{self.pid}/status").read_text())[0]
            if int(caught, 16) >> (signal.SIGTERM - 1) & 1:
                self._child.terminate()

    def kill(self) -> None:
        self._child.kill()
