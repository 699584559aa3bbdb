"""The real coding agents, with nothing but a preset, a provider and their plain headless commands."""

import json
import signal

import pytest

from e2e.interop.coding_agents import CLAUDE_CODE, CODEX, GEMINI_CLI, PATIENCE, PROMPT, Run, model_provider
from e2e.interop.orders import ORDERS, TOOLS_PORT, orders
from tests.support.client import has
from tests.support.provider import ScriptedProvider, Turn, Use
from tests.support.waiting import until

ANY_PRICE = {"model": "*", "inputUSDPerMillionTokens": 3, "outputUSDPerMillionTokens": 15}
SUB_TASK = "Do the smaller task."
STUBBORN = "trap '' TERM; (setsid sleep 601 &); sleep 602 & while :; do echo working; sleep 0.1; done"

each_agent = pytest.mark.parametrize("agent", [CLAUDE_CODE, CODEX], ids=str)


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


def spec(agent, limits=None, **more):
    provider = model_provider(agent.api, prices=[ANY_PRICE])
    return {"agent": {"preset": agent.name, **(limits or {})}, "modelProviders": [provider], **more}


def shell_turns(agent, *lines):
    return [Turn(uses=[agent.shell(line)]) for line in lines]


def built_in(run, event="call.ended"):
    return run.ledger(event=event, server="@agent")


def sleepers(run):
    return [line for line in run.sealed.processes().values() if line.startswith("sleep 60")]


def script(source):
    return Use("exec", source, "functions")


def order(agent, seconds=0):
    if agent is CLAUDE_CODE:
        return Use("mcp__plugin_curfew_my-orders__place", {"seconds": seconds})
    call = f"await tools.mcp__my_orders__place({{seconds: {seconds}}})"
    return script(f'// @exec: {{"yield_time_ms": 900000}}\ntext({call})')


@each_agent
async def test_every_tool_counts_once_a_sub_agents_too_and_the_users_own_hooks_still_run(agent, run):
    seen_by_the_user = run.folder / "seen"
    own_hook = {"PreToolUse": [{"hooks": [{"type": "command", "command": f"cat >> {seen_by_the_user}"}]}]}
    if agent is CLAUDE_CODE:
        (run.home / ".claude").mkdir()
        (run.home / ".claude/settings.json").write_text(json.dumps({"hooks": own_hook}))
        command, failing = agent.command, Use("Read", {"file_path": "/missing"})
        delegate = [Use("Agent", {"description": "help", "prompt": SUB_TASK, "run_in_background": False})]
        others = ["Agent", "Read"]
    else:
        (run.home / ".codex/hooks.json").write_text(json.dumps({"hooks": own_hook}))
        command = [*agent.command, "--dangerously-bypass-hook-trust"]
        failing = script('await tools.view_image({path: "/missing"})')
        spawn = Use("spawn_agent", {"task_name": "help", "message": SUB_TASK}, "collaboration")
        delegate = [spawn, Use("wait_agent", {}, "collaboration")]
        others = ["collaborationspawn_agent", "collaborationwait_agent", "view_image"]
    uses = [agent.shell("echo private words"), order(agent), failing, *delegate]
    provider = ScriptedProvider(
        {PROMPT: [*(Turn(uses=[use]) for use in uses), Turn("All done.")], SUB_TASK: shell_turns(agent, "exit 3")}
    )

    async with run.started(command, provider, spec(agent, toolServers=[ORDERS]), {TOOLS_PORT: orders}):
        pass

    assert run.exit_code == 0, run.stderr
    assert "the order is placed" in provider.results[1]
    calls = built_in(run)
    assert sorted(call["tool"] for call in calls) == sorted(["Bash", "Bash", *others])
    assert [call["outcome"] for call in calls if call["tool"] == "Bash"] == ["Completed", "ToolError"]
    assert has(calls[1], outcome="ToolError", sideEffect="None")
    assert run.status["usage"]["toolCalls"] == len(calls) + 1
    assert run.status["output"] == "All done."
    assert "warnings" not in run.status
    assert "private words" not in (run.folder / "ledger").read_text()
    assert "echo private words" in seen_by_the_user.read_text()
    caps = [seen.body.get("max_tokens") or seen.body["max_output_tokens"] for seen in provider.requests]
    assert max(caps) == 32_000


