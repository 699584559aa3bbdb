"""What a preset adds to one of the agent's own tool calls, and what reading them from model traffic costs."""

import asyncio
import json
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path
from statistics import median

import aiohttp
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from e2e.bench.table import Row
from tests.support.gateway import Gateway
from tests.support.workloads.coding_agent import StandIn

ROUNDS = 200
TARGET_MS = 30
CONVERSATION_BYTES = 1_000_000


@asynccontextmanager
async def started(**spec):
    with tempfile.TemporaryDirectory() as folder:
        gateway = await Gateway(Path(folder), spec).start()
        try:
            yield gateway
        finally:
            await gateway.close()


def timed_ms(action):
    began = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - began)


def bare_ms():
    return median(timed_ms(lambda: subprocess.run(["bash", "-c", "echo"], capture_output=True)) for _ in range(ROUNDS))


def stand_in(gateway):
    files = gateway.folder / "home/agent"
    paths = {"CLAUDE_CODE_PLUGIN_DIRS": files / "plugin", "CLAUDE_CODE_SHELL_PREFIX": files / "shell-prefix"}
    return StandIn({"PATH": "/usr/bin:/bin", **{name: str(path) for name, path in paths.items()}})


async def claude_code_ms(**limits):
    """A pair of hooks; and the wrapper, beyond what the command takes without it."""
    async with started(agent_field={"preset": "ClaudeCode", **limits}) as gateway:
        agent = stand_in(gateway)
        hooks, commands = [timed_ms(lambda: agent.use("Read")) for _ in range(ROUNDS)], []
        for _ in range(ROUNDS):
            use = agent.ask("Bash", command="echo")
            commands.append(timed_ms(lambda: agent.start("echo").communicate()))
            agent.report(use, "")
        assert "warnings" not in await gateway.state()
    return median(hooks), median(commands) - bare_ms()


async def timeout_cpu_ms(commands):
    """The CPU time of each wrapper, when so many commands that ignore SIGTERM time out together."""
    async with started(agent_field={"preset": "ClaudeCode", "timeout": "3s"}) as gateway:
        agent, before = stand_in(gateway), os.times()
        with ThreadPoolExecutor(commands) as pool:
            read = list(pool.map(agent.bash, (f"trap '' TERM; sleep {600 + n}" for n in range(commands))))
        assert all("timed out" in text for text in read)
        after = os.times()
    return (
        1000 * (after.children_user + after.children_system - before.children_user - before.children_system) / commands
    )


async def codex_hooks_ms():
    async with started(agent_field={"preset": "Codex"}) as gateway:
        script = f"bash -p {gateway.folder}/home/agent/hook {gateway.address.replace(':', ' ')} /agent/hooks/"

        def use(id):
            for event in "PreToolUse", "PostToolUse":
                hook = json.dumps({"hook_event_name": event, "tool_name": "view_image", "tool_use_id": str(id)})
                subprocess.run(
                    ["bash", "-c", f"{script}{event} 2"], input=hook.encode(), capture_output=True, check=True
                )

        return median(timed_ms(lambda id=id: use(id)) for id in range(ROUNDS))


async def turn_ms(turns, agent_field):
    """One more turn of a conversation of that many, which asks for a tool and brings the result of the last."""
    ids = count(1)

    async def provider(request):
        await request.content.read()
        use = {"type": "tool_use", "id": f"use-{next(ids)}", "name": "read", "input": {}}
        return web.json_response({"content": [use], "usage": {"input_tokens": 1, "output_tokens": 1}})

    def exchange(id, text):
        use = {"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "read", "input": {}}]}
        return [use, {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": text}]}]

    past = [one for turn in range(turns) for one in exchange(f"old-{turn}", "x" * (CONVERSATION_BYTES // turns))]
    async with RawTestServer(provider) as upstream, aiohttp.ClientSession(raise_for_status=True) as session:
        entry = {"name": "models", "api": "Anthropic", "url": str(upstream.make_url(""))}
        async with started(agent_field=agent_field, modelProviders=[entry]) as gateway:
            url, samples = gateway.agent_env["ANTHROPIC_BASE_URL"] + "/v1/messages", []
            for turn in range(ROUNDS):
                messages = past + exchange(f"use-{turn}", "done")
                body = json.dumps({"model": "claude-sonnet-4-5", "max_tokens": 9, "messages": messages}).encode()
                began = time.perf_counter()
                async with session.post(url, data=body) as response:
                    await response.read()
                samples.append(1000 * (time.perf_counter() - began))
            assert (await gateway.state())["usage"]["toolCalls"] == (0 if agent_field is None else ROUNDS)
    return median(samples)


def measure():
    hooks, wrapper = asyncio.run(claude_code_ms())
    added = {
        "Claude Code's two hooks": hooks,
        "Codex's two hooks": asyncio.run(codex_hooks_ms()),
        "The shell wrapper": wrapper,
        "The shell wrapper, watching output": asyncio.run(claude_code_ms(idleTimeout="1m"))[1],
    }
    rows = [Row(what, f"{ms:.1f} ms", f"under {TARGET_MS} ms", ms < TARGET_MS) for what, ms in added.items()]
    few, many = (asyncio.run(timeout_cpu_ms(commands)) for commands in (10, 60))
    measured = f"{few:.0f} ms and {many:.0f} ms of CPU each"
    rows.append(Row("10 and 60 commands time out together", measured, "under twice as much", many < 2 * few))
    for turns in 3, 300:
        without, reading = (asyncio.run(turn_ms(turns, field)) for field in (None, {}))
        measured = f"{reading:.1f} ms with `agent: {{}}`, {without:.1f} ms without"
        rows.append(Row(f"A model call with 1 MB in {turns} turns", measured))
    return rows
