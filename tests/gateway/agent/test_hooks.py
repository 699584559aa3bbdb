import json
import os
import re
import socket
import subprocess
import tomllib

from tests.support.client import has, text_of
from tests.support.manifests import CURFEW
from tests.support.waiting import PATIENCE


async def test_a_malformed_request_is_denied_with_its_cause_and_counts_for_nothing(preset):
    gateway, agent = await preset()
    before = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_use_id": "1"}
    causes = {
        b"": "truncated",
        b"[]": "Expected `object`",
        b'{"hook_event_name": "\xff"}': "UTF-8",
        b'{"tool_name": "Read"}': "missing required field `hook_event_name`",
        json.dumps(before | {"tool_name": 7}).encode(): "at `$.tool_name`",
        json.dumps(before | {"tool_use_id": ""}).encode(): "lacks tool_name or tool_use_id",
        json.dumps(before | {"tool_input": {"command": []}}).encode(): "the tool_input of Bash has no command",
    }
    for body, cause in causes.items():
        answer = agent.post("PreToolUse", body)
        assert answer["permissionDecision"] == "deny" and cause in answer["permissionDecisionReason"], answer
    assert agent.post("PostToolUse", b"{") == {}
    assert gateway.ledger(event="call.started") == []
    assert [warning["reason"] for warning in (await gateway.state())["warnings"]] == ["MalformedHook"]

    assert agent.use("Read", "half an emoji: \ud83d", file_path="\ud83d") == "half an emoji: \ud83d"
    assert has(await gateway.line(), outcome="Completed")


async def test_arguments_and_results_are_kept_only_where_record_names_them(preset):
    gateway, agent = await preset(tools=[{"name": "Web*", "record": ["arguments.url", "result.code"]}])
    agent.use("WebFetch", {"code": 200, "body": "private"}, url="http://example.test", prompt="private")
    agent.use("Edit", "private", old_string="private")

    assert has(await gateway.line(tool="Edit"), sideEffect="Applied")
    fetch = await gateway.line(tool="WebFetch")
    assert has(fetch, sideEffect="None", recorded={"arguments.url": "http://example.test", "result.code": 200})
    await gateway.terminate()
    assert "private" not in gateway.everything_written() + (gateway.folder / "home/journal").read_text()


async def test_a_hook_that_is_called_twice_and_a_tool_of_the_runs_servers_count_once(preset, server, connect):
    server.answer_at_once()
    gateway, agent = await preset(spec={"toolServers": [server.entry()]})
    for _ in range(2):
        assert not agent.ask("Read", "the same id")["denial"]
    assert not agent.ask("mcp__plugin_curfew_tools__work")["denial"]
    await (await connect(gateway.url())).call()
    agent.use("mcp__the_users_own__work")

    await gateway.line(tool="mcp__the_users_own__work")
    calls = gateway.ledger(event="call.started", method="tools/call")
    assert [call["tool"] for call in calls] == ["Read", "work", "mcp__the_users_own__work"]
    assert (await gateway.state())["usage"]["toolCalls"] == 3


async def test_the_late_result_of_a_tool_that_cannot_be_ended_is_withheld_or_else_said_to_be_late(preset):
    gateway, agent = await preset(timeout="300ms", idleTimeout="1ms")
    edit, own = agent.ask("Edit"), agent.ask("mcp__the_users_own__work")
    for call in 1, 2:
        assert has(await gateway.line(call=call), outcome="TimedOut", clock="Total", work="Unknown")

    assert re.search("timed out.* It has returned since", agent.report(edit, "edited")["additionalContext"])
    assert re.search("timed out.* is withheld", agent.report(own, "worked")["updatedToolOutput"])
    assert has(await gateway.line("call.settled"), work="Completed", sideEffect="Applied", lateResult=True)
    await gateway.terminate()
    timeline = subprocess.check_output([*CURFEW, "timeline", "--ledger", gateway.folder / "ledger"], text=True)
    assert "returned late" in timeline and "dropped" not in timeline


