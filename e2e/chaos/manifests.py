"""The AgentRun that acts out a story, or a sub-agent's template, and the script that its agent reads."""

import os
import sys
from pathlib import Path

import msgspec

from e2e.chaos import processes, providers, stories
from e2e.chaos.servers import Servers
from e2e.chaos.stories import Fate, Limits, Story
from e2e.clusters.api import Object
from e2e.clusters.standin import PUBLISHED_ADDRESS
from tests.support.teams import template_of

HERE = Path(__file__).parent
_FEE = {"costPerCallUSD": stories.FEE_MICRODOLLARS / 1e6}


def script(story: Story, servers: Servers) -> bytes:
    requests = {server: providers.request_to(server) for server in story.servers if server in stories.ENDPOINTS}
    more = {"requests": requests, "command": processes.shell_command(servers.process_port)}
    return msgspec.json.encode(msgspec.to_builtins(story) | more)


def budget(limits: Limits) -> Object:
    return {"toolCalls": limits.tool_calls, "tokens": limits.tokens, "costUSD": limits.microdollars / 1e6}


def manifest(story: Story, stem: Path, servers: Servers, image: str, placement: Object) -> Object:
    # The stand-in's containers share this machine's files, so the agent's script and record need no volume.
    agent = {"name": "agent", "image": image, "command": ["python", "-S", "-I", str(HERE / "agent.py"), str(stem)]}
    times = {"timeout": f"{story.timeout}s", "gracePeriod": f"{stories.GRACE}s", "wrapUp": f"{story.wrap_up}s"}
    used = {providers.provider_of(server) for server in story.servers if server in stories.ENDPOINTS}
    # Under a limit on dollars, a preset needs a provider.
    used |= {"anthropic"} if "shell" in story.servers else set()
    spec = {
        "budget": times | budget(story.limits) | ({"onExhausted": "Hold"} if story.fate is Fate.EXTEND else {}),
        "toolServers": [_tool_server(name, story, servers, image) for name in story.servers if name in stories.MCP],
        "modelProviders": [_provider(entry) for entry in servers.providers.cloud_entries() if entry["name"] in used],
        "template": {"spec": {"containers": [agent], **placement}},
    }
    if "shell" in story.servers:
        bash = {"name": "Bash", "timeout": f"{stories.SHELL_TIMEOUT}s", "idleTimeout": f"{stories.SHELL_IDLE_TIMEOUT}s"}
        spec["agent"] = {"preset": "ClaudeCode", "tools": [bash | _FEE]}
    if story.is_walled:
        spec["template"]["metadata"] = {"annotations": {PUBLISHED_ADDRESS: servers.wall}}
    if story.sub_agents:
        tools = [{"name": one.name, "timeout": f"{one.call_timeout}s", **_FEE} for one in story.sub_agents]
        templates = [one.name for one in story.sub_agents]
        spec["toolServers"].append({"name": stories.TEAM, "runs": {"templates": templates}, "tools": tools})
    if story.is_sub_agent:
        return template_of({"spec": spec}, story.name)
    if story.parent:
        spec["parentRef"] = {"name": story.parent}
    if story.fate is Fate.STALL_LOG:
        path = os.pathsep.join([str(HERE / "stalled_log"), str(Path(sys.executable).parent), os.defpath])
        spec["gateway"] = {"env": [{"name": "PATH", "value": path}, {"name": "CHAOS_CUE", "value": f"{stem}.read"}]}
    return {"apiVersion": "curfew.dev/v1alpha1", "kind": "AgentRun", "metadata": {"name": story.name}, "spec": spec}


def _tool_server(name: str, story: Story, servers: Servers, image: str) -> Object:
    tools = [
        {"name": tool, "timeout": f"{seconds}s", **_FEE}
        | ({"idleTimeout": f"{stories.IDLE_TIMEOUTS[tool]}s"} if tool in stories.IDLE_TIMEOUTS else {})
        | ({"semantics": "NonIdempotent"} if tool in stories.NON_IDEMPOTENT else {})
        | ({"allowDuringWrapUp": True} if tool == "tidy" else {})
        for tool, seconds in stories.TIMEOUTS.items()
    ]
    way = {"http": {"url": f"{servers.url}/{name}"}}
    if name == "stdio":
        command = {"command": processes.stdio_command(servers.process_port)}
        way = {"stdio": command | ({"image": image} if story.has_stdio_container else {})}
    return {"name": name, **way, "timeout": f"{stories.TIMEOUTS['answer']}s", "tools": tools}


def _provider(entry: Object) -> Object:
    return entry | {
        "timeout": f"{stories.MODEL_TIMEOUT}s",
        "prices": [providers.flat_price(stories.TOKEN_MICRODOLLARS)],
        "billsAfterHangUp": entry["name"] in providers.BILL_AFTER_HANG_UP,
    }
