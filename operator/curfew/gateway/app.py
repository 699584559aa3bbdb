"""Puts the gateway together, and runs it until it is told to exit."""

import asyncio
import gc
import logging
import os
import re
import socket
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aiohttp import web

from curfew.api.codes import Kind, Reason
from curfew.api.text import clip, printable
from curfew.api.wire.orders import ENDING_FILE
from curfew.api.wire.plan import AGENT_SERVER, Plan
from curfew.api.wire.state import termination_message
from curfew.gateway.buffers import Buffers
from curfew.gateway.call import Calls
from curfew.gateway.child_requests import ChildRequests
from curfew.gateway.handover import HandoverFile
from curfew.gateway.line_writer import LineWriter, LineWriterHandler
from curfew.gateway.mcp.builtin import BuiltinServer
from curfew.gateway.mcp.endpoint import McpEndpoint
from curfew.gateway.mcp.relay import Relay
from curfew.gateway.mcp.upstreams.transports import upstream_for
from curfew.gateway.network import Network
from curfew.gateway.orders import OrderReader
from curfew.gateway.recorder import Recorder
from curfew.gateway.relay_link import RelayLink
from curfew.gateway.secrets import Secrets
from curfew.gateway.state_port import StatePort
from curfew.gateway.tasks import Tasks
from curfew.rules.run.entries import Opened
from curfew.rules.spec.environment import BUILT_IN_SERVER, mcp_path
from curfew.serving import allow_open_files, exit_request

# Each is imported only by a run that uses it.
if TYPE_CHECKING:
    from curfew.gateway.agent.hooks import Hooks
    from curfew.gateway.models.provider import Provider
    from curfew.gateway.tracing import Tracer

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

