"""The servers and clients in servers/ and clients/, as processes."""

import asyncio
import json
import re
import shutil
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from e2e.interop import toolchains
from tests.support.daemon import Daemon
from tests.support.programs import REPO
from tests.support.waiting import PATIENCE, until


@dataclass(frozen=True)
class Peer:
    name: str
    # A Python environment or `npm`, and the package in it that gives this peer its version.
    pins: str
    package: str
    script: str

    def __str__(self) -> str:
        return f"{self.name} {toolchains.version(self.pins, self.package)}"

    @property
    def interpreter(self) -> Path:
        return toolchains.node() if self.pins == "npm" else toolchains.python(self.pins)


NPM = "@modelcontextprotocol"
PYTHON_1_SERVER = Peer("Python", "mcp1", "mcp", "servers/python_sdk.py")
PYTHON_2_SERVER = Peer("Python", "mcp2", "mcp", "servers/python_sdk.py")
TYPESCRIPT_1_SERVER = Peer("TypeScript", "npm", f"{NPM}/sdk", "servers/typescript1.mjs")
TYPESCRIPT_2_SERVER = Peer("TypeScript", "npm", f"{NPM}/server", "servers/typescript2.mjs")
PYTHON_TASKS = Peer("Python", "mcp1", "mcp", "servers/python_tasks.py")
FASTMCP_TASKS = Peer("FastMCP", "mcp2", "fastmcp-tasks", "servers/fastmcp_extension.py")
CONFORMANCE_SERVER = Peer("TypeScript", "npm", f"{NPM}/sdk", "servers/conformance.mjs")
EVERYTHING = Peer("server-everything", "npm", f"{NPM}/server-everything", "dist/index.js")
FILESYSTEM = Peer("server-filesystem", "npm", f"{NPM}/server-filesystem", "dist/index.js")

PYTHON_1 = Peer("Python SDK", "mcp1", "mcp", "clients/python1.py")
PYTHON_2 = Peer("Python SDK", "mcp2", "mcp", "clients/python2.py")
TYPESCRIPT_1 = Peer("TypeScript SDK", "npm", f"{NPM}/sdk", "clients/typescript1.mjs")
TYPESCRIPT_2 = Peer("TypeScript SDK", "npm", f"{NPM}/client", "clients/typescript2.mjs")
LANGCHAIN = Peer("langchain-mcp-adapters", "mcp1", "langchain-mcp-adapters", "clients/langchain_adapter.py")
OPENAI_AGENTS = Peer("openai-agents", "mcp2", "openai-agents", "clients/agents_sdk.py")
PYDANTIC_AI = Peer("pydantic-ai", "mcp2", "pydantic-ai-slim", "clients/pydantic_toolset.py")


def packaged(server: Peer, *arguments: object) -> dict:
    """The `stdio` field for a server that comes whole from npm."""
    script = toolchains.node_modules() / server.package / server.script
    return {"stdio": {"command": [str(word) for word in (server.interpreter, script, *arguments)]}}


class Work:
    """One call of the `work` tool, as its handler saw it."""

    def __init__(self, folder: Path, tag: str) -> None:
        self.arguments, self.result = {"tag": tag}, f"the result of {tag}"
        self._marks = folder / tag

    def has(self, event: str) -> bool:
        return self._marks.with_suffix(f".{event}").exists()

    def release(self) -> None:
        self._marks.with_suffix(".released").touch()

    async def was_stopped(self, within: float) -> bool:
        """Gives the handler that long to stop, and then lets it finish."""
        assert self.has("started")
        for _ in range(int(within * 10)):
            if not self.has("stopped"):
                await asyncio.sleep(0.1)
        stopped = self.has("stopped")
        self.release()
        await until(lambda: self.has("stopped") or self.has("finished"), "the handler's end")
        return stopped


class Driver:
    """A running client."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process

    async def call(self, url: str, tool: str, arguments: dict, *, timeout: float = PATIENCE) -> dict:
        """`text` or `raised`, and a count of `progress`. The timeout is the client's own."""
        order = {"url": url, "tool": tool, "arguments": arguments, "timeout": timeout}
        self._process.stdin.write(json.dumps(order).encode() + b"\n")
        line = await asyncio.wait_for(self._process.stdout.readline(), 2 * PATIENCE)
        assert line, "the client exited"
        return json.loads(line)

    async def close(self) -> None:
        if self._process.returncode is None:
            self._process.kill()
        await self._process.wait()


class Workspace:
    """A copy of the scripts beside node_modules, since Node looks for packages from a script's own folder."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self._stack = folder, stack
        self._numbers = count(1)
        self._listening: dict[tuple[Peer, str], Daemon] = {}
        for source in "examples", "e2e/interop/servers", "e2e/interop/clients":
            shutil.copytree(REPO / source, folder / Path(source).name, ignore=shutil.ignore_patterns("node_modules"))
        (folder / "node_modules").symlink_to(toolchains.node_modules())
        (folder / "marks").mkdir()

    def work(self) -> Work:
        return Work(self.folder / "marks", f"call-{next(self._numbers)}")

    def stdio(self, server: Peer) -> dict:
        """The field for a manifest's tool server."""
        return {"stdio": {"command": self._command(server, "stdio")}}

    async def http(self, server: Peer, path: str = "/mcp", *, instance: str = "shared") -> dict:
        """The field for a manifest's tool server. Each instance is started once, and serves all tests."""
        if not (daemon := self._listening.get((server, instance))):
            daemon = Daemon(self.folder / f"server-{next(self._numbers)}.log", *self._command(server, "http"))
            self._listening[server, instance] = self._stack.enter_context(daemon)

        def find_address() -> list[str]:
            return re.findall(r"listening on (\S+)\n", daemon.log.read_text())

        [origin] = await asyncio.to_thread(daemon.until, find_address, f"{server} to listen")
        return {"http": {"url": origin + path, "transport": "SSE" if path.endswith("/sse") else "StreamableHTTP"}}

    async def start(self, client: Peer) -> Driver:
        pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
        return Driver(await asyncio.create_subprocess_exec(client.interpreter, self.folder / client.script, **pipes))

    def _command(self, server: Peer, transport: str) -> list[str]:
        return [str(server.interpreter), str(self.folder / server.script), str(self.folder / "marks"), transport]
