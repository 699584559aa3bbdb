"""Runs the gateway as a pod would: in its own process, restarted if it crashes, told things through a file."""

import asyncio
import json
import os
import signal
import socket
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from curfew.api.wire.orders import GROUP_FILE_SUFFIX, MAX_GATEWAY_RESTARTS, Orders
from curfew.api.wire.plan import Plan
from curfew.api.wire.state import KEY_HEADER, GatewayState, read_termination_message
from curfew.local import linux
from curfew.local.environments import Environments
from curfew.rules.spec.environment import fence_variables

_EXIT_TIMEOUT = 5.0


@dataclass(frozen=True)
class Outlets:
    """The descriptors that a gateway writes to."""

    # That of `--ledger`, which a whole tree shares.
    ledger: int
    # The ledger in the run's record.
    record: int
    log: int


def last_report(private_files: Path) -> GatewayState | None:
    try:
        return read_termination_message((private_files / "last-word").read_text("utf-8", errors="replace"))
    except FileNotFoundError:
        return None


class Sidecar:
    def __init__(
        self,
        private_files: Path,
        agent_files: Path,
        environments: Environments,
        outlets: Outlets,
        plan: Plan,
        handover: Path | None,
        inside: Sequence[socket.socket],
    ) -> None:
        """`inside` are the sockets for a fenced agent: for its gateway, and for its proxy."""
        self._handover = {"handover": handover} if handover else {}
        self.state: GatewayState | None = None
        self.ready, self.closed = asyncio.Event(), asyncio.Event()
        self.has_lost_lines = False
        self._environments, self._outlets, self._plan = environments, outlets, plan
        self.agent_files, self.private_files = agent_files, private_files
        self._fence_bundle = agent_files.with_name("ca.pem")
        # Held here, so that a restarted gateway has the same ports, and requests wait for it meanwhile.
        self._sockets = {"state": _listener(), "listen": inside[0] if inside else _listener()}
        self._sockets |= {"proxy": inside[1]} if inside else {}
        self._process: asyncio.subprocess.Process | None = None
        self._is_ending = False
        self._annotations: dict[str, str | None] = {}
        self._has_changed = asyncio.Event()
        self.supervisor = asyncio.create_task(self._supervise())
        self._watcher = asyncio.create_task(self._watch(plan.state_key))

    @property
    def address(self) -> str:
        return _address(self._sockets["listen"])

    @property
    def fence_variables(self) -> dict[str, str]:
        proxy = self._sockets.get("proxy")
        return fence_variables(self._plan, _address(proxy), str(self._fence_bundle)) if proxy else {}

    @property
    def process(self) -> asyncio.subprocess.Process | None:
        return self._process

    def order(self, orders: Orders) -> None:
        """Those that it leaves unset stay as they are."""
        self._annotations |= orders.annotations()
        lines = (f"{key}={json.dumps(value, ensure_ascii=False)}\n" for key, value in self._annotations.items())
        draft = self.private_files / "orders.new"
        draft.write_text("".join(lines), "utf-8")
        draft.replace(self.private_files / "orders")

    async def state_where(self, condition: Callable[[GatewayState], bool]) -> GatewayState:
        while not (self.state and condition(self.state)):
            self._has_changed.clear()
            await self._has_changed.wait()
        return self.state

    async def finish(self) -> None:
        """End the gateway, and keep its final report in `state`."""
        self._is_ending = True
        if self._process and self._process.stdin:
            self._process.stdin.close()
        await asyncio.wait([self.supervisor], timeout=_EXIT_TIMEOUT)
        if self._process and self._process.returncode is None:
            self._process.kill()
        await self.supervisor
        self._watcher.cancel()
        await asyncio.wait([self._watcher])
        self._learn(last_report(self.private_files))
        for listener in self._sockets.values():
            listener.close()

    async def _supervise(self) -> None:
        """Returns when the gateway has exited for good."""
        for _ in range(MAX_GATEWAY_RESTARTS + 1):
            self._process = await self._start()
            assert self._process.stdin
            self._process.stdin.write(msgspec.json.encode(self._environments.secrets) + b"\n")
            if self._is_ending:
                self._process.stdin.close()
            code = await self._process.wait()
            self.has_lost_lines = code == os.EX_IOERR
            for group_file in (self.private_files / "home").glob(f"*{GROUP_FILE_SUFFIX}"):
                linux.signal_group(int(group_file.read_text()), signal.SIGKILL)
                group_file.unlink()
            if code == 0 or self.has_lost_lines or self._is_ending:
                return

    async def _start(self) -> asyncio.subprocess.Process:
        sockets = {name: listener.fileno() for name, listener in self._sockets.items()}
        options = {
            **{name: f"fd:{descriptor}" for name, descriptor in sockets.items()},
            "fence-bundle": self._fence_bundle,
            "home": self.private_files / "home",
            "orders": self.private_files / "orders",
            "agent-files": self.agent_files,
            "termination-log": self.private_files / "last-word",
            "ledger-copy": self._outlets.record,
            **self._handover,
        }
        return await asyncio.create_subprocess_exec(
            # -P keeps a project's own modules, in the working folder, out of the gateway.
            *(sys.executable, "-P", "-m", "curfew", "gateway", "--local"),
            *(f"--{name}={value}" for name, value in options.items()),
            stdin=asyncio.subprocess.PIPE,
            stdout=self._outlets.ledger,
            stderr=self._outlets.log,
            env=self._environments.for_gateway(self._plan),
            pass_fds=[*sockets.values(), self._outlets.record],
            # Ctrl-C is for `curfew run`, which then stops the run in order.
            start_new_session=True,
        )

    async def _watch(self, state_key: str) -> None:
        import aiohttp  # Slow to import, so that is done while the gateway starts.

        url = f"http://{_address(self._sockets['state'])}/state"
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(), headers={KEY_HEADER: state_key}) as session:
            while not (self.state and self.state.final):
                query = {"after": self.state.version if self.state else -1, "wait": 300}
                try:
                    async with session.get(url, params=query, raise_for_status=True) as response:
                        self._learn(msgspec.json.decode(await response.read(), type=GatewayState))
                except aiohttp.ClientError:
                    await asyncio.sleep(0.05)  # It crashed, and is being started again.

    def _learn(self, state: GatewayState | None) -> None:
        if state and (not self.state or state.version > self.state.version):
            self.state = state
            self.ready.set()
            self._has_changed.set()
            if state.closed_at:
                self.closed.set()


def _listener() -> socket.socket:
    return socket.create_server(("127.0.0.1", 0))


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()
    return f"{host}:{port}"
