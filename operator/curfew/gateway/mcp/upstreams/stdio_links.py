"""A stdio server's lines: from a process that the gateway starts, or through FIFOs to another container."""

import asyncio
import errno
import json
import logging
import os
import signal
import subprocess
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

from curfew.api.wire.plan import ProcessPlan
from curfew.gateway.buffers import MAX_MESSAGE_BYTES, MIB
from curfew.gateway.faults import Fault, TooLarge, Unreachable
from curfew.gateway.mcp.jsonrpc import Malformed, Message, one_line, parse_all
from curfew.gateway.network import Gate
from curfew.gateway.secrets import Secrets
from curfew.gateway.tasks import Tasks

logger = logging.getLogger(__name__)

_POLL_INTERVAL = 0.02
# From SIGTERM to SIGKILL. The gateway itself has 2 s in all once its pod's grace period is over.
_EXIT_TIMEOUT = 0.4
_LINES_AT_ONCE = 64
_READ_SIZE = 64 * 1024
_JUNK_LINES_LOGGED = 10
_MAX_LOG_LINE_BYTES = 2000
_LOG_BURST, _LOG_LINES_PER_SECOND = 2000, 10


class _Input(asyncio.streams.FlowControlMixin):
    def __init__(self, on_closed: Callable[[], None]) -> None:
        super().__init__()
        self._on_closed = on_closed

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        # A server that exits may have answered first.
        asyncio.get_running_loop().call_later(_EXIT_TIMEOUT, self._on_closed)


class PipeLink:
    """JSON-RPC messages, one to a line."""

    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter

    def __init__(self, label: str, secrets: Secrets) -> None:
        self._label, self._secrets = label, secrets
        self._transports: list[asyncio.BaseTransport] = []
        self._sending = asyncio.Lock()
        self._unread: list[Message] = []
        self._lines: deque[bytes] = deque()
        self._lines_read = self._junk_lines = 0
        self._rest = bytearray()

    @classmethod
    async def through_fifos(cls, label: str, secrets: Secrets, folder: Path) -> "PipeLink":
        """The other container starts its server when both are open, and ends it when `in` is closed."""
        link = cls(label, secrets)
        try:
            link._reader = await link._read_from(_open_fifo(folder / "out", os.O_RDONLY, "rb"))
            await link._write_to(await _open_once_read(folder / "in"))
        except BaseException as error:
            await link.close()
            if isinstance(error, OSError):
                raise Unreachable(f"the pipes to {label} cannot be opened: {error.strerror}") from error
            raise
        return link

    async def send(self, body: bytes, gate: Gate | None = None) -> None:
        async with self._sending:
            with suppress(OSError):
                # Wait for room before writing, not after: a call that ends meanwhile is never sent.
                await self._writer.drain()
            if self._writer.is_closing():
                raise Unreachable(f"{self._label} has closed its input")
            if gate and not gate():
                raise Unreachable("the call has ended")
            self._writer.write(one_line(body) + b"\n")

    async def receive(self) -> Message | int:
        if not self._unread:
            line = await self._next_line()
            try:
                self._unread = parse_all(self._secrets.redact_credentials(line.rstrip()))
            except Malformed as error:
                # Usually a banner or a stray print. The line is not logged, since it may be a result.
                if line.strip() and self._junk_lines < _JUNK_LINES_LOGGED:
                    self._junk_lines += 1
                    logger.warning("%s wrote a line that is not JSON-RPC: %s", self._label, error)
                return len(line)
        return self._unread.pop(0)

    async def _next_line(self) -> bytes:
        """Little is read ahead, so that a server which floods is held back by its pipe."""
        while not self._lines:
            # The last line may lack its newline.
            if not (chunk := await self._reader.read(_READ_SIZE) or (b"\n" if self._rest else b"")):
                raise Fault(f"{self._label} exited")
            first, *others = chunk.split(b"\n")
            self._rest += first
            if len(self._rest) > MAX_MESSAGE_BYTES:
                raise TooLarge(f"{self._label} wrote a line longer than the limit of {MAX_MESSAGE_BYTES // MIB} MiB")
            if others:
                self._lines, self._rest = deque([bytes(self._rest), *others[:-1]]), bytearray(others[-1])
        self._lines_read += 1
        if self._lines_read % _LINES_AT_ONCE == 0:
            await asyncio.sleep(0)
        return self._lines.popleft()

    async def close(self) -> None:
        for transport in self._transports:
            if isinstance(transport, asyncio.WriteTransport) and transport.get_write_buffer_size():
                transport.abort()
            transport.close()

    async def _read_from(self, pipe: IO[bytes]) -> asyncio.StreamReader:
        reader = asyncio.StreamReader(_READ_SIZE)
        loop = asyncio.get_running_loop()
        transport, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), pipe)
        self._transports.append(transport)
        return reader

    async def _write_to(self, pipe: IO[bytes]) -> None:
        loop = asyncio.get_running_loop()
        closed = partial(self._reader.set_exception, Fault(f"{self._label} has closed its input"))
        transport, protocol = await loop.connect_write_pipe(partial(_Input, closed), pipe)
        self._transports.append(transport)
        self._writer = asyncio.StreamWriter(transport, protocol, None, loop)


