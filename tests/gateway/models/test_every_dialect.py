"""What must hold for every API, over one table of them. The mock's own bill is the judge."""

import asyncio
import random
from contextlib import suppress

import aiohttp
import pytest

from tests.support.model_agent import PATHS, tool_result
from tests.support.provider import KEY, Use
from tests.support.waiting import until

GREEDY = {"output": 10**6}
PROSE = "The committee will review each of the proposals before the end of the month, and then report back. "


async def usage_at_rest(gateway):
    return (await gateway.state_where(lambda state: not state["usage"]["inFlight"]))["usage"]


async def last_ending(gateway):
    await usage_at_rest(gateway)
    seq = (await gateway.state())["seq"]
    await until(lambda: gateway.ledger(seq=seq))
    return gateway.ledger(event="call.ended")[-1]


async def test_what_is_booked_is_what_is_billed(run, mock):
    gateway, agent = await run({"costUSD": 5}, clouds=True)
    for endpoint in PATHS:
        for stream in (False, True):
            assert (await agent.ask(endpoint, PROSE, stream=stream)).status == 200, endpoint
            usage = await usage_at_rest(gateway)
            assert (usage["tokens"], usage["costUSD"]) == (mock.tokens, float(mock.cost_usd)), endpoint
    assert (usage["estimatedCostUSD"], usage["unpricedCalls"]) == (0, 0)


@pytest.mark.parametrize("endpoint", PATHS)
async def test_calls_at_once_are_capped_to_the_budget_and_then_refused(run, mock, endpoint):
    gateway, agent = await run({"tokens": 3500}, clouds=True)
    answers = await asyncio.gather(*(agent.ask(endpoint, cap=1000, how=GREEDY | {"delay": 0.05}) for _ in range(8)))
    outputs = [one.usage.output for one in mock.received if one.usage.output]
    assert outputs[:3] == [1000] * 3 and 0 < outputs[3] < 500
    assert 3300 < mock.tokens == (await gateway.state())["usage"]["tokens"] <= 3500
    refusals = [answer for answer in answers if answer.status != 200]
    assert refusals and all("budget.tokens is 3500" in answer.message for answer in refusals)


async def test_max_output_tokens_lowers_every_cap_and_gives_one_where_there_is_none(run, mock):
    gateway, agent = await run(clouds=True, maxOutputTokens=50)
    for endpoint in PATHS:
        for cap, expected in ((20, 20), (1000, 50), (None, 50)):
            await agent.ask(endpoint, cap=cap, how=GREEDY)
            assert mock.received[-1].usage.output == expected, endpoint
    assert (await last_ending(gateway))["outputCap"] == 50


async def test_a_stream_that_breaks_pays_for_the_little_that_it_can_have_made(run, mock):
    gateway, agent = await run({"costUSD": 5}, clouds=True, idleTimeout="3s", billsAfterHangUp=False)
    cases = [
        (endpoint, fault) for endpoint in PATHS for fault in ("error_after", "drop_after", "end_after", "hang_after")
    ]
    answers = []
    for endpoint, fault in cases:
        # One after the other reaches the provider, so that its requests and the ledger's calls are in one order.
        answers.append(await agent.open(endpoint, PROSE, cap=2000, stream=True, how=GREEDY | {fault: 8}))
    for call, (case, answer, billed) in enumerate(zip(cases, answers, mock.received, strict=True), 1):
        text, line = await answer.read(), await gateway.line(call=call)
        assert line["estimated"] and line["costUSD"] >= billed.cost_usd > 0, case
        assert billed.usage.output <= line["outputTokens"] <= max(50, line["durationMs"] / 4 + 1), case
        assert KEY.encode() not in text and (b"[redacted]" if "error_after" in case else b"Curfew:") in text, case
    usage = await usage_at_rest(gateway)
    assert usage["estimatedCostUSD"] == usage["costUSD"]


