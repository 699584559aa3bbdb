import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from curfew.rules.spec.environment import launcher
from tests.support.workloads.coding_agent import StandIn

_SHOW = "import json, os, sys; print(json.dumps(dict(env=dict(os.environ), words=sys.argv[1:])))"


@pytest.fixture
def launch(tmp_path):
    """Runs a command through a gateway's launcher. Its program only tells of the `env` and the `words` that it got."""

    def start(gateway, program, *words, **inherited):
        (file := tmp_path / "programs" / program).parent.mkdir(exist_ok=True)
        file.write_text(f"#!{sys.executable} -S\n{_SHOW}")
        file.chmod(0o755)
        env = {"PATH": "/usr/bin:/bin", "SHELL": "/bin/bash", **gateway.agent_env, **inherited}
        command = [*launcher(str(gateway.folder / "home/agent")), file, *words]
        return SimpleNamespace(**json.loads(subprocess.check_output(command, env=env, cwd=tmp_path)))

    return start


@pytest.fixture
def launched(launch):
    """The environment that a gateway's preset gives to its agent."""
    return lambda gateway, **inherited: launch(gateway, "agent", **inherited).env


@pytest.fixture
def preset(start_gateway, launched):
    """`gateway, agent = await preset(timeout="1s")`: a stand-in for Claude Code. Keywords go to `spec.agent`."""

    async def start(*, budget=None, spec=None, **limits):
        gateway = await start_gateway(agent_field={"preset": "ClaudeCode", **limits}, budget=budget or {}, **spec or {})
        return gateway, StandIn(launched(gateway))

    return start
