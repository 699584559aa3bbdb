"""What `curfew run` itself says. Standard output is the agent's, and so is the terminal while the agent draws on it."""

import asyncio
import os
import select
import sys
import termios
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import click

from curfew.api.text import printable

_STDERR, _LOCAL_MODES = 2, 3
_LOOK_INTERVAL = 0.5
# What waits for the terminal to be free. The run's status has its warnings too.
_waiting = deque[bytes](maxlen=200)
_is_shared = False
# Whoever asks holds it, so that one question is asked at a time.
keyboard = asyncio.Lock()


def tell(text: str, end: str = "\n", *, is_urgent: bool = False) -> None:
    """What is urgent is written over the agent's interface, since the agent waits for it."""
    line = f"curfew: {printable(text)}"
    if is_urgent and is_drawn_on():
        with suppress(OSError):
            click.echo(f"\r\n{line}\r\n", err=True, nl=False)
    else:
        _show(f"{line}{end}".encode())


async def ask(question: str, over: asyncio.Future[Any]) -> str | None:
    """The line that is typed. None if the question is `over` first, or the agent begins to draw."""
    # What was typed while the agent worked is no answer.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    tell(question, end="")
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(0, typed.set)
    over.add_done_callback(lambda _: typed.set())
    try:
        while await typed.wait() and not (over.done() or is_drawn_on()):
            # The agent may have read the line first.
            if select.select([0], [], [], 0)[0]:
                return os.read(0, 4096).decode(errors="replace").strip()
            typed.clear()
        return None
    finally:
        loop.remove_reader(0)


def is_drawn_on() -> bool:
    """A program that draws an interface reads each key as it is typed, and so turns off the terminal's line editing."""
    try:
        return not termios.tcgetattr(_STDERR)[_LOCAL_MODES] & termios.ICANON
    except termios.error:
        return False


def is_free() -> bool:
    """Whether a person is there, and nothing would be drawn over. A background job that read it would be suspended."""
    try:
        return os.tcgetpgrp(_STDERR) == os.getpgrp() and not is_drawn_on()
    except OSError:
        return False


@asynccontextmanager
async def shared_with_the_agent() -> AsyncIterator[int]:
    """Yields the standard error for Curfew's other processes. Leaves the terminal usable, however the agent ended."""
    global _is_shared
    if not sys.stderr.isatty():
        yield _STDERR
        return
    loop, (heard, told) = asyncio.get_running_loop(), os.pipe()
    modes = termios.tcgetattr(_STDERR) if is_free() else None
    os.set_blocking(heard, False)

    def relay() -> None:
        with suppress(BlockingIOError):
            _show(os.read(heard, 65536))

    async def keep_looking() -> None:
        while True:
            await asyncio.sleep(_LOOK_INTERVAL)
            _show(b"")

    loop.add_reader(heard, relay)
    looking = asyncio.create_task(keep_looking())
    _is_shared = True
    try:
        yield told
    finally:
        _is_shared = False
        looking.cancel()
        loop.remove_reader(heard)
        with suppress(OSError, termios.error):
            if modes and os.tcgetpgrp(_STDERR) == os.getpgrp():
                termios.tcsetattr(_STDERR, termios.TCSANOW, modes)
        relay()
        os.close(heard)
        os.close(told)
        _show(b"")


def _show(text: bytes) -> None:
    if text:
        _waiting.append(text)
    while _waiting and not (_is_shared and is_drawn_on()):
        with suppress(OSError):  # The terminal was closed.
            click.echo(_waiting.popleft(), err=True, nl=False)
