"""A command takes its own call, whatever else starts at that moment."""

import asyncio
import json
import os
import random
import subprocess
import time
from urllib.request import urlopen

import pytest

from tests.support.client import has
from tests.support.waiting import PATIENCE, until

# What the model wrote for the first and the second call, and what a hook of the user's makes of each.
PAIRS = {
    "identical": (("exit $CODE", "exit $CODE"), "{}"),
    "different": (("exit $CODE", "exit $CODE; : 'quoted'"), "{}"),
    "one within the other": (("exit $CODE", "true; exit $CODE"), "{}"),
    "rewritten": (("exit $CODE", "true; exit $CODE"), "cd . && {}"),
}


def act(agent, id, command, rewritten, code, delay, is_background):
    """The second hook tells nothing, so only the wrapper's word can give a call its outcome."""
    use = agent.ask("Bash", id, command=command, run_in_background=is_background)
    assert not use["denial"]
    if is_background:
        agent.report(use, "running")
    time.sleep(delay)
    agent.start(rewritten.format(command), {"CODE": str(code)}).communicate(timeout=PATIENCE)
    if not is_background:
        agent.report(use, "")


@pytest.mark.timeout(900)
async def test_no_overlapping_pair_swaps_calls(preset):
    count = int(os.environ.get("OVERLAPPING_PAIRS", 40))
    gateway, agent = await preset(timeout="1m")
    dice, expected = random.Random(count), {}
    for pair in range(count):
        kind = list(PAIRS)[pair % len(PAIRS)]
        (commands, rewritten), failing, job = PAIRS[kind], dice.randrange(2), dice.choice((None, 0, 1))
        acts = []
        for place, command in enumerate(commands):
            id, code = f"{kind} {pair}.{place}", int(place == failing)
            expected[id] = "ToolError" if code and place != job else "Completed"
            delay = dice.uniform(0, 0.02)
            acts.append(asyncio.to_thread(act, agent, id, command, rewritten, code, delay, place == job))
        await asyncio.gather(*acts)

    await until(lambda: len(gateway.ledger(event="call.ended")) == len(expected))
    assert {line["requestId"]: line["outcome"] for line in gateway.ledger(event="call.ended")} == expected
    assert "warnings" not in await gateway.state()


async def test_a_job_that_starts_between_a_hook_and_its_command_leaves_that_command_its_clock(preset):
    gateway, agent = await preset(timeout="500ms")
    agent.ask("Bash", command="sleep 600")
    agent.report(agent.ask("Bash", command="echo up; read", run_in_background=True), "running")
    job = agent.start("echo up; read", stdin=subprocess.PIPE)
    job.stdout.readline()

    assert "call 1 (Bash) timed out" in agent.start("sleep 600").communicate(timeout=PATIENCE)[0]
    assert has(await gateway.line("call.settled"), call=1, work="Stopped")
    job.communicate("\n", PATIENCE)
    assert job.returncode == 0


async def test_a_command_that_a_hook_replaced_runs_only_if_one_call_can_be_its_own(preset):
    gateway, agent = await preset(timeout="500ms")
    for command in "one", "true":
        agent.ask("Bash", command=command)
    assert "this command was not run" in agent.start("echo ran").communicate(timeout=PATIENCE)[0]

    replaced = agent.start("sleep 600")
    agent.start("true").communicate(timeout=PATIENCE)

    assert "call 1 (Bash) timed out" in replaced.communicate(timeout=PATIENCE)[0]
    assert has(await gateway.line(call=2), outcome="Completed")


async def test_gemini_clis_equal_commands_are_told_apart_by_folder_or_by_which_is_over(start_gateway, tmp_path):
    gateway = await start_gateway(agent_field={"preset": "GeminiCLI"})
    (tmp_path / "sub").mkdir()

    def hook(event, **arguments):
        use = {"tool_name": "run_shell_command", "tool_input": {"command": "exit $CODE", **arguments}}
        body = json.dumps({"hook_event_name": event, "cwd": str(tmp_path), **use}).encode()
        with urlopen(f"http://{gateway.address}/agent/hooks/{event}", body) as response:
            return json.load(response)

    def run(code, folder):
        line = "(\n  trap ':' EXIT\nexit $CODE\n)\n__code=$?\nexit $__code"
        wrapper = ["bash", gateway.folder / "home/agent/shell", line, "bash", "-c", line]
        subprocess.run(wrapper, cwd=folder, env={"PATH": "/usr/bin:/bin", "CODE": str(code)}, timeout=PATIENCE)

    assert hook("BeforeTool") == hook("BeforeTool") == hook("BeforeTool", dir_path="sub") == {}
    assert "could not be told apart" in hook("BeforeTool", is_background=True)["reason"]
    for code, folder, arguments in (1, "sub", {"dir_path": "sub"}), (0, ".", {}), (1, ".", {}):
        run(code, tmp_path / folder)
        hook("AfterTool", **arguments)

    outcomes = [(await gateway.line(call=call))["outcome"] for call in (1, 2, 3)]
    assert outcomes == ["Completed", "ToolError", "ToolError"]
    assert "warnings" not in await gateway.state()
