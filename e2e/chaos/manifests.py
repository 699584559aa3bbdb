"""The AgentRun that acts out a story."""

import os
import sys
from pathlib import Path

from e2e.chaos import stories
from e2e.chaos.stories import Fate, Story
from e2e.clusters.api import Object

HERE = Path(__file__).parent


def manifest(story: Story, stem: Path, servers_url: str, image: str, placement: Object) -> Object:
    # The stand-in's containers share this machine's files, so the agent's script and record need no volume.
    agent = {"name": "agent", "image": image, "command": ["python", "-S", "-I", str(HERE / "agent.py"), str(stem)]}
    spec = {
        "budget": {
            "timeout": f"{story.timeout}s",
            "gracePeriod": f"{stories.GRACE}s",
            "toolCalls": story.tool_calls,
            "tokens": story.tokens,
            "costUSD": story.microdollars / 1e6,
        },
        "toolServers": [_tool_server(name, servers_url) for name in stories.TOOL_SERVERS],
        "template": {"spec": {"containers": [agent], **placement}},
    }
    if {story.spends_on, *(errand.server for errand in story.errands)} & {*stories.PROVIDERS}:
        spec["modelProviders"] = [_provider("OpenAI", servers_url), _provider("Anthropic", servers_url)]
    if story.parent:
        spec["parentRef"] = {"name": story.parent}
    if story.fate is Fate.STALL_LOG:
        path = os.pathsep.join([str(HERE / "stalled_log"), str(Path(sys.executable).parent), os.defpath])
        spec["gateway"] = {"env": [{"name": "PATH", "value": path}, {"name": "CHAOS_CUE", "value": f"{stem}.read"}]}
    return {"apiVersion": "curfew.dev/v1alpha1", "kind": "AgentRun", "metadata": {"name": story.name}, "spec": spec}


def _tool_server(name: str, url: str) -> Object:
    tools = [
        {"name": tool, "timeout": f"{seconds}s", "costPerCallUSD": stories.FEE_MICRODOLLARS / 1e6}
        | ({"idleTimeout": f"{stories.IDLE_TIMEOUTS[tool]}s"} if tool in stories.IDLE_TIMEOUTS else {})
        for tool, seconds in stories.TIMEOUTS.items()
    ]
    return {"name": name, "http": {"url": f"{url}/{name}"}, "timeout": f"{stories.TIMEOUTS['answer']}s", "tools": tools}


def _provider(api: str, url: str) -> Object:
    price = dict.fromkeys(("inputUSDPerMillionTokens", "outputUSDPerMillionTokens"), stories.TOKEN_MICRODOLLARS)
    return {
        "name": api.lower(),
        "api": api,
        "url": f"{url}/{api.lower()}",
        "timeout": f"{stories.MODEL_TIMEOUT}s",
        "prices": [{"model": "*", **price}],
    }