_LOOPBACK = re.compile(r"(https?://)?(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_FLUSH_TIMEOUT = 0.3
_STDIO_CLEANUP_TIME = 2.0


@dataclass(frozen=True)
class Setup:
    agent_socket: socket.socket
    state_socket: socket.socket
    home: Path
    pod_uid: str = ""
    orders: Path | None = None
    secrets: Path | Mapping[str, bytes] | None = None
    pipes: Path | None = None
    agent_files: Path | None = None
    handover: Path | None = None
    ca_bundle: Path | None = None
    proxy_socket: socket.socket | None = None
    fence_bundle: Path | None = None
    relay: RelayLink | None = None
    termination_log: Path | None = None
    ledger_copy: int | None = None
    is_local: bool = False


class Gateway:
    def __init__(self, plan: Plan, setup: Setup, recorder: Recorder, calls: Calls) -> None:
        self._setup, self._recorder, self.calls = setup, recorder, calls
        self._network = Network(Secrets(setup.secrets), setup.ca_bundle, setup.relay)
        buffers = self._network.buffers
        sub_agents = ChildRequests(recorder, plan.templates)
        connect = partial(upstream_for, self._network, calls.tasks, sub_agents, setup.home, setup.pipes or setup.home)
        self._relays = {server.name: Relay(server, calls, connect) for server in plan.servers}
        self._handlers: dict[str, Handler] = {
            mcp_path(name): McpEndpoint(relay, buffers).handle for name, relay in self._relays.items()
        }
        self._handlers[mcp_path(BUILT_IN_SERVER)] = BuiltinServer(calls, buffers).handle
        self._hooks = _hooks(plan, setup, calls, buffers)
        if self._hooks:
            self._handlers[self._hooks.path] = self._hooks.handle
            self._handlers[self._hooks.launch.path] = self._hooks.launch.handle
        self._providers = _providers(plan, calls, self._network, self._hooks)
        self._handlers |= {provider.path: provider.handle for provider in self._providers.values()}
        self._orders = OrderReader(calls, sub_agents, setup.orders, setup.home / ENDING_FILE)
        self._state_port = StatePort(plan, recorder, sub_agents, setup.pod_uid)
        self._handover = HandoverFile(setup.handover, calls) if setup.handover else None
        self._runners: list[web.BaseRunner] = []

    async def start(self) -> None:
        """Recover, and hear the orders that are already there, before listening."""
        calls, setup = self.calls, self._setup
        calls.start(self._cancel_orphan)
        if self._handover:
            self._handover.start()
        self._orders.check()
        calls.watch_clocks()
        calls.tasks.spawn(self._orders.follow())
        calls.tasks.spawn(self._keep_termination_message())
        calls.tasks.spawn(self._end_processes_once_closed())
        calls.tasks.spawn(self._spare_cancellations_a_collection())
        if not calls.closing.is_set():
            for relay in self._relays.values():
                relay.upstream.start()
        if setup.proxy_socket and setup.fence_bundle:
            from curfew.gateway.fence.proxy import Proxy

            calls.tasks.spawn(Proxy(calls, self._network, setup.home, setup.fence_bundle).serve(setup.proxy_socket))
        if setup.relay and not (proof := setup.home / "fenced").exists():
            self._state_port.lets_start = False
            calls.tasks.spawn(self._prove_the_fence(setup.relay, proof))
        await self._listen(setup.agent_socket, self._route)
        await self._listen(setup.state_socket, self._state_port.handle)

    async def shut_down(self) -> None:
        self._orders.check()
        if self._hooks:
            self._hooks.warn_if_never_called()
        await self.calls.finish()
        if self._handover:
            await self._handover.finish()
        self._write_termination_message()
        await asyncio.gather(self._state_port.drain(), *(relay.upstream.close() for relay in self._relays.values()))
        await asyncio.gather(*(runner.cleanup() for runner in self._runners))
        await self.calls.tasks.cancel()
        await self._network.close()

    async def _listen(self, listener: socket.socket, handler: Handler) -> None:
        # With handler_cancellation, an agent that dies or hangs up is noticed at once.
        runner = web.ServerRunner(web.Server(handler, handler_cancellation=True, access_log=None), shutdown_timeout=0.1)
        self._runners.append(runner)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=4096).start()

    async def _route(self, request: web.BaseRequest) -> web.StreamResponse:
        # Under `curfew run` a browser shares this localhost, and no web page may spend the run's credentials.
        for header in ("Host", "Origin"):
            if not _LOOPBACK.fullmatch(request.headers.get(header, "localhost")):
                raise web.HTTPForbidden(text=f"Curfew: the {header} header must name localhost")
        if self._recorder.run_state.condition.has_ended:
            raise web.HTTPServiceUnavailable(text="Curfew: the run is over")
        path = request.rel_url.raw_path
        if not (handler := self._handlers.get("/".join(path.split("/", 3)[:3]))):
            raise web.HTTPNotFound(text=f"Curfew: this run has only {', '.join(self._handlers)}")
        if "Expect" in request.headers:
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        return await handler(request)

    async def _prove_the_fence(self, relay: RelayLink, proof: Path) -> None:
        """Once, since a restart of the gateway must not depend on the relay."""
        if doubt := await relay.doubt_of_the_fence():
            self.calls.stop(Reason.FENCE_NOT_ENFORCED, doubt)
        else:
            proof.touch()
            self._state_port.lets_start = True

    async def _cancel_orphan(self, opened: Opened, reason: str) -> None:
        if opened.line.kind is Kind.REQUEST:
            return  # Its connection went with the gateway.
        if opened.line.server == AGENT_SERVER:
            return  # A command's wrapper has ended it on losing the gateway, and no other tool can be ended.
        if opened.line.kind is Kind.TOOL:
            relay = self._relays[opened.line.server]
            await relay.server.logging_failure(relay.cancel_orphan(opened, reason))
        else:
            await self._providers[opened.line.server].cancel_orphan(opened)

    async def _end_processes_once_closed(self) -> None:
        """A stdio server that ignores cancellation must not write on while the agent takes its grace period."""
        await self.calls.closing.wait()
        await asyncio.sleep(_STDIO_CLEANUP_TIME)
        await asyncio.gather(*(relay.upstream.close() for relay in self._relays.values() if relay.upstream.is_process))

    async def _spare_cancellations_a_collection(self) -> None:
        """Going through the objects of a thousand calls takes as long as hundreds of their cancellations."""
        await self.calls.closing.wait()
        gc.freeze()

    async def _keep_termination_message(self) -> None:
        """A gateway that is killed leaves at least what it knew a second before."""
        while not self._recorder.run_state.condition.has_ended:
            version = self._recorder.run_state.version
            self._write_termination_message()
            await self._recorder.changed(version, timeout=3600)

    def _write_termination_message(self) -> None:
        if path := self._setup.termination_log:
            with suppress(OSError):
                path.write_bytes(termination_message(self._recorder.run_state.state(self._setup.pod_uid)))


