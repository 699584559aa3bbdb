"""Times out a call on each SDK's server in each mode, and holds the docs' table to what happened."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass

from e2e.interop import peers
from e2e.interop.ledger import as_settled, what_is_known
from tests.support.client import MODERN, Client, ending_of, has

# How long a handler gets to stop, and then the gateway to hear the server's final report.
TIME_TO_STOP, TIME_TO_SETTLE = 6, 4


@dataclass(frozen=True)
class Mode:
    name: str
    # None for stdio.
    path: str | None
    revision: str = "2025-11-25"
    tool: str = "work"


SESSIONS = Mode("HTTP, sessions", "/sessions/mcp")
JSON = Mode("HTTP, sessions, JSON", "/json/mcp")
STATELESS = Mode("HTTP, stateless", "/stateless/mcp")
STATELESS_JSON = Mode("HTTP, stateless, JSON", "/stateless-json/mcp")
MODERN_HTTP = Mode("HTTP, 2026", "/stateless/mcp", MODERN)
SSE = Mode("SSE", "/legacy/sse", "2024-11-05")
STDIO = Mode("stdio", None)
MODERN_STDIO = Mode("stdio, 2026", None, MODERN)
SYNCHRONOUS = [
    Mode("HTTP, sessions, `def` handler", "/sessions/mcp", tool="work_synchronously"),
    Mode("stdio, `def` handler", None, tool="work_synchronously"),
]
DEAF = Mode("HTTP, sessions, handler ignores its signal", "/sessions/mcp", tool="work_regardless")

MODES = {
    peers.PYTHON_1_SERVER: [SESSIONS, JSON, STATELESS, STATELESS_JSON, SSE, STDIO, *SYNCHRONOUS],
    peers.PYTHON_2_SERVER: [
        *(SESSIONS, JSON, STATELESS, STATELESS_JSON, MODERN_HTTP),
        Mode("HTTP, 2026, JSON", "/json/mcp", MODERN),
        Mode("HTTP, 2026, JSON, `json_cancel_on_disconnect`", "/json-cancel/mcp", MODERN),
        *(SSE, STDIO, MODERN_STDIO, *SYNCHRONOUS),
        Mode("HTTP, 2026, `def` handler", "/stateless/mcp", MODERN, "work_synchronously"),
    ],
    peers.TYPESCRIPT_1_SERVER: [SESSIONS, JSON, STATELESS, STATELESS_JSON, SSE, STDIO, DEAF],
    peers.TYPESCRIPT_2_SERVER: [
        *(SESSIONS, JSON, STATELESS, MODERN_HTTP),
        Mode("HTTP, 2026, JSON", "/stateless-json/mcp", MODERN),
        *(STDIO, MODERN_STDIO, DEAF),
    ],
}


class Case:
    def __init__(self, server, mode, name):
        self.server, self.mode, self.name = server, mode, name

    async def entry(self, workspace):
        server, mode = self.server, self.mode
        # A synchronous handler can block its whole server, so it gets one to itself.
        instance = "blocked" if mode.tool == "work_synchronously" else "shared"
        reached = await workspace.http(server, mode.path, instance=instance) if mode.path else workspace.stdio(server)
        return {"name": self.name, **reached, "tools": [{"name": mode.tool, "timeout": "5s"}]}

    async def connect(self, gateway, stack):
        self.gateway, self.client = gateway, Client(gateway.url(self.name), self.mode.revision)
        stack.push_async_callback(self.client.close)
        await self.client.open()
        assert "result" in await self.client.request("tools/list")

    async def time_out(self, work):
        answer = await self.client.call(self.mode.tool, work.arguments)
        assert has(ending_of(answer), outcome="TimedOut", clock="Total")
        stopped = await work.was_stopped(within=TIME_TO_STOP)
        await asyncio.sleep(TIME_TO_SETTLE)

        call = as_settled(self.gateway, server=self.name)
        assert has(call, sideEffect="Applied" if call.get("lateResult") else "Unknown")
        assert not (stopped and call["work"] == "Completed"), call
        stops = "yes" if stopped else "**no**"
        return {"Server": self.server, "Mode": self.mode.name, "Handler stops": stops, "`work`": what_is_known(call)}


async def test_the_docs_say_whether_each_servers_handler_stops(workspace, start_gateway, check_table):
    cases = []
    async with AsyncExitStack() as stack:
        for server, modes in MODES.items():
            its_cases = [Case(server, mode, f"mode{number}") for number, mode in enumerate(modes)]
            entries = await asyncio.gather(*(case.entry(workspace) for case in its_cases))
            gateway = await start_gateway(toolServers=entries)
            await asyncio.gather(*(case.connect(gateway, stack) for case in its_cases))
            cases += its_cases
        # All are up before any clock runs, and all clocks run at once.
        check_table("servers", await asyncio.gather(*(case.time_out(workspace.work()) for case in cases)))
