"""The provider's own bill, held against the budget."""

import asyncio
import random
from contextlib import suppress

import aiohttp
import pytest

from tests.support.model_agent import ENDPOINTS
from tests.support.waiting import until

PROSE = "The committee will review each of the proposals before the end of the month, and then report back. "
GREEDY = {"output": 10**6}


def spent(mock, budget):
    return mock.tokens if budget == "tokens" else float(mock.cost_usd)


async def test_fifty_calls_at_once_with_budget_for_three(run, mock):
    gateway, agent = await run({"tokens": 3300})
    calls = (agent.ask("chat/completions", cap=1000, how=GREEDY | {"delay": 0.2}) for _ in range(50))
    answers = await asyncio.gather(*calls)
    assert [one.usage.output for one in mock.received[:3]] == [1000] * 3
    assert {answer.status for answer in answers} == {200, 402}
    assert (await gateway.state())["usage"]["tokens"] == mock.tokens <= 3300


async def test_a_call_that_is_held_up_by_reservations_waits_and_is_not_refused(run, mock):
    gateway, agent = await run({"tokens": 5000})
    answers = await asyncio.gather(*(agent.ask("messages", cap=2000, how={"delay": 0.1}) for _ in range(10)))
    assert {answer.status for answer in answers} == {200}
    assert mock.most_in_flight <= 2 and "cause" not in await gateway.state()


async def test_calls_that_fail_or_disconnect_leak_no_reservation(run, mock):
    gateway, agent = await run({"tokens": 12_000})
    for status in (400, 401, 429, 500, 503, 529) * 10:
        assert (await agent.ask("messages", cap=5000, how={"status": status})).status == status
    assert (await gateway.state())["usage"]["tokens"] == 0
    for endpoint in ENDPOINTS * 5:
        (await agent.open(endpoint, stream=True, how={"hang_after": 2})).close()
    left = 12_000 - (await gateway.state_where(lambda state: not state["usage"]["inFlight"]))["usage"]["tokens"]
    assert (await agent.ask("messages", cap=12_000)).status == 200
    last = await gateway.line(outcome="Completed")
    assert left - 200 < last["outputCap"] < left


async def test_a_call_that_may_have_been_billed_pays_its_reservation(run, mock):
    gateway, agent = await run({"tokens": 10_000})
    faults = ({"status": 504, "billed": True}, {"drop_after": 0}, {"usage": {}})
    for number, (fault, status) in enumerate(zip(faults, (504, 502, 200), strict=True), 1):
        assert (await agent.ask("chat/completions", how=fault | GREEDY)).status == status
        assert (await gateway.line(call=number))["estimated"]
    assert (await gateway.state())["usage"]["tokens"] >= mock.tokens > 300


async def test_a_refusal_names_the_budget_its_value_and_what_was_used(run):
    gateway, agent = await run({"costUSD": 0.01})
    await agent.ask("chat/completions", "Hello", cap=500, how=GREEDY)
    refusal = await agent.ask("chat/completions", PROSE * 100)
    assert "budget.costUSD is $0.01 and $0.00502 is used, and the next call needs $0.02" in refusal.message
    assert (refusal.status, refusal.headers["x-should-retry"]) == (402, "false")
    assert (await gateway.state())["cause"]["reason"] == "CostExhausted"


@pytest.mark.parametrize(
    ("endpoint", "budget", "limit"),
    [("chat/completions", "tokens", 200_000), ("messages", "costUSD", 0.75)],
)
async def test_a_conversation_of_ordinary_text_can_use_nine_tenths(run, mock, endpoint, budget, limit):
    _, agent = await run({budget: limit})
    messages = [{"role": "user", "content": PROSE * 200}]
    while (await agent.ask(endpoint, messages, cap=4096, how={"output": 100})).status == 200:
        messages += [{"role": "assistant", "content": " word" * 100}, {"role": "user", "content": PROSE * 10}]
    assert 0.9 * limit <= spent(mock, budget) <= limit
    # By its bytes alone, the last request would not have been sent.
    last = max(mock.received, key=lambda one: one.usage.input)
    share_of_last = (last.usage.input + last.usage.output) / mock.tokens
    assert spent(mock, budget) * (1 + 3 * share_of_last) > limit


@pytest.mark.parametrize("endpoint", ["responses", "messages"])
async def test_a_long_prompt_that_fits_only_in_tokens_is_counted_by_the_provider(run, mock, endpoint):
    gateway, agent = await run({"tokens": 22_000})
    assert (await agent.ask(endpoint, PROSE * 900)).status == 200
    assert 19_800 < (await gateway.state())["usage"]["tokens"] == mock.tokens
    assert "outputCap" not in await gateway.line(call=2)
    assert (await agent.ask(endpoint, "And?" + PROSE * 900)).status == 402


