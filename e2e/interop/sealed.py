"""Runs a program where it can call nobody: in a network namespace that has only loopback.

The test's servers listen on sockets of that namespace. This file, run there as a script, makes them and hands them out.
"""

import asyncio
import fcntl
import os
import signal
import socket
import struct
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

# Not as root, whom agents refuse some flags. Capabilities are kept for as long as it takes to bring loopback up.
_UNSHARE = ["unshare", "--net", "--map-user=1000", "--map-group=1000", "--keep-caps"]
_DROP_CAPABILITIES = ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"]
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


class Sealed:
    def __init__(self, process: asyncio.subprocess.Process, namespace: str) -> None:
        self.process, self._namespace = process, namespace

    def processes(self) -> dict[int, str]:
        """The command line of each live process in the namespace."""
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if os.readlink(folder / "ns/net") == self._namespace:
                    found[int(folder.name)] = (folder / "cmdline").read_text().replace("\0", " ").strip()
        return found

    async def _end(self) -> None:
        while left := self.processes():
            for pid in left:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            await asyncio.sleep(0.02)
        await self.process.wait()


@asynccontextmanager
async def sealed(command: Sequence[object], servers: Mapping[int, Callable], **options) -> AsyncIterator[Sealed]:
    """`servers` has an aiohttp handler for each port, or a Site. `options` must have the program's whole `env`."""
    from aiohttp import web

    assert "env" in options
    ours, theirs = socket.socketpair()
    async with AsyncExitStack() as stack:
        stack.enter_context(ours)
        with theirs:
            inside = [sys.executable, "-I", __file__, theirs.fileno(), ",".join(map(str, servers)), *command]
            process = await asyncio.create_subprocess_exec(
                *_UNSHARE, *map(str, inside), pass_fds=[theirs.fileno()], start_new_session=True, **options
            )
        namespace, listeners, _, _ = await asyncio.to_thread(socket.recv_fds, ours, 100, len(servers))
        assert namespace, "no network namespace could be made: are user namespaces allowed here?"
        assert namespace.decode() != os.readlink("/proc/self/ns/net")
        for handler, listener in zip(servers.values(), listeners, strict=True):
            server = web.Server(handler, handler_cancellation=True, access_log=None)
            await (runner := web.ServerRunner(server, shutdown_timeout=0.1)).setup()
            stack.push_async_callback(runner.cleanup)
            await web.SockSite(
                runner, socket.socket(fileno=listener), ssl_context=getattr(handler, "tls", None)
            ).start()
        # Ended while the listeners still hold the namespace, so that its number can be nobody else's.
        stack.push_async_callback((running := Sealed(process, namespace.decode()))._end)
        yield running


def _enter(channel: str, ports: str, *command: str) -> None:
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    listeners = [socket.create_server(("127.0.0.1", int(port))) for port in ports.split(",")]
    with socket.socket(fileno=int(channel)) as test:
        socket.send_fds(test, [os.readlink("/proc/self/ns/net").encode()], [one.fileno() for one in listeners])
    os.execvp(_DROP_CAPABILITIES[0], [*_DROP_CAPABILITIES, *command])


if __name__ == "__main__":
    _enter(*sys.argv[1:])
