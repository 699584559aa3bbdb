"""Starts and ends a local agent through its keeper. `keeper_main.py` is the other side, and describes the messages."""

import asyncio
import json
import signal
import socket
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

from curfew.local.environments import RunFailure
from curfew.timeouts import within

_EXIT_TIMEOUT = 6.0
_GONE = "its parent process was ended from outside"


class NoNamespaces(Exception):
    """The text says why."""


class FileView(NamedTuple):
    """What an agent with namespaces has of Curfew's files."""

    hidden: list[str]
    # Its preset's files.
    own: str
    read_only: list[str]


class Keeper:
    def __init__(
        self, process: asyncio.subprocess.Process, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.process, self._reader, self._writer = process, reader, writer
        # The agent's return code, from the moment that it has started.
        self.exited: asyncio.Task[int] | None = None
        # Inside a fence: the sockets on which the agent finds its gateway, and its proxy.
        self.listeners: list[socket.socket] = []

    @classmethod
    async def start(cls, env: Mapping[str, str], view: FileView | None = None, *, is_fenced: bool = False) -> Self:
        """With a view, the agent gets namespaces, and sees no other processes. Raises NoNamespaces."""
        ours, theirs = socket.socketpair()
        door, their_door = socket.socketpair()
        with theirs, their_door:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "curfew.local.keeper_main", str(theirs.fileno())),
                *([json.dumps(view)] if view else []),
                *([str(their_door.fileno())] if is_fenced else []),
                env=env,
                pass_fds=[theirs.fileno(), *[their_door.fileno()] * is_fenced],
                start_new_session=True,
            )
        keeper = cls(process, *await asyncio.open_connection(sock=ours))
        with door:
            if (obstacle := await keeper._receive(_GONE)) and view:
                await keeper.finish()
                raise NoNamespaces(obstacle)
            if is_fenced:
                keeper.listeners = [socket.socket(fileno=one) for one in socket.recv_fds(door, 1, 2)[1]]
        return keeper

    async def start_agent(self, command: Sequence[str], env: Mapping[str, str]) -> asyncio.Task[int]:
        """Raises RunFailure."""
        self._send({"command": command, "env": env})
        if obstacle := await self._receive(_GONE):
            raise RunFailure(f"the agent cannot be started: {command[0]}: {obstacle}")
        self.exited = asyncio.create_task(self._receive(-signal.SIGKILL))
        return self.exited

    def signal_agent(self, signal_number: signal.Signals) -> None:
        self._send(signal_number)

    async def finish(self) -> None:
        """Ends all of the agent's processes."""
        if self.exited:
            self.signal_agent(signal.SIGKILL)
            await asyncio.wait([self.exited], timeout=_EXIT_TIMEOUT)
        self._writer.close()
        try:
            await within(_EXIT_TIMEOUT, self.process.wait())
        except TimeoutError:
            self.process.kill()
            await self.process.wait()

    def _send(self, message: object) -> None:
        if not self._writer.is_closing():
            self._writer.write(json.dumps(message).encode() + b"\n")

    async def _receive(self, if_gone: object) -> Any:
        with suppress(ConnectionError):
            if line := await self._reader.readline():
                return json.loads(line)
        return if_gone
