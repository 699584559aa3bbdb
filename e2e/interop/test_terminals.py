"""The real agents in a terminal, which tmux stands for. Curfew is answered from another."""

import json
import shlex
import subprocess

import pytest

from e2e.interop import toolchains
from e2e.interop.coding_agents import CLAUDE_CODE, CODEX, PATIENCE, PROMPT, Run, model_provider
from tests.support.manifests import CURFEW
from tests.support.provider import ScriptedProvider, Turn
from tests.support.waiting import until

PRICE = {"model": "*", "inputUSDPerMillionTokens": 3.75, "outputUSDPerMillionTokens": 15}
INTERFACES = {
    "ClaudeCode": ["claude", "--dangerously-skip-permissions", PROMPT],
    "Codex": ["codex", "--dangerously-bypass-approvals-and-sandbox", PROMPT],
}


class Terminal:
    def __init__(self, run):
        self._tmux = [toolchains.tmux(), "-S", run.folder / "tmux", "-f", "/dev/null"]
        staying = ["sh", "-c", '"$@"; echo "exit code $?"; stty -a; sleep 600', "sh"]
        run.under = [*self._tmux, "new-session", "-d", "-x", "200", "-y", "60", *staying]

    def screen(self):
        return subprocess.run([*self._tmux, "capture-pane", "-pJ"], capture_output=True, text=True).stdout

    def type(self, *keys):
        subprocess.run([*self._tmux, "send-keys", *keys], check=True)

    async def shows(self, text):
        try:
            await until(lambda: text in self.screen(), timeout=PATIENCE)
        except AssertionError:
            pytest.fail(f"the screen lacks {text!r}:\n{self.screen()}")


def as_a_regular_user(run):
    """With the questions of a first start answered."""
    claude = {
        "hasCompletedOnboarding": True,
        "bypassPermissionsModeAccepted": True,
        "projects": {str(run.project): {"hasTrustDialogAccepted": True}},
    }
    (run.home / ".claude.json").write_text(json.dumps(claude))
    with open(run.home / ".codex/config.toml", "a") as config:
        config.write(f'[projects."{run.project}"]\ntrust_level = "trusted"\n')


def spec(agent, **budget):
    provider = model_provider(agent.api, prices=[PRICE])
    return {"agent": {"preset": agent.name}, "modelProviders": [provider], "budget": budget}


@pytest.mark.parametrize("agent", [CLAUDE_CODE, CODEX], ids=str)
async def test_a_hold_leaves_the_agents_interface_alone_and_only_another_terminal_gives_orders(agent, tmp_path):
    as_a_regular_user(run := Run(tmp_path))
    terminal = Terminal(run)
    orders = f"{shlex.join(CURFEW)} extend --local test --tool-calls=9; {shlex.join(CURFEW)} stop --local test"
    turns = [Turn(uses=[agent.shell(orders)]), Turn(uses=[agent.shell("touch second")]), Turn("All is finished.")]
    provider = ScriptedProvider({PROMPT: turns})

    async with run.started(INTERFACES[agent.name], provider, spec(agent, toolCalls=1, costUSD=9, onExhausted="Hold")):
        await terminal.shows(PROMPT)
        await until(lambda: run.ledger(event="run.held"), "the hold", PATIENCE)
        assert provider.results[0].count("a run's own processes cannot give orders") == 2
        terminal.type("2", "Enter")
        while "Held" not in (table := await run.curfew("list")) or "$0.00/" in table:
            pass
        assert "curfew:" not in terminal.screen().partition(PROMPT)[2] and "curfew gateway:" not in terminal.screen()
        assert not (run.project / "second").exists() and not run.ledger(event="budget.changed")

        await run.curfew("extend", "test", "--tool-calls=1")
        await terminal.shows("All is finished.")
        assert (run.project / "second").exists()
        await run.curfew("stop", "test", "--reason=time for lunch")
        await terminal.shows("icanon")
        screen = terminal.screen()

    assert "exit code 143" in screen and "-icanon" not in screen
    assert "the run is held" in screen and "StopRequested: time for lunch" in screen
    assert run.status["usage"]["tokens"] >= provider.tokens > 0


async def test_spend_shows_while_an_agent_with_no_interface_works(tmp_path):
    terminal = Terminal(run := Run(tmp_path))
    wait = CLAUDE_CODE.shell("until [ -e seen ]; do sleep 0.1; done")
    provider = ScriptedProvider({PROMPT: [Turn(uses=[wait]), Turn("All is finished.")]})

    async with run.started(CLAUDE_CODE.command, provider, spec(CLAUDE_CODE, costUSD=5)):
        await terminal.shows("curfew: test: spent so far: ")
        assert " of $5.00" in terminal.screen()
        (run.project / "seen").touch()
        await terminal.shows("exit code 0")
