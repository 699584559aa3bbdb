"""The gateway's side of `shell.sh`, which runs a shell command in the agent's container and can end it.

They talk through FIFOs, since an agent's sandbox shuts a command off from the network. Each call has a folder:

    key         how the wrapper knows its own call: the opening, rest and folder of a `CommandKey`
    ticket      one `y` and many `n`, so that of two wrappers with the same key one wins
    background  there if the command is meant to outlive its call, and so the gateway too
    ended       there if the call ended before the command started: what to tell the model instead of running it
    reports     lines from the wrapper: `skipped`; or perhaps `headless`, then `watched` or `unwatched`, any number of
                `cpu TICKS`, and `exited CODE` or `gone`
    orders      `measure`; or the seconds between SIGTERM and SIGKILL, and what to tell the model. Closing it ends the
                command too
    output      a copy of the command's output, where its tool has an idle timeout
"""

import asyncio
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

# From SIGTERM to SIGKILL.
GRACE = 2.0
_READ_SIZE = 1 << 16
_TICKS_PER_SECOND = 100
# Of one core. A server that waits and a loop that sleeps stay below it; work on a crowded machine does not.
_BUSY_SHARE, _FEWEST_BUSY_TICKS = 0.05, 3
_MEASURES_PER_IDLE_TIMEOUT, _SHORTEST_MEASURE = 4, 0.25


@dataclass(frozen=True)
class CommandKey:
    """The wrapper looks for `opening + rest` in the identity that the agent starts it with."""

    # What the agent puts just before the command. Empty where `rest` is the call's id, which no hook can rewrite.
    opening: str
    # The command, and what the agent puts just after it.
    rest: str
    # Where the command starts, if the hook says.
    folder: str = ""


class CommandListener(Protocol):
    def command_started(self) -> None: ...

    def command_progressed(self) -> None: ...

    def command_ended(self) -> None:
        """The wrapper has said its last, or is gone."""


