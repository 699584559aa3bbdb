"""The real agents' own tools: commands that overlap, are denied or are left running, and results that come late."""

import json

import pytest

from e2e.interop.coding_agents import CLAUDE_CODE, CODEX, GEMINI_CLI, PROMPT, Run
from e2e.interop.orders import ORDERS, TOOLS_PORT, orders
from e2e.interop.test_presets import built_in, script, shell_turns, sleepers, spec
from tests.support.client import has
from tests.support.provider import ScriptedProvider, Turn, Use

# It hangs in one folder, and fails in the other.
TWIN = "sh ./twin"


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


def add_to_gemini_settings(run, **settings):
    own = run.home / ".gemini/settings.json"
    own.write_text(own.read_text().replace('{"privacy"', f'{json.dumps(settings)[:-1]}, "privacy"'))


async def test_claude_code_ends_when_a_server_that_it_left_times_out_and_a_denied_command_never_started(run):
    (run.home / ".claude").mkdir()
    rules = {"permissions": {"allow": ["Bash"], "deny": ["Bash(touch:*)"]}}
    (run.home / ".claude/settings.json").write_text(json.dumps(rules))
    server = Use("Bash", {"command": "tail -f /dev/null", "run_in_background": True})
    write = Use("Write", {"file_path": str(run.project / "note"), "content": "x"})
    # It runs commands that only read at the same time.
    twins = [server, CLAUDE_CODE.shell("tail -f /dev/null"), CLAUDE_CODE.shell("tail -f /dev/null")]
    provider = ScriptedProvider({PROMPT: [Turn(uses=[CLAUDE_CODE.shell("touch note"), write]), Turn(uses=twins)]})

    await run.to_its_end(["claude", "-p", PROMPT], provider, spec(CLAUDE_CODE, {"idleTimeout": "2s"}))

    assert (run.exit_code, run.status["phase"]) == (0, "Succeeded"), run.stderr
    touch, written, job, *hung = sorted(built_in(run), key=lambda call: call["requestId"])
    assert all(has(call, outcome="Cancelled", work="NotStarted", sideEffect="None") for call in (touch, written))
    assert has(job, outcome="Completed")
    for call, read in zip(hung, provider.results[3:5], strict=True):
        assert f"Curfew: call {call['call']} (Bash) timed out" in read
    [warning] = run.status["warnings"]
    assert f"the background job of call {job['call']} timed out" in warning["message"]


@pytest.mark.long
async def test_claude_codes_permission_prompts_are_on_no_clock_and_a_monitor_is_a_background_job(run):
    allow = json.dumps(
        {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}}
    )
    slow_person = {"hooks": [{"type": "command", "command": f"sleep 4; echo '{allow}'"}]}
    (run.home / ".claude").mkdir()
    (run.home / ".claude/settings.json").write_text(json.dumps({"hooks": {"PermissionRequest": [slow_person]}}))
    uses = [
        CLAUDE_CODE.shell("touch made"),
        Use("Write", {"file_path": str(run.project / "written"), "content": "x"}),
        Use("Monitor", {"command": "tail -f /dev/null", "description": "nothing", "timeout_ms": 600_000}),
    ]
    provider = ScriptedProvider({PROMPT: [Turn(uses=[use]) for use in uses]})

    await run.to_its_end(["claude", "-p", PROMPT], provider, spec(CLAUDE_CODE, {"timeout": "2s"}))

    assert run.exit_code == 0, run.stderr
    assert [call["outcome"] for call in built_in(run)] == ["Completed"] * 3
    assert sorted(path.name for path in run.project.iterdir()) == ["made", "written"]
    assert [warning["reason"] for warning in run.status["warnings"]] == ["BackgroundJobTimedOut"]