async def serve(plan: Plan, setup: Setup) -> int:
    """The code to exit with."""
    log = LineWriter([sys.stderr.fileno()])
    logging.basicConfig(handlers=[LineWriterHandler(log)], format="%(message)s", level=logging.INFO)
    # Each call in flight has two sockets, and a third for its cancellation.
    allow_open_files(65536)
    told_to_exit = exit_request()
    if setup.is_local:
        asyncio.get_running_loop().add_reader(sys.stdin, told_to_exit.set)

    ledgers = [one for one in (setup.ledger_copy, sys.stdout.fileno()) if one is not None]
    recorder, tracer = Recorder(plan, setup.home, *ledgers), _tracer(plan, setup.relay)
    crash = partial(_crash, recorder, log)
    asyncio.get_running_loop().set_exception_handler(partial(_on_loop_error, crash))
    gateway = Gateway(plan, setup, recorder, Calls(plan, recorder, Tasks(crash), tracer))
    await gateway.start()
    # A collection stops every clock. So it skips all that was imported, young ones are small, and full ones are rare.
    gc.freeze()
    gc.set_threshold(5000, 1, 500)
    await told_to_exit.wait()
    if setup.is_local:
        asyncio.get_running_loop().remove_reader(sys.stdin)
    await gateway.shut_down()
    recorder.flush(_FLUSH_TIMEOUT)
    log.flush(_FLUSH_TIMEOUT)
    if tracer:
        tracer.flush(_FLUSH_TIMEOUT)
    return os.EX_IOERR if setup.is_local and recorder.has_lost_lines else os.EX_OK


def _crash(recorder: Recorder, log: LineWriter, error: BaseException) -> None:
    """A gateway that lacks a task or a timer may enforce nothing. Tidying up would end the run, so it does not."""
    logging.error("a task failed", exc_info=error)
    logging.error("exiting, to start again from the journal: %s", printable(clip(repr(error), 300)))
    recorder.flush(_FLUSH_TIMEOUT)
    log.flush(_FLUSH_TIMEOUT)
    os._exit(os.EX_SOFTWARE)


def _on_loop_error(
    crash: Callable[[BaseException], None], loop: asyncio.AbstractEventLoop, context: dict[str, Any]
) -> None:
    if "handle" in context:
        crash(context["exception"])
    loop.default_exception_handler(context)


def _hooks(plan: Plan, setup: Setup, calls: Calls, buffers: Buffers) -> "Hooks | None":
    if not (plan.agent and plan.agent.preset):
        return None
    from curfew.gateway.agent.hooks import Hooks
    from curfew.gateway.agent.presets import install

    folder, (host, port) = setup.agent_files or setup.home / "agent", setup.agent_socket.getsockname()[:2]
    return Hooks(plan.agent, install(plan.agent.preset, plan, folder, f"{host}:{port}"), calls, buffers)


def _providers(plan: Plan, calls: Calls, network: Network, hooks: "Hooks | None") -> dict[str, "Provider"]:
    if not plan.providers:
        return {}
    from curfew.gateway.agent.traffic import Traffic
    from curfew.gateway.models.provider import make_providers

    return make_providers(calls, network, hooks or (Traffic(plan.agent, calls) if plan.agent else None))


def _tracer(plan: Plan, relay: RelayLink | None) -> "Tracer | None":
    env = os.environ
    has_endpoint = env.get("OTEL_EXPORTER_OTLP_ENDPOINT") or env.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    exporter = env.get("OTEL_TRACES_EXPORTER") or ("otlp" if has_endpoint else "none")
    if "otlp" not in exporter.split(",") or env.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    from curfew.gateway.tracing import Tracer

    return Tracer(plan, relay.as_a_proxy if relay else None)
