"""Long-running child processes that never outlive their parent."""

import ctypes
import random
import signal
import socket
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Self, TypeVar

from tests.support.polling import until

T = TypeVar("T")
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
prctl = ctypes.CDLL(None).prctl


def free_port() -> int:
    """From below the ephemeral range, so that no outgoing connection takes it before it is bound."""
    while True:
        with socket.socket() as probe:
            port = random.SystemRandom().randrange(21000, 32000)
            if probe.connect_ex(("127.0.0.1", port)) != 0:
                return port


class Daemon:
    def __init__(self, log: Path, *argv: object, stop_with: int = signal.SIGKILL, cwd: Path | None = None):
        self.log = log
        self._argv = [str(word) for word in argv]
        self._stop_with = stop_with
        self._cwd = cwd or log.parent

    def start(self) -> None:
        # The kernel sends that signal when the parent *thread* ends, so only the main one may ask for it.
        tied = threading.current_thread() is threading.main_thread()
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self._argv,
                cwd=self._cwd,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=(lambda: prctl(PR_SET_PDEATHSIG, self._stop_with)) if tied else None,
            )

    def stop(self) -> None:
        self.process.send_signal(self._stop_with)
        self.resume()
        self.process.wait()

    def pause(self) -> None:
        self.process.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def until(self, look: Callable[[], T | None], what: str, timeout: float = 120) -> T:
        """Waits for something that this process brings about, and shows its log if it never does."""

        def look_while_alive() -> T | None:
            if self.process.poll() is not None:
                raise RuntimeError(f"{self._argv[0]} exited with {self.process.returncode}:\n{self._tail()}")
            return look()

        return until(look_while_alive, lambda: f"{what}:\n{self._tail()}", timeout)

    def _tail(self) -> str:
        return self.log.read_text(errors="replace")[-3000:]

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