async def test_gemini_cli_runs_one_command_in_two_folders_and_a_late_result_is_withheld(run):
    for folder, line in ("hangs", "env -i setsid sleep 601 & sleep 602"), ("fails", "exit 3"):
        (run.project / folder).mkdir()
        (run.project / folder / "twin").write_text(line)
    add_to_gemini_settings(run, mcpServers={"own": {"httpUrl": ORDERS["http"]["url"], "trust": True}})
    (run.home / ".gemini/policies").mkdir()
    rule = '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "touch"\ndecision = "deny"\npriority = 999\n'
    (run.home / ".gemini/policies/own.toml").write_text(rule)
    uses = [
        *(Use("run_shell_command", {"command": TWIN, "dir_path": folder}) for folder in ("hangs", "fails")),
        Use("run_shell_command", {"command": "tail -f /dev/null", "is_background": True}),
        GEMINI_CLI.shell("touch note"),
        GEMINI_CLI.shell("bash -c 'exit 0'"),
        Use("mcp_own_place", {"seconds": 4}),
    ]
    provider = ScriptedProvider({PROMPT: [Turn(uses=uses), lambda seen: Turn(f"Left: {sleepers(run)}")]})
    limits = {"timeout": "3s", "tools": [{"name": "run_*", "record": ["arguments.command", "arguments.dir_path"]}]}

    async with run.started(GEMINI_CLI.command, provider, spec(GEMINI_CLI, limits), {TOOLS_PORT: orders}):
        pass

    assert (run.exit_code, run.status["output"].strip()) == (0, "Left: []"), run.stderr
    endings = {(*call.get("recorded", {}).values(),): (call["outcome"], call["work"]) for call in built_in(run)}
    assert endings == {
        (TWIN, "hangs"): ("TimedOut", "Unknown"),
        (TWIN, "fails"): ("ToolError", "Completed"),
        ("tail -f /dev/null",): ("Completed", "Completed"),
        ("touch note",): ("Cancelled", "NotStarted"),
        ("bash -c 'exit 0'",): ("Completed", "Completed"),
        (): ("TimedOut", "Unknown"),
    }
    assert "is withheld" in provider.results[-1] and "the order is placed" not in provider.results[-1]
    assert "warnings" not in run.status


@pytest.mark.parametrize("agent", [CODEX, pytest.param(CLAUDE_CODE, marks=pytest.mark.long)], ids=str)
async def test_a_denied_command_never_started_a_busy_one_is_not_idle_and_a_late_result_is_withheld(agent, run):
    url = ORDERS["http"]["url"]
    if agent is CODEX:
        with open(run.home / ".codex/config.toml", "a") as config:
            config.write(f'[mcp_servers.own]\nurl = "{url}"\n')
        (run.home / ".codex/rules").mkdir()
        (run.home / ".codex/rules/own.rules").write_text('prefix_rule(pattern=["touch"], decision="forbidden")')
        command, late = agent.command, script("text(await tools.mcp__own__place({seconds: 2}))")
    else:
        servers = json.dumps({"mcpServers": {"own": {"type": "http", "url": url}}})
        command = [*agent.command, "--mcp-config", servers, "--disallowedTools", "Bash(touch:*)"]
        late = Use("mcp__own__place", {"seconds": 2})
    busy = "(while ((SECONDS < 4)); do :; done; echo passed) | tail -3"
    provider = ScriptedProvider({PROMPT: [*shell_turns(agent, "touch note", busy), Turn(uses=[late])]})
    limits = {"idleTimeout": "2s", "tools": [{"name": "mcp__own__*", "timeout": "1s"}]}

    async with run.started(command, provider, spec(agent, limits), {TOOLS_PORT: orders}):
        pass

    assert run.exit_code == 0, run.stderr
    endings = [(call["outcome"], call["work"]) for call in built_in(run)]
    assert endings == [("Cancelled", "NotStarted"), ("Completed", "Completed"), ("TimedOut", "Unknown")], (
        provider.results
    )
    assert "passed" in provider.results[1]
    assert "is withheld" in provider.results[2] and "the order is placed" not in provider.results[2]