async def test_hanging_up_on_a_provider_that_bills_on_pays_the_reservation(run, mock):
    gateway, agent = await run({"tokens": 100_000}, clouds=True, billsAfterHangUp=True)
    for endpoint in PATHS:
        how = GREEDY | {"bills_after_hang_up": True}
        (await agent.open(endpoint, cap=5000, stream=True, how=how | {"hang_after": 3})).close()
        assert (await last_ending(gateway))["outputTokens"] == mock.received[-1].usage.output == 5000, endpoint
        for fault in ("error_after", "end_after"):
            await agent.ask(endpoint, cap=5000, stream=True, how=GREEDY | {fault: 3})
            assert (await last_ending(gateway))["outputTokens"] < 2500, "the provider ended this one itself"


async def test_a_prompt_that_fits_only_in_tokens_is_counted_where_the_api_can(run, mock):
    for endpoint in ("gemini", "invoke", "vertex"):
        _, agent = await run({"tokens": 22_000}, clouds=True)
        assert (await agent.ask(endpoint, PROSE * 900)).status == 200
        assert mock.received[-1].usage.input > 19_000 and mock.received[-1].cap == 100


async def test_tool_calls_are_read_from_the_traffic(run, mock):
    gateway, agent = await run(clouds=True, spec={"agent_field": {}})
    for count, (endpoint, stream) in enumerate(((one, two) for one in PATHS for two in (False, True)), 1):
        name = f"weather_{count}"
        await agent.ask(endpoint, stream=stream, how={"uses": [Use(name, {"city": "Oslo"})]})
        assert (await gateway.line("call.started", tool=name))["server"] == "@agent"
        assert not gateway.ledger(event="call.ended", tool=name)
        result = tool_result(endpoint, f"call_{len(mock.responses):04}_00", name, "Rain.")
        for _ in range(2):
            await agent.ask(endpoint, [result], stream=stream)
        assert (await gateway.line(tool=name))["outcome"] == "Completed"
        assert (await gateway.state())["usage"]["toolCalls"] == count


@pytest.mark.parametrize(("seed", "budget", "limit"), [(1, "tokens", 60_000), (2, "costUSD", 0.5)])
async def test_the_bill_is_within_what_is_booked_and_that_within_the_budget(run, mock, seed, budget, limit):
    gateway, agent = await run({budget: limit, "gracePeriod": "5m"}, clouds=True, idleTimeout="1s")
    dice = random.Random(seed)
    faults = (
        *({}, {}, {"status": 429}, {"status": 504, "billed": True}, {"usage": {}}),
        *({fault: after} for fault in ("drop_after", "error_after", "end_after") for after in (0, 5)),
    )

    async def call(endpoint, hangs_up, **options):
        with suppress(aiohttp.ClientError):
            async with agent.open(endpoint, **options) as response:
                await (response.content.readany() if hangs_up else response.read())
                response.close()

    def any_call():
        endpoint, hangs_up = dice.choice(list(PATHS)), dice.random() < 0.2
        extras = {
            "chat/completions": [{}, {"n": 2}],
            "messages": [{}, {"cache_control": {"type": "ephemeral"}}],
            "responses": [{}, {"tools": [{"type": "function", "name": "look"}]}],
        }
        # A model that nobody reads does not write a thousand tokens in an instant.
        how = {"output": dice.choice([1, 40, 200]), "word": dice.choice(["7", " word"]), **dice.choice(faults)}
        return call(
            endpoint,
            hangs_up,
            text=dice.choice(["Hi", PROSE * 5, "7%\u732b\U0001f600" * 40]),
            cap=dice.choice([20, 300, 4000] + [None] * (endpoint not in ("messages", "invoke", "vertex"))),
            stream=dice.random() < 0.7,
            how=how | ({"hang_after": 4} if hangs_up else {}),
            **dice.choice(extras.get(endpoint, [{}])),
        )

    while "cause" not in await gateway.state():
        await asyncio.gather(*(any_call() for _ in range(dice.choice([1, 5, 30]))))
        usage = await usage_at_rest(gateway)
        assert mock.tokens <= usage["tokens"] and float(mock.cost_usd) <= usage["costUSD"]
        assert usage[budget] <= limit
    assert len(mock.received) > 20
