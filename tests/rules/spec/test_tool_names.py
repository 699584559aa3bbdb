import re

import pytest

from curfew.api.resources.run import AgentRun
from curfew.rules.spec.limits import Rejection
from tests.support.manifests import manifest, plan

ORDERS = {"name": "my-orders", "http": {"url": "http://orders/mcp"}}


def spec(preset, *names):
    agent = {"preset": preset, "tools": [{"name": name, "maxCalls": 0} for name in names]}
    return {"agent_field": agent, "agent": {"command": ["agent"]}, "toolServers": [ORDERS]}


@pytest.mark.parametrize(
    ("preset", "name", "advice"),
    [
        ("ClaudeCode", "Bash(git push *", "only a shell command"),
        ("ClaudeCode", "WebFetch(domain:example.com)", "only a shell command"),
        ("ClaudeCode", "Bash()", "names no command"),
        ("ClaudeCode", "Bash(curl * | sh)", "one command at a time"),
        ("ClaudeCode", "Bash(git add *),Bash(it's)", "quote is not closed"),
        ("ClaudeCode", "Bash(git add *), Bash(git push *)", "one entry for each command"),
        ("ClaudeCode", "Bash(CI=1 make *)", "without the variables"),
        ("ClaudeCode", "Edit,Write", "one entry for each tool"),
        ("ClaudeCode", "Edit|Write", "one entry for each tool"),
        ("ClaudeCode", "bash", "write Bash"),
        ("ClaudeCode", "webfetch", "calls that tool WebFetch"),
        ("ClaudeCode", "mcp__plugin_curfew_my-orders__*", "its entry in toolServers"),
        ("Codex", "mcp__my_orders__place", "its entry in toolServers"),
        ("Codex", "exec_command", "write Bash"),
        ("Codex", "Write", "calls that tool apply_patch"),
        ("Codex", "WebFetch", "no such tool"),
        ("GeminiCLI", "WebFetch", "calls that tool web_fetch"),
    ],
)
def test_a_name_that_can_never_match_is_rejected_though_a_stored_run_with_it_opens(preset, name, advice):
    AgentRun.model_validate(manifest(**spec(preset, name)))
    with pytest.raises(
        Rejection, match=re.escape(f'spec.agent.tools[0].name: "{name}" can never match') + f".*{advice}"
    ):
        plan(**spec(preset, name))


@pytest.mark.parametrize("preset", ["ClaudeCode", "Codex", "GeminiCLI"])
def test_commands_globs_and_tools_that_are_not_known_here_are_accepted(preset):
    names = ["Bash(git push:*)", "Bash(grep 'a|b' *)", "mcp__mine__*", "Web*", "*", "Bash", "ANewTool"]
    assert [tool.name for tool in plan(**spec(preset, *names)).agent.tools] == names


@pytest.mark.parametrize(
    ("server", "tools", "advice"),
    [
        (ORDERS, [{"name": "Bash(git push *)"}], "spec.agent.tools"),
        (ORDERS, [{"name": "get_*"}, {"name": "get_order?"}], "swap the two"),
        (ORDERS, [{"name": "place", "verifyWith": "Bash(ls *)"}], "no command"),
        ({"name": "team", "runs": {"templates": ["reviewer"]}}, [{"name": "review"}], "its templates: reviewer"),
    ],
)
def test_so_is_a_servers_entry(server, tools, advice):
    with pytest.raises(Rejection, match=rf"spec.toolServers\[0\].tools.*can never match.*{advice}"):
        plan(toolServers=[server | {"tools": tools}])