@pytest.mark.long
@pytest.mark.timeout(900)
@each_agent
async def test_the_agent_waits_out_a_silent_ten_minute_call(agent, run):
    provider = ScriptedProvider({PROMPT: [Turn(uses=[order(agent, 610)])]})
    limits = spec(agent, toolServers=[ORDERS], budget={"timeout": "15m"})
    async with run.started(agent.command, provider, limits, {TOOLS_PORT: orders}):
        await run.sealed.process.wait()
    assert "the order is placed" in provider.results[0]
    assert has(run.ledger(event="call.ended", tool="place")[0], outcome="Completed")


IN_ITS_SANDBOX = ["codex", "exec", "--skip-git-repo-check", "--sandbox", "read-only", PROMPT]
ALLOWED_BY_RULE = ["claude", "-p", PROMPT, "--allowedTools", "Bash"]


@pytest.mark.parametrize(
    ("agent", "command"),
    [
        (CLAUDE_CODE, ALLOWED_BY_RULE),
        pytest.param(CODEX, CODEX.command, marks=pytest.mark.long),
        (CODEX, IN_ITS_SANDBOX),
    ],
    ids=["ClaudeCode", "Codex", "Codex in its sandbox"],
)
async def test_commands_that_hang_are_ended_whole_and_the_run_goes_on(agent, command, run):
    left = []

    def then(line):
        def turn(seen):
            left.extend(sleepers(run))
            return Turn(uses=[agent.shell(line)])

        return turn

    lines = ["echo begun; tail -f /dev/null", "seq 50000; while :; do echo more; sleep 0.1; done", STUBBORN, "true"]
    provider = ScriptedProvider({PROMPT: map(then, lines)})

    await run.to_its_end(command, provider, spec(agent, {"timeout": "3s", "idleTimeout": "1500ms"}))

    assert run.exit_code == 0, run.stderr
    silent, endless, stubborn, last = built_in(run)
    assert has(silent, outcome="TimedOut", clock="Idle")
    assert has(endless, outcome="TimedOut", clock="Total")
    assert has(stubborn, outcome="TimedOut", clock="Total")
    assert has(last, outcome="Completed")
    assert [line["work"] for line in run.ledger(event="call.settled")] == ["Stopped"] * 3
    assert "begun" in provider.results[0]
    read = provider.requests[-1].raw.decode()
    for call in silent, endless, stubborn:
        assert f"Curfew: call {call['call']} (Bash) timed out: {call['message']}." in read
    assert left == []


@each_agent
async def test_commands_behave_as_they_do_without_curfew(agent, tmp_path):
    lines = [
        "echo out; echo err >&2; exit 7",
        "cat; printf '%s|' \"it's\" 'a \"b\"' $'c\\td' '$HOME' é! `echo e`",
        "cat <<'END' | wc -c\n$one\ntwo\nEND",
        "mkdir sub && cd sub; no-such-program",
        "mkdir -p sub && cd sub",
        "basename $PWD; echo $0 $- $# ${BASH_ENV-unset}; grep SigIgn /proc/self/status",
        "nohup sh -c 'sleep 0.5; echo late > ~/job' >/dev/null 2>&1 &",
        "sleep 1; cat ~/job 2>/dev/null",
    ]
    results = []
    for name, command, limits in [
        ("without", agent.by_hand, {"modelProviders": [model_provider(agent.api)]}),
        ("with", agent.command, spec(agent, {"timeout": "1m", "idleTimeout": "1m"})),
    ]:
        provider = ScriptedProvider({PROMPT: shell_turns(agent, *lines)})
        await Run(tmp_path / name).to_its_end(command, provider, limits)
        # Codex begins with the time that a script took, and reads the two streams in no fixed order.
        results.append([sorted(result.split("Output:")[-1].splitlines()) for result in provider.results])

    assert len(results[0]) == len(lines)
    assert results[1] == results[0]