async def test_a_conversation_that_the_provider_stores_can_use_nine_tenths(run, mock):
    _, agent = await run({"tokens": 100_000})
    previous = None
    while (answer := await agent.ask("responses", PROSE * 5, previous_response_id=previous)).status == 200:
        previous = answer.json["id"]
    assert 90_000 <= mock.tokens <= 100_000


@pytest.mark.parametrize(
    ("endpoint", "budget", "limit", "fields"),
    [
        ("chat/completions", "tokens", 30_000, {"n": 3, "max_completion_tokens": None}),
        ("chat/completions", "tokens", 30_000, {"model": "my-llama"}),
        ("responses", "tokens", 30_000, {"tools": [{"type": "function", "name": "look"}]}),
        ("messages", "costUSD", 0.2, {"cache_control": {"type": "ephemeral"}}),
        ("messages", "tokens", 30_000, {"thinking": {"type": "enabled", "budget_tokens": 3999}}),
    ],
)
async def test_text_of_one_token_a_byte_and_the_longest_answers_stay_within_budget(
    run, mock, endpoint, budget, limit, fields
):
    _, agent = await run({budget: limit})
    messages = [{"role": "user", "content": PROSE}]
    while (answer := await agent.ask(endpoint, messages, cap=4000, how=GREEDY, **fields)).status == 200:
        messages.append({"role": "user", "content": "7%\u732b\U0001f600" * 100})
    assert answer.status == 402
    assert 0.7 * limit < spent(mock, budget) <= limit


async def test_requests_with_no_cap_get_one_that_the_model_takes_and_run_side_by_side(run, mock):
    gateway, agent = await run({"costUSD": 5})
    calls = asyncio.gather(*(agent.ask("chat/completions", cap=None, how={"hang_after": 0}) for _ in range(20)))
    await until(lambda: mock.in_flight == 20)
    mock.release.set()
    assert {answer.status for answer in await calls} == {200}
    assert (await gateway.line())["outputCap"] == mock.received[0].body["max_completion_tokens"] == 16384


async def test_input_that_the_request_does_not_show_gets_an_allowance(run, mock):
    gateway, agent = await run({"tokens": 60_000})
    image = {"type": "image", "source": {"type": "base64", "data": "A" * 500_000}}
    await agent.ask("messages", [{"role": "user", "content": [image]}], how={"drop_after": 0})
    assert 50_000 < (await gateway.line())["inputTokens"] < 51_000


async def test_a_call_that_outgrows_what_was_left_ends_the_run_at_once(run, mock):
    gateway, agent = await run({"tokens": 1000})
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    assert (await agent.ask("chat/completions", [{"role": "user", "content": [image]}])).status == 200
    state = await gateway.state()
    assert state["cause"]["message"] == f"budget.tokens is 1000 and {mock.tokens} is used"


@pytest.mark.parametrize(("budget", "limit"), [("tokens", 60_000), ("costUSD", 0.4)])
async def test_the_bill_holds_through_a_storm_and_restarts(run, mock, budget, limit):
    gateway, agent = await run({budget: limit, "gracePeriod": "5m"})
    dice = random.Random(5)
    faults = ({}, {}, {"status": 429}, {"status": 504, "billed": True}, {"drop_after": 2}, {"error_after": 3})

    async def call(endpoint, stream, how, hangs_up):
        with suppress(aiohttp.ClientError):
            async with agent.open(endpoint, "7%" * 50, cap=30, stream=stream, how=GREEDY | how) as response:
                await (response.content.readany() if hangs_up else response.read())
                response.close()

    def wave(**how):
        choose = dice.choice
        plans = [
            (choose(ENDPOINTS), dice.random() < 0.7, choose(faults) | how, dice.random() < 0.2) for _ in range(200)
        ]
        return asyncio.gather(*(call(*plan) for plan in plans))

    calls = wave(hang_after=1)
    await until(lambda: len(mock.received) >= 150)
    await gateway.restart()
    mock.release.set()
    await calls
    assert gateway.ledger(reason="GatewayRestarted")

    # With no reservation left behind, a call that needs all that remains is admitted.
    await gateway.state_where(lambda state: not state["usage"]["inFlight"])
    assert (await agent.ask("messages", cap=64_000, how={"output": 77})).status == 200
    assert "outputCap" in await gateway.line(outcome="Completed", outputTokens=77)

    while "cause" not in await gateway.state():
        await wave(delay=0.05)
    await gateway.restart()
    assert (await agent.ask("messages")).status == 402
    assert limit / 3 < spent(mock, budget) <= (await gateway.state())["usage"][budget] <= limit