async def test_a_call_with_no_second_hook_ends_with_the_agents_turn(preset):
    gateway, agent = await preset()
    agent.ask("Bash", command="denied by the agent's own rules")
    agent.hook("Stop", last_assistant_message="I may not.")
    assert has(await gateway.line(), outcome="Cancelled", message="the agent reported no result")


async def test_the_last_message_is_the_runs_output_unless_the_agent_reports_another(preset, connect):
    gateway, agent = await preset()
    for message in "Waiting for a helper.", "All done.":
        agent.hook("Stop", last_assistant_message=message)
    assert (await gateway.state())["output"] == "All done."

    client = await connect(gateway.url("curfew"))
    await client.call("report_result", {"achieved": True, "summary": "done", "output": "42"})
    agent.hook("Stop", last_assistant_message="I have reported it.")
    assert (await gateway.state())["output"] == "42"


async def test_a_tool_with_no_calls_left_from_the_start_is_hidden_and_refused(server, start_gateway, connect):
    server.tools = [{"name": name, "inputSchema": {}, "x-more": 1} for name in ("read", "delete_all", "delete_one")]
    tools = [{"name": "delete_*", "maxCalls": 0}, {"name": "delete_one", "maxCalls": 1}]
    gateway = await start_gateway(toolServers=[server.entry(tools=tools)])
    client = await connect(gateway.url())

    assert (await client.request("tools/list"))["result"]["tools"] == [server.tools[0], server.tools[2]]
    assert "its maxCalls is 0" in text_of(await client.call("delete_all"))


async def test_a_run_in_which_no_hook_was_ever_called_says_so(preset):
    gateway, _ = await preset()
    await gateway.terminate()
    assert "before it had called a hook or a model" in gateway.log()
    assert gateway.ledger(event="run.ended")[0]["usage"]["incomplete"]


async def test_the_users_own_plugins_and_timeouts_are_kept(start_gateway, launched):
    gateway = await start_gateway(agent_field={"preset": "ClaudeCode", "tools": [{"name": "B*", "timeout": "20m"}]})
    env = launched(gateway, CLAUDE_CODE_PLUGIN_DIRS="/my plugins", MCP_TIMEOUT="5")
    assert env["CLAUDE_CODE_PLUGIN_DIRS"].endswith("/plugin:/my plugins")
    assert (env["MCP_TIMEOUT"], env["BASH_DEFAULT_TIMEOUT_MS"]) == ("5", "1210000")


async def test_codex_keeps_the_users_bash_env_and_is_denied_tools_with_no_gateway(start_gateway, launched, tmp_path):
    gateway = await start_gateway(agent_field={"preset": "Codex"})
    (tmp_path / "codex").write_text('#!/bin/sh\nprintf "%s\\n" "$@"')
    (tmp_path / "codex").chmod(0o755)
    (tmp_path / "own").write_text("greet() { echo hello; }")
    env = launched(gateway, PATH=f"{tmp_path}{os.pathsep}/usr/bin:/bin", BASH_ENV=str(tmp_path / "own"))
    *flags, last = subprocess.check_output(["codex", "two words"], env=env, text=True).splitlines()
    settings = tomllib.loads("\n".join(flags[1::2]))
    assert last == "two words"

    def run(line, text="", **more):
        options = {"capture_output": True, "text": True, "timeout": PATIENCE}
        return subprocess.run(["bash", "-c", line], input=text, env=env | more, **options)

    hook = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    before = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_use_id": "1", "tool_input": {"command": "é"}}
    assert run(hook, json.dumps(before, ensure_ascii=False), LANG="C.UTF-8").stdout == "{}"
    assert run("greet", CODEX_TOOL_CALL_ID="1", **settings["shell_environment_policy"]["set"]).stdout == "hello\n"
    assert has(await gateway.line(), outcome="Completed")

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        denied = run(re.sub(r" \d+ /agent", f" {deaf.getsockname()[1]} /agent", hook), json.dumps(before))
    assert denied.returncode == 2 and "the gateway cannot be reached" in denied.stderr