@each_agent
async def test_limits_refuse_tools_in_words_that_the_model_reads(agent, run):
    if agent is CLAUDE_CODE:
        forbidden, write = "Write", Use("Write", {"file_path": str(run.project / "note"), "content": "x"})
    else:
        patch = json.dumps("*** Begin Patch\n*** Add File: note\n+x\n*** End Patch")
        forbidden, write = "apply_patch", script(f"await tools.apply_patch({patch})")
    provider = ScriptedProvider({PROMPT: [Turn(uses=[write]), *shell_turns(agent, "touch 1", "touch 2", "touch 3")]})
    tools = [{"name": forbidden, "maxCalls": 0}, {"name": "Bash", "record": ["arguments.command"]}]
    budget = {"toolCalls": 2, "gracePeriod": "2s"}

    await run.to_its_end(agent.command, provider, spec(agent, {"tools": tools}, budget=budget))

    assert sorted(path.name for path in run.project.iterdir()) == ["1", "2"]
    assert f"({forbidden}) was refused: its maxCalls is 0" in provider.results[0]
    assert has(run.status, phase="Stopped", reason="ToolCallsExhausted")
    assert built_in(run, "call.started")[1]["recorded"] == {"arguments.command": "touch 1"}


@each_agent
async def test_a_stop_ends_a_running_command(agent, run):
    provider = ScriptedProvider({PROMPT: shell_turns(agent, STUBBORN)})
    async with run.started(agent.command, provider, spec(agent)):
        await until(lambda: len(sleepers(run)) == 2, timeout=PATIENCE)
        run.sealed.process.send_signal(signal.SIGTERM)

    assert run.left_behind == []
    [call] = built_in(run)
    assert has(call, outcome="Cancelled", reason="StopRequested")
    assert has(run.status["unresolvedCalls"][0], tool="Bash", sideEffect="Unknown")


async def test_gemini_cli_is_timed_counted_and_refused_beside_the_users_own_hooks(run):
    agent, own = GEMINI_CLI, run.home / ".gemini/settings.json"
    own_hook = {"BeforeTool": [{"hooks": [{"type": "command", "command": f"cat >> {run.folder}/seen"}]}]}
    own.write_text(own.read_text().replace('{"privacy"', f'{{"hooks": {json.dumps(own_hook)}, "privacy"'))
    uses = [
        agent.shell("echo out; echo err >&2; exit 7"),
        agent.shell("trap '' TERM; setsid sleep 601 & sleep 602"),
        Use("mcp_my-orders_place", {"seconds": 0}),
        Use("write_file", {"file_path": str(run.project / "note"), "content": "x"}),
        Use("list_directory", {"dir_path": "."}),
    ]

    def last(seen):
        return Turn("All done." if not sleepers(run) else "Processes are left.")

    provider = ScriptedProvider({PROMPT: [*(Turn(uses=[use]) for use in uses), last]})
    limits = {"idleTimeout": "2s", "tools": [{"name": "write_file", "maxCalls": 0}]}

    async with run.started(agent.command, provider, spec(agent, limits, toolServers=[ORDERS]), {TOOLS_PORT: orders}):
        pass

    assert run.exit_code == 0, run.stderr
    failed, hung, placed, refused, _ = provider.results
    assert all(text in failed for text in ("out", "err", "Exit Code: 7"))
    assert "timed out: no progress came" in hung and "the order is placed" in placed and "maxCalls is 0" in refused
    assert [call["outcome"] for call in built_in(run)] == ["ToolError", "TimedOut", "Refused", "Completed"]
    assert (run.status["usage"]["toolCalls"], run.status["output"].strip()) == (4, "All done.")
    assert "warnings" not in run.status
    assert "exit 7" in (run.folder / "seen").read_text()
