"""The real Claude Code and Codex under `costUSD`, held against the provider's own bill."""

import signal
from decimal import Decimal

import pytest

from e2e.interop.coding_agents import CLAUDE_CODE, CODEX, PROMPT, Run, model_provider
from tests.support.provider import Price, ScriptedProvider, Turn, Use
from tests.support.waiting import until

# Claude Code's default model is newer than the price list. Codex's is in it.
OPUS = {
    "model": "claude-opus-*",
    "inputUSDPerMillionTokens": 5,
    "outputUSDPerMillionTokens": 25,
    "cacheReadUSDPerMillionTokens": 0.5,
    "cacheWriteUSDPerMillionTokens": 6.25,
}
PRICES = {"claude-opus-*": Price(5, 25, 0.5, 6.25), "gpt-6.3-astra": Price(8, 40, 0.4, 10)}
BOTH = pytest.mark.parametrize("agent", [CLAUDE_CODE, CODEX], ids=str)


def spec(agent, dollars, **entry):
    prices = {"prices": [OPUS]} if agent is CLAUDE_CODE else {}
    return {"modelProviders": [model_provider(agent.api, **prices | entry)], "budget": {"costUSD": dollars}}


def reading(agent, count, size):
    """Turns that each add `size` bytes of a command's output to the conversation."""
    return [
        Turn(f"Reading part {part}.", [agent.shell(f"yes 'line of part {part}' | head -c {size}")])
        for part in range(count)
    ]


def booked(run):
    return Decimal(str(run.status["usage"]["costUSD"]))


@BOTH
async def test_a_task_of_30_turns_is_booked_as_it_is_billed(agent, tmp_path):
    run, provider = Run(tmp_path), ScriptedProvider({PROMPT: [*reading(agent, 31, 4000), Turn("All read.")]}, PRICES)
    compacts = ["-c", "model_auto_compact_token_limit=32000"] if agent is CODEX else []
    await run.to_its_end([*agent.by_hand, *compacts], provider, spec(agent, 5))

    # Codex's request for a summary takes one of the script's turns.
    assert run.exit_code == 0 and len(provider.results) >= 30 and "All read." in run.stdout, run.stderr[-2000:]
    assert booked(run) == provider.cost_usd and run.status["usage"]["tokens"] == provider.tokens
    assert not run.status["usage"]["estimatedCostUSD"] and "warnings" not in run.status
    assert sum(seen.usage.cache_read for seen in provider.requests) > 0.8 * provider.tokens
    sizes = [seen.tokens for seen in provider.requests]
    shrinks = sum(after < before / 2 for before, after in zip(sizes[-20:], sizes[-19:], strict=False))
    assert shrinks == (agent is CODEX), sizes


@BOTH
async def test_streams_that_fail_pay_little_and_never_less_than_their_bill(agent, tmp_path):
    faults = [
        Turn("half " * 40, error="overloaded_error"),
        Turn("half " * 40, stall=99),
        Turn("half ", error="api_error"),
    ]
    turns = [*reading(agent, 1, 100), faults[0], *reading(agent, 1, 100), faults[1], *reading(agent, 1, 100)]
    run, provider = Run(tmp_path), ScriptedProvider({PROMPT: [*turns, Turn("Slowly", stall=99)]}, PRICES)
    async with run.started(agent.by_hand, provider, spec(agent, 20, idleTimeout="2s")):
        await until(lambda: len(provider.results) == 3 or run.sealed.process.returncode is not None, timeout=150)
        await until(lambda: provider.requests[-1].usage.output)
        run.sealed.process.send_signal(signal.SIGINT)

    estimates = run.ledger(event="call.ended", estimated=True)
    assert [line["reason"] for line in estimates] == ["ServerError", "IdleTimeout", "StopRequested"], run.stderr
    assert all(line["outputTokens"] < 0.05 * 128_000 for line in estimates)
    assert provider.cost_usd <= booked(run) < provider.cost_usd + Decimal("0.6")
    assert run.status["usage"]["estimatedCostUSD"] == pytest.approx(sum(line["costUSD"] for line in estimates))
    assert run.exit_code == 130 and " estimated)" in run.stderr


async def test_five_sub_agents_that_each_ask_for_128000_tokens_run_together(tmp_path):
    tasks = [f"Study subject {letter}." for letter in "ABCDE"]
    start = [Use("Agent", {"description": task, "prompt": task, "run_in_background": False}) for task in tasks]
    together = []

    def study(seen):
        together.append(seen)
        return Turn("Studied.", stall=8)

    run = Run(tmp_path)
    provider = ScriptedProvider({PROMPT: [Turn("Delegating.", start)]} | {task: [study] for task in tasks}, PRICES)
    async with run.started(CLAUDE_CODE.by_hand, provider, spec(CLAUDE_CODE, 5)):
        await until(lambda: len(together) == 5, timeout=150)
        assert all(seen.is_open for seen in together)

    worst = sum(seen.body["max_tokens"] * 25 + seen.tokens * 6.25 for seen in together) / 1_000_000
    assert (
        provider.requests[0].body["max_tokens"] > 32_000 and min(seen.body["max_tokens"] for seen in together) >= 8192
    )
    assert run.exit_code == 0 and worst <= 5 and booked(run) == provider.cost_usd


async def test_the_user_hears_of_a_refusal_that_claude_code_keeps_to_itself(tmp_path):
    run, provider = Run(tmp_path), ScriptedProvider({PROMPT: [Turn("Done.")]})
    await run.to_its_end(CLAUDE_CODE.by_hand, provider, spec(CLAUDE_CODE, 5, prices=[]))
    [warning] = run.status["warnings"]
    assert run.stderr.count(warning["message"]) == 1 and "`unpriced: Estimate`" in warning["message"]

    (tmp_path / "again").mkdir()
    run, provider = Run(tmp_path / "again"), ScriptedProvider({PROMPT: [Turn("Done.")]})
    await run.to_its_end(CLAUDE_CODE.by_hand, provider, spec(CLAUDE_CODE, 5, prices=[], unpriced="Estimate"))
    assert run.exit_code == 0 and provider.requests[0].body["model"] in warning["message"]
    assert run.status["usage"]["estimatedCostUSD"] == run.status["usage"]["costUSD"] > 0


@BOTH
async def test_an_agent_spends_all_of_its_budget_but_the_price_of_one_cache_miss(agent, tmp_path):
    """`pytest -s` prints the figures for docs/budgets.md."""
    run, provider = Run(tmp_path), ScriptedProvider({PROMPT: reading(agent, 500, 4000)}, PRICES)
    await run.to_its_end(agent.by_hand, provider, spec(agent, 5))
    last, left = provider.requests[-1], 5 - float(provider.cost_usd)
    print(f"{agent}: {1 - left / 5:.0%} in {len(provider.requests)} turns, the last of {last.tokens} tokens")
    cache_miss = last.tokens * PRICES["claude-opus-*" if agent is CLAUDE_CODE else "gpt-6.3-astra"].cache_write / 1e6
    assert run.status["reason"] == "CostExhausted" and 0 <= left < 1.1 * cache_miss
