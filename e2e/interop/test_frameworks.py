"""The agents in examples/frameworks/, run as docs/frameworks.md says."""

import json
import re
import socket
import subprocess
import textwrap
from pathlib import Path

import pytest

from e2e.interop import toolchains
from e2e.interop.conftest import NO_TELEMETRY
from tests.support.client import has
from tests.support.manifests import BARE_ENV, CURFEW
from tests.support.programs import REPO
from tests.support.waiting import matching

EXAMPLES = Path("examples/frameworks")
AGENTS = {
    "langgraph_agent.py": "mcp1",
    "openai_agents_agent.py": "mcp2",
    "pydantic_ai_agent.py": "mcp2",
    "typescript_agent.ts": "npm",
}


@pytest.fixture
def proxy():
    """Variables that send all but local traffic to a socket, which must stay untouched."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        names = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
        yield dict.fromkeys(names, url) | {"NO_PROXY": "", "no_proxy": "", "NODE_USE_ENV_PROXY": "1"}
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.fixture
def run_example(workspace, proxy, tmp_path):
    def run(script, pins):
        interpreter = toolchains.node() if pins == "npm" else toolchains.python(pins)
        ledger = tmp_path / "ledger.jsonl"
        done = subprocess.run(
            [*CURFEW, "run", EXAMPLES / "run.yaml", "--ledger", ledger, "--", interpreter, EXAMPLES / script],
            cwd=workspace.folder,
            env=BARE_ENV | NO_TELEMETRY | proxy | {"HOME": str(tmp_path)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        lines = [json.loads(line) for line in ledger.read_text().splitlines()]
        return done, matching(lines, event="call.ended", method="tools/call")

    return run


@pytest.mark.parametrize("script", AGENTS)
def test_a_timed_out_tool_reaches_the_model_as_text_and_the_run_goes_on(run_example, script):
    done, [order, check] = run_example(script, AGENTS[script])

    assert has(order, tool="create_order", outcome="TimedOut", clock="Idle")
    assert has(check, tool="get_order", outcome="Completed")
    timeout, result = re.findall("^The model read: (.*)", done.stdout, re.MULTILINE)
    assert timeout.startswith(f"Curfew: call {order['call']} (create_order) timed out: {order['message']}.")
    assert timeout.endswith("Call get_order to find out before you try again.")
    assert result == "there is no order A-1"
    assert f"create_order was cancelled: {order['message']}" in done.stderr


def test_a_langgraph_nodes_own_timeout_shows_in_the_ledger_and_cancels_the_tool(run_example):
    done, [order, check] = run_example("langgraph_node_timeout.py", "mcp1")

    assert "LangGraph gave up" in done.stdout
    assert has(order, tool="create_order", outcome="Cancelled", reason="AgentCancelled")
    assert has(check, tool="get_order", outcome="Completed")
    assert order["seq"] < check["seq"]
    assert f"create_order was cancelled: {order['message']}" in done.stderr


def test_each_snippet_in_the_docs_is_part_of_the_example_linked_before_it():
    shown = set()
    parts = re.split(r"```(?:python|typescript)\n(.*?)```", (REPO / "docs/frameworks.md").read_text(), flags=re.DOTALL)
    for prose, snippet in zip(parts[:-1:2], parts[1::2], strict=True):
        name = re.findall(rf"\(\.\./{EXAMPLES}/(.+?)\)", prose)[-1]
        source = (REPO / EXAMPLES / name).read_text()
        assert any("\n" + textwrap.indent(snippet, indent) in source for indent in ("", "    ")), name
        shown.add(name)
    assert shown == {*AGENTS, "langgraph_node_timeout.py"}


def test_the_typescript_example_names_the_version_that_is_tested():
    named, tested = (json.loads((folder / "package.json").read_text()) for folder in (REPO / EXAMPLES, toolchains.PINS))
    assert named["dependencies"].items() <= tested["dependencies"].items()
