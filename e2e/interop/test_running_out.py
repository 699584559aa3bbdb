"""The real Claude Code and Codex at the end of a budget, judged by the scripted provider's own bill."""

import asyncio
import itertools
import os
from decimal import Decimal

import pytest

from e2e.interop.coding_agents import CLAUDE_CODE, CODEX, PATIENCE, PROMPT, Run, model_provider
from tests.support.provider import ScriptedProvider, Turn
from tests.support.waiting import until

# CURFEW_HOLD_SECONDS=900 outlasts each default timeout of both agents.
HOLD_SECONDS = int(os.environ.get("CURFEW_HOLD_SECONDS", 2))
PRICE = {"model": "*", "inputUSDPerMillionTokens": 3.75, "outputUSDPerMillionTokens": 15}
ANSWER = "Here is what I have so far."

each_agent = pytest.mark.parametrize("agent", [CLAUDE_CODE, CODEX], ids=str)


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


def spec(agent, **budget):
    provider = model_provider(agent.api, prices=[PRICE])
    return {"agent": {"preset": agent.name}, "modelProviders": [provider], "budget": budget}


def work(agent, number):
    return Turn("Thinking. " * 400, [agent.shell(f"echo step {number} >> steps; seq 300")])


def is_within(provider, run, budget):
    steps = len((run.project / "steps").read_text().splitlines())
    used = {"costUSD": provider.cost_usd, "tokens": provider.tokens, "toolCalls": steps}
    return all(used[name] <= Decimal(str(limit)) for name, limit in budget.items())


@each_agent
@pytest.mark.parametrize(
    "budget", [{"costUSD": 0.9}, {"tokens": 220_000}, {"toolCalls": 4}], ids=lambda one: next(iter(one))
)
async def test_the_model_is_warned_once_and_then_writes_its_answer_within_the_budget(agent, budget, run):
    numbers = itertools.count()

    def obedient(seen):
        return Turn(ANSWER) if b"finish with what you have" in seen.raw else work(agent, next(numbers))

    provider = ScriptedProvider({PROMPT: itertools.repeat(obedient)})
    await run.to_its_end(agent.command, provider, spec(agent, **budget, warnAt=30, onExhausted="Finish"))

    assert (run.exit_code, run.status["reason"], run.status["output"]) == (124, "WrappedUp", ANSWER), run.stderr
    assert is_within(provider, run, budget)
    assert provider.requests[-1].raw.count(b"near its limit") == 1
    assert [warning["reason"] for warning in run.status["warnings"]] == ["NearLimit", "Finishing"]


@each_agent
async def test_an_agent_that_will_not_finish_is_stopped_within_its_budget(agent, run):
    provider = ScriptedProvider({PROMPT: (work(agent, number) for number in itertools.count())})
    await run.to_its_end(agent.command, provider, spec(agent, tokens=220_000, onExhausted="Finish"))

    assert (run.exit_code, run.status["reason"]) == (124, "TokensExhausted")
    assert is_within(provider, run, {"tokens": 220_000})


@each_agent
@pytest.mark.timeout(HOLD_SECONDS + 2 * PATIENCE)
@pytest.mark.parametrize("budget", [{"tokens": 70_000}, {"toolCalls": 2}], ids=lambda one: next(iter(one)))
async def test_a_held_agent_goes_on_where_it_was_and_no_turn_is_lost_or_paid_twice(agent, budget, run):
    provider = ScriptedProvider({PROMPT: [*(work(agent, number) for number in range(6)), Turn(ANSWER)]})

    async with run.started(agent.command, provider, spec(agent, **budget, timeout="1h", onExhausted="Hold")):
        await until(lambda: run.ledger(event="run.held"), "the hold", PATIENCE)
        billed = provider.tokens
        await asyncio.sleep(HOLD_SECONDS)
        assert provider.tokens == billed <= budget.get("tokens", billed)
        await run.curfew("extend", "test", "--tokens=1000000" if "tokens" in budget else "--tool-calls=100")

    assert (run.exit_code, run.status["output"]) == (0, ANSWER), run.stderr
    assert (run.project / "steps").read_text().splitlines() == [f"step {number}" for number in range(6)]
    assert len([seen for seen in provider.requests if seen.conversation]) == 7
    assert run.status["usage"]["tokens"] == provider.tokens
    print("gave up waiting:", len(run.ledger(event="call.ended", outcome="Cancelled")))


@pytest.mark.long
async def test_an_agent_that_retries_a_refused_key_to_the_deadline_leaves_a_warning_that_names_it(run):
    provider = ScriptedProvider({PROMPT: itertools.repeat(Turn(status=401))})
    await run.to_its_end(CLAUDE_CODE.command, provider, spec(CLAUDE_CODE, timeout="30s"))

    assert [warning["reason"] for warning in run.status["warnings"]] == ["CredentialRefused"]
    assert "MODEL_KEY of the Secret keys" in run.stderr
