"""The real agents, and real git inside the fence, while a push waits for a person."""

import asyncio
import os
import re

import pytest

from e2e.interop.coding_agents import CODEX, PATIENCE, PROMPT, Run
from e2e.interop.test_commands_and_loops import each_agent, endings, git, make_repository, spec
from e2e.interop.test_fence import FORGE, REPOSITORY, World
from tests.support.provider import ScriptedProvider, Turn, Use
from tests.support.waiting import until

# CURFEW_HOLD_SECONDS=900 outlasts each default timeout of the agents too.
WAIT = int(os.environ.get("CURFEW_HOLD_SECONDS", 4))


async def asked(run, number):
    """What is shown of that call, and the words that name it in a command."""
    line = r"waits for approval: (.*); to approve it: curfew approve (.*)"
    [(shown, words)] = await until(lambda: re.findall(line, run.stderr)[number:], "the question", PATIENCE)
    return shown, words.split()


def patiently(agent, provider, *lines):
    """Codex hands the turn back while a script still runs, here after a second. Its model then polls."""
    for line in lines:
        use = agent.shell(line)
        if agent is CODEX:
            use = Use("exec", f'// @exec: {{"yield_time_ms": 1000}}\n{use.arguments}', "functions")
        yield Turn(uses=[use])
        while cell := re.search(r"running with cell ID (\w+)", provider().results[-1]):
            yield Turn(uses=[Use("wait", {"cell_id": cell[1], "yield_time_ms": 30_000}, "functions")])


@each_agent
@pytest.mark.timeout(WAIT + 2 * PATIENCE)
async def test_a_push_waits_past_its_timeout_and_runs_only_if_it_is_approved(agent, tmp_path):
    make_repository(run := Run(tmp_path))
    tools = [{"name": "Bash(git push *)", "approval": "Required", "timeout": f"{min(WAIT - 1, 30)}s"}]
    lines = "git push origin HEAD:good", "git push origin HEAD:bad"
    provider = ScriptedProvider({PROMPT: patiently(agent, lambda: provider, *lines)})

    async with run.started(agent.command, provider, spec(agent, {"tools": tools}, timeout="1h")):
        shown, call = await asked(run, 0)
        await asyncio.sleep(WAIT)
        assert "git push origin HEAD:good" in shown and git(run.folder / "remote", "branch") == ""
        await run.curfew("approve", *call)
        await run.curfew("deny", *(await asked(run, 1))[1], "--reason", "not that branch")

    assert run.exit_code == 0, run.stderr
    assert endings(run) == ["Completed", "Denied"] and git(run.folder / "remote", "branch") == "good"
    pushed, denied = (result for result in provider.results if "running with cell ID" not in result)
    assert "[new branch]" in pushed and "a person denied it: not that branch" in denied


async def test_a_large_push_through_the_fence_is_asked_about_once_by_its_refs(tmp_path):
    world = World(tmp_path)
    run, pushes = world.run, {"url": f"{FORGE}/*/git-receive-pack", "approval": "Required"}
    # Above a megabyte git probes first, and then sends its pack in chunks.
    (run.project / "large").write_bytes(os.urandom(2_000_000))
    script = "git init -q && git add . && git commit -qm Large && git push {0} HEAD:good && ! git push {0} HEAD:bad"

    async with world.started(["bash", "-c", script.format(f"{FORGE}/acme/shop.git")], [REPOSITORY, pushes]):
        shown, call = await asked(run, 0)
        assert f"{git(run.project, 'rev-parse', 'HEAD')} refs/heads/good" in shown
        await run.curfew("approve", *call)
        await run.curfew("deny", *(await asked(run, 1))[1])

    assert run.exit_code == 0, run.stderr
    assert world.forge.git("-C", "acme/shop.git", "branch").split() == ["good"]
