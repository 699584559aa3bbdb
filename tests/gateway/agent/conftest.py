import json
import subprocess
import sys

import pytest

from curfew.rules.spec.environment import launcher
from tests.support.workloads.coding_agent import StandIn


@pytest.fixture
def launched():
    """The environment that a gateway's preset gives to its agent."""

    def environment(gateway, **inherited):
        show = [sys.executable, "-S", "-c", "import json, os; print(json.dumps(dict(os.environ)))"]
        env = {"PATH": "/usr/bin:/bin", "SHELL": "/bin/bash", **gateway.agent_env, **inherited}
        return json.loads(subprocess.check_output([*launcher(str(gateway.folder / "home/agent")), *show], env=env))

    return environment


@pytest.fixture
def preset(start_gateway, launched):
    """`gateway, agent = await preset(timeout="1s")`: a stand-in for Claude Code. Keywords go to `spec.agent`."""

    async def start(*, budget=None, spec=None, **limits):
        gateway = await start_gateway(agent_field={"preset": "ClaudeCode", **limits}, budget=budget or {}, **spec or {})
        return gateway, StandIn(launched(gateway))

    return start