class ProcessLink(PipeLink):
    def __init__(
        self, label: str, secrets: Secrets, tasks: Tasks, process: subprocess.Popen[bytes], group_file: Path
    ) -> None:
        super().__init__(label, secrets)
        self._process, self._group_file = process, group_file
        self._tasks = tasks.group()

    @classmethod
    async def start(
        cls, label: str, tasks: Tasks, plan: ProcessPlan, secrets: Secrets, group_file: Path
    ) -> "ProcessLink":
        """`group_file` names the process group, for whoever must clean up after a gateway that was killed."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("CURFEW_")}
        env |= {name: secrets.read_as(name, value) for name, value in plan.env.items()}
        pipe = subprocess.PIPE
        try:
            process = subprocess.Popen(plan.command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, process_group=0)
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise Unreachable(f"{label} cannot be started: {plan.command[0]}: {cause}") from error
        group_file.write_text(str(process.pid))
        assert process.stdin and process.stdout and process.stderr
        link = cls(label, secrets, tasks, process, group_file)
        link._tasks.spawn(link._end_group_with_leader())
        try:
            link._reader = await link._read_from(process.stdout)
            await link._write_to(process.stdin)
            link._tasks.spawn(link._log(await link._read_from(process.stderr)))
        except asyncio.CancelledError:
            await link.close()
            raise
        return link

    async def close(self) -> None:
        """A server that is started through a wrapper is a whole group of processes."""
        self._signal_group(signal.SIGTERM)
        try:
            await self._tasks.wait(_EXIT_TIMEOUT)
        finally:
            self._signal_group(signal.SIGKILL)
            self._group_file.unlink(missing_ok=True)
            await super().close()

    async def _end_group_with_leader(self) -> None:
        """A child that outlives the server would hold its pipes open, and hide that it died."""
        while self._process.poll() is None:
            await asyncio.sleep(5 * _POLL_INTERVAL)
        self._signal_group(signal.SIGTERM)
        await asyncio.sleep(_EXIT_TIMEOUT)
        self._signal_group(signal.SIGKILL)

    async def _log(self, stderr: asyncio.StreamReader) -> None:
        now = asyncio.get_running_loop().time
        allowance, counted_at, has_dropped = float(_LOG_BURST), now(), False
        while not stderr.at_eof():
            allowance, counted_at = min(_LOG_BURST, allowance + (now() - counted_at) * _LOG_LINES_PER_SECOND), now()
            with suppress(ValueError):  # An endless line is dropped.
                if allowance < 1:
                    if not has_dropped:
                        logger.warning("%s floods its standard error; most lines are dropped", self._label)
                    has_dropped = True
                    await asyncio.sleep(1 / _LOG_LINES_PER_SECOND)
                    # To the end of a line: half a secret would not be redacted.
                    if not (await stderr.read(MIB)).endswith(b"\n"):
                        await stderr.readline()
                    continue
                allowance -= 1
                if line := self._secrets.redact(await stderr.readline()).rstrip():
                    # Quoted, so that no line of a server's can pass for one of the ledger's.
                    text = json.dumps(line[:_MAX_LOG_LINE_BYTES].decode(errors="replace"))
                    logger.info("%s: %s", self._label, text)
            await asyncio.sleep(0)

    def _signal_group(self, signal_number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal_number)


def _open_fifo(path: Path, flags: int, mode: str) -> IO[bytes]:
    return os.fdopen(os.open(path, flags | os.O_NONBLOCK), mode, buffering=0)


async def _open_once_read(path: Path) -> IO[bytes]:
    while True:
        try:
            return _open_fifo(path, os.O_WRONLY, "wb")
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
        await asyncio.sleep(_POLL_INTERVAL)