class Command:
    def __init__(
        self, folder: Path, key: CommandKey, listener: CommandListener, *, is_background: bool, copies_output: bool
    ) -> None:
        """Raises OSError."""
        self.key, self.is_background = key, is_background
        self.has_started = self.is_watched = self.is_headless = self.was_skipped = self.is_gone = False
        self.exit_code: int | None = None
        # The first is set once no other wrapper can take this command's place: it has started, or never will.
        self.settled, self.ended = asyncio.Event(), asyncio.Event()
        self._folder, self._listener = folder, listener
        self._loop, self._pipes = asyncio.get_running_loop(), dict[str, int]()
        self._next_measure: asyncio.TimerHandle | None = None
        self._measured_at, self._ticks = self._loop.time(), 0
        folder.mkdir(exist_ok=True)
        try:
            os.write(self._open("ticket", os.O_RDWR), b"y" + b"n" * 500)
            self._open("orders", os.O_RDWR)
            self._loop.add_reader(self._open("reports", os.O_RDONLY), self._hear)
            if copies_output:
                self._loop.add_reader(self._open("output", os.O_RDWR), self._note_output)
            if is_background:
                _publish(folder / "background", "")
            # Last, since it is what the wrapper looks for.
            _publish(folder / "key", f"{key.opening}\0{key.rest}\0{key.folder}\0")
        except OSError:
            self.close()
            raise

    @property
    def is_running(self) -> bool:
        self.catch_up()
        return self.has_started and not self.ended.is_set()

    def watch_cpu(self, idle_timeout: float | None) -> None:
        """Often enough that a command which is busy and silent shows progress within that time. None stops it."""
        if self._next_measure:
            self._next_measure.cancel()
        if idle_timeout and self.is_watched and "orders" in self._pipes:
            delay = max(idle_timeout / _MEASURES_PER_IDLE_TIMEOUT, _SHORTEST_MEASURE)
            self._next_measure = self._loop.call_later(delay, self._measure, idle_timeout)

    def order_end(self, text: str, grace: float) -> None:
        """It is kept for a wrapper that has not started yet."""
        self.watch_cpu(None)
        self._order(f"{grace} {text}")
        if not self.has_started:
            with suppress(OSError):
                _publish(self._folder / "ended", text)

    def close_unless_started(self) -> None:
        if not self.is_running:
            self.close()

    def catch_up(self) -> None:
        """Hear what the wrapper has said by now. A hook's word may have overtaken it."""
        if "reports" in self._pipes:
            self._take(self._read("reports") or b"")

    def close(self) -> None:
        self.watch_cpu(None)
        self.settled.set()
        # Removed first, so that nobody opens a FIFO and waits for a reader that has left.
        shutil.rmtree(self._folder, ignore_errors=True)
        while self._pipes:
            self._loop.remove_reader(pipe := self._pipes.popitem()[1])
            os.close(pipe)

    def _open(self, name: str, mode: int) -> int:
        with suppress(FileExistsError):  # From before a restart.
            os.mkfifo(self._folder / name)
        path = self._folder / name
        path.chmod(0o666)  # The agent is another user.
        self._pipes[name] = os.open(path, mode | os.O_NONBLOCK)
        return self._pipes[name]

    def _order(self, text: str) -> None:
        if "orders" in self._pipes:
            with suppress(BlockingIOError):
                os.write(self._pipes["orders"], f"{text}\0".encode())

    def _measure(self, idle_timeout: float) -> None:
        self._order("measure")
        self.watch_cpu(idle_timeout)

    def _read(self, name: str) -> bytes | None:
        with suppress(BlockingIOError):
            return os.read(self._pipes[name], _READ_SIZE)
        return None

    def _hear(self) -> None:
        if reports := self._read("reports"):
            self._take(reports)
        elif reports is not None:
            self._end()

    def _take(self, reports: bytes) -> None:
        for report in reports.splitlines():
            match report.split():
                case [b"headless"]:
                    self.is_headless = True
                case [b"watched" | b"unwatched" as how] if not self.has_started:
                    self.has_started, self.is_watched = True, how == b"watched"
                    self._measured_at = self._loop.time()
                    (self._folder / "key").unlink(missing_ok=True)
                    self.settled.set()
                    self._listener.command_started()
                case [b"cpu", ticks] if ticks.isdigit() and len(ticks) <= 15:
                    self._note_cpu(int(ticks))
                case [b"exited", code] if code.isdigit() and len(code) <= 3:
                    self.exit_code = int(code)
                    return self._end()
                case [b"gone" | b"skipped" as how]:
                    self.is_gone, self.was_skipped = how == b"gone", how == b"skipped"
                    return self._end()
        return None

    def _note_cpu(self, ticks: int) -> None:
        now = self._loop.time()
        if ticks - self._ticks >= max(_BUSY_SHARE * _TICKS_PER_SECOND * (now - self._measured_at), _FEWEST_BUSY_TICKS):
            self._listener.command_progressed()
        self._measured_at, self._ticks = now, ticks

    def _note_output(self) -> None:
        if self._read("output"):
            self._listener.command_progressed()

    def _end(self) -> None:
        self.ended.set()
        self._listener.command_ended()
        self.close()


class _Nobody:
    def command_started(self) -> None: ...

    def command_progressed(self) -> None: ...

    def command_ended(self) -> None: ...


def left_by_a_restart(folder: Path, text: str) -> Command | None:
    """Its call has ended. A command that is still to start would have no clock, so it is told `text` instead."""
    try:
        opening, rest, start, _ = (folder / "key").read_bytes().decode().split("\0")
        _publish(folder / "ended", text)
        return Command(folder, CommandKey(opening, rest, start), _Nobody(), is_background=False, copies_output=False)
    except (OSError, ValueError):
        shutil.rmtree(folder, ignore_errors=True)
        return None


def _publish(path: Path, text: str) -> None:
    (draft := path.with_name("draft")).write_text(text, "utf-8")
    draft.rename(path)
