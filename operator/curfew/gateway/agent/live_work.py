"""Tells an agent that waits for work of its own, such as a build in the background, from one that loops.

The wrapper opens one FIFO for every command, and all that the command starts inherits it. So the FIFO has a writer for
as long as any of that runs, wherever it is and across a restart of the gateway.
"""

import os
from contextlib import suppress
from pathlib import Path

from curfew.rules.call.loops import Waiting

_PAUSES = {"sleep", "wait"}
_LOOKS = {"[", "[[", "cat", "cd", "curl", "date", "du", "echo", "find", "grep", "head", "jobs", "kill", "ls", "pgrep"}
_LOOKS |= {"printf", "ps", "rg", "stat", "tail", "test", "true", "wc"}
# The agents' tools that read a background job's output.
_POLLS = {"BashOutput", "TaskOutput", "list_background_processes", "read_background_output"}


class LiveWork:
    def __init__(self, folder: Path) -> None:
        with suppress(FileExistsError):
            os.mkfifo(folder / "live")
            (folder / "live").chmod(0o666)  # The agent is another user.
        self._path = folder / "live"

    def waiting(self, tool: str, command: str | None, *, is_read_only: bool) -> Waiting | None:
        """How a call that is about to start waits, if it does."""
        if not self._is_any_running():
            return None
        if command is None:
            return Waiting.LOOKS if is_read_only or tool in _POLLS else None
        from curfew.rules.call.command_lines import parse

        programs = {one.partition(" ")[0] for one in parse(command).commands}
        if programs & _PAUSES:
            return Waiting.PAUSES
        return Waiting.LOOKS if programs and programs <= _LOOKS else None

    def _is_any_running(self) -> bool:
        try:
            pipe = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError:
            return False
        try:
            return bool(os.read(pipe, 1))
        except BlockingIOError:
            return True
        finally:
            os.close(pipe)
