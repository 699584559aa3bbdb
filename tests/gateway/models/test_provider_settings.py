"""The fields of a provider's entry that say what may be called, and at what price."""

import asyncio
from decimal import Decimal

import msgspec
import pytest
from genai_prices import Usage
from hypothesis import given
from hypothesis import strategies as st

from curfew.api.wire.plan import PricePlan
from curfew.gateway.models.prices import PriceList
from curfew.rules.dialects import dialect_of
from tests.support.manifests import plan
from tests.support.provider import CLAUDE, GPT, OPUS
from tests.support.waiting import until

MILLION_IN = {"input_tokens": 1_000_000}
NEWER = "claude-opus-9"


def price_list(api="OpenAI", url="http://127.0.0.1", plan_fields=None, **entry):
    made = plan(modelProviders=[{"name": "p", "api": api, "url": url, **entry}])
    return PriceList(dialect_of(made.providers[0]), msgspec.structs.replace(made, **plan_fields or {}))


def price(model, dollars):
    return {"model": model, "inputUSDPerMillionTokens": dollars, "outputUSDPerMillionTokens": dollars}


async def warnings_of(gateway):
    return [warning["message"] for warning in (await gateway.state()).get("warnings", [])]


async def test_a_refusal_reaches_the_user_once_with_the_line_that_would_allow_it(run, mock):
    gateway, agent = await run({"costUSD": 5}, models=["claude-*"])
    for _ in range(2):
        assert (await agent.ask("messages", model=NEWER)).json["error"]["code"] == "Unmetered"
        assert (await agent.ask("chat/completions")).json["error"]["code"] == "NotAllowed"
        assert (await agent.ask("messages", fallbacks=[{"model": GPT}])).status == 403
        assert (await agent.send("GET", "files")).status == 403
        assert (await agent.send("POST", "images/generations", json={})).status == 403
        await until(lambda: "images/generations" in gateway.log())
        await gateway.restart()
    lines = (
        f'`prices: [{{model: "{NEWER}", inputUSDPerMillionTokens: N, outputUSDPerMillionTokens: N}}]`, '
        "or `unpriced: Estimate`",
        '`models: ["claude-*", "gpt-4o"]`',
        '`models: ["claude-*", "gpt-4o"]`',
        "`otherEndpoints: Pass`",
        "remove budget.costUSD",
    )
    warnings = await warnings_of(gateway)
    assert all(line in warning for line, warning in zip(lines, warnings, strict=True))
    assert [gateway.log().count(warning) for warning in warnings] == [1] * 5 and not mock.received
    assert (await agent.ask("messages")).status == 200


async def test_no_endpoint_that_makes_a_credential_is_ever_reached(run, mock):
    _, agent = await run(clouds=True, otherEndpoints="Pass")
    for path in (
        *("realtime/client_secrets", "realtime/translations/client%5Fsecrets", "realtime/sessions", "chatkit/sessions"),
        *("organization/admin_api_keys", "organization/projects/p/service_accounts", "keys"),
        *(
            "anthropic/v1/tunnels/t/reveal_token",
            "gemini/v1alpha/auth_tokens",
            "azure/openai/v1/realtime/client_secrets",
        ),
    ):
        answer = await agent.send("POST", path, json={})
        assert answer.status == 403 and "makes a credential" in answer.message, path
    assert not mock.received and (await agent.send("GET", "files")).status == 200


async def test_a_model_with_no_price_is_shown_as_unpriced_or_estimated(run):
    gateway, agent = await run(unpriced="Estimate")
    for model in ("my-llama", NEWER):
        await agent.ask("messages", model=model)
    unpriced, guessed = await gateway.line(call=1), await gateway.line(call=2)
    assert unpriced["unpriced"] and "costUSD" not in unpriced and guessed["estimated"]
    usage = (await gateway.state())["usage"]
    assert usage["unpricedCalls"] == 1 and usage["estimatedCostUSD"] == usage["costUSD"] == guessed["costUSD"] > 0
    first, second = await warnings_of(gateway)
    assert "the run's cost leaves it out" in first and "is priced as claude-opus-5" in second


async def test_written_prices_have_cache_rates(run):
    rates = {"cacheReadUSDPerMillionTokens": 0.5, "cacheWriteUSDPerMillionTokens": 6.25}
    gateway, agent = await run({"costUSD": 5}, prices=[price("claude-*", 5) | rates])
    usage = {"input_tokens": 1000, "cache_read_input_tokens": 100_000, "cache_creation_input_tokens": 10_000}
    await agent.ask("messages", how={"usage": usage | {"output_tokens": 20}})
    assert (await gateway.line())["costUSD"] == pytest.approx(0.005 + 0.05 + 0.0625 + 0.0001)


async def test_every_cap_in_a_request_is_lowered(run, mock):
    _, agent = await run({"tokens": 8000})
    fallbacks = [{"model": OPUS, "max_tokens": 64_000, "thinking": {"type": "enabled", "budget_tokens": 60_000}}]
    advisor = {"type": "advisor_20260301", "name": "advisor", "model": OPUS}
    await agent.ask("messages", cap=1500, fallbacks=fallbacks, tools=[advisor])
    sent = mock.received[0].body
    [fallback], [advisor] = sent["fallbacks"], sent["tools"]
    assert sent["max_tokens"] + fallback["max_tokens"] + advisor["max_tokens"] <= 8000
    assert 1024 <= fallback["thinking"]["budget_tokens"] < fallback["max_tokens"]


async def test_five_calls_that_each_ask_for_128000_tokens_run_together(run, mock):
    _, agent = await run({"costUSD": 5})
    how = {"output": 10**6, "hang_after": 0, "word": "a"}
    calls = asyncio.gather(*(agent.ask("messages", model=OPUS, cap=128_000, how=how) for _ in range(5)))
    await until(lambda: mock.in_flight == 5)
    mock.release.set()
    assert {answer.status for answer in await calls} == {200}
    assert min(one.usage.output for one in mock.received) >= 8192 and 4 < mock.cost_usd <= 5


async def test_a_model_that_has_cost_more_than_it_reserved_takes_one_call_at_a_time(run, mock):
    _, agent = await run({"tokens": 1_000_000})
    await agent.ask("messages", how={"usage": {"input_tokens": 5000, "output_tokens": 5}})
    await asyncio.gather(*(agent.ask("messages", how={"delay": 0.05}) for _ in range(4)))
    assert mock.most_in_flight == 1
    others = asyncio.gather(*(agent.ask("messages", model=OPUS, how={"hang_after": 0}) for _ in range(4)))
    await until(lambda: mock.in_flight == 4)
    mock.release.set()
    await others


def test_the_clusters_prices_come_between_the_runs_own_and_the_list():
    clusters = [
        PricePlan(model=CLAUDE, input_usd_per_million_tokens=Decimal(2), output_usd_per_million_tokens=Decimal(2))
    ]
    for own, has_floor, expected in (
        ([], False, 2),
        ([price("*", 0)], False, 0),
        ([price("*", 0)], True, 2),
        ([price("*", 9)], True, 9),
    ):
        prices = price_list(prices=own, plan_fields={"cluster_prices": clusters, "has_price_floor": has_floor})
        assert prices.pricing(CLAUDE, {}).cost({"input_tokens": 1000}) * 1000 == expected
    floored = price_list(prices=[price("*", 0)], plan_fields={"has_price_floor": True})
    assert floored.pricing(GPT, {}).cost(MILLION_IN) == Decimal("2.5")


@pytest.mark.parametrize(
    ("url", "model", "plain", "bills_after_hang_up"),
    [
        ("https://openrouter.ai/api/v1", "openai/gpt-4o:online", "openai/gpt-4o", True),
        ("https://openrouter.ai/api/v1", "openai/gpt-4o:nitro", "openai/gpt-4o", True),
        (
            "https://generativelanguage.googleapis.com/v1beta/openai",
            "models/gemini-2.5-flash",
            "gemini-2.5-flash",
            True,
        ),
        ("https://ours.openai.azure.com", "gpt-4o-2024-08-06", "gpt-4o", False),
    ],
)
def test_a_sellers_own_spelling_of_a_model_is_priced(url, model, plain, bills_after_hang_up):
    prices = price_list(url=url)
    assert prices.pricing(model, {}).cost(MILLION_IN) == prices.pricing(plain, {}).cost(MILLION_IN) > 0
    assert prices.bills_after_hang_up == bills_after_hang_up


@pytest.mark.parametrize(
    ("name", "dollars"),
    [
        ("anthropic/claude-haiku-4.5", 1),
        ("openai/gpt-4o", 2.5),
        ("vertex_ai/gemini-2.5-flash", 0.3),
        ("bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0", 3.3),
        ("google/gemma-4-31b-it", None),
        ("openai/my-llama", None),
    ],
)
def test_a_proxys_name_for_a_model_has_its_makers_price_unless_that_is_nothing(name, dollars):
    pricing = price_list().pricing(name, {})
    assert (float(pricing.cost(MILLION_IN)) if pricing.prices else None) == dollars


def test_vertex_has_its_own_prices_and_a_region_costs_more_for_newer_models():
    prices, counts = price_list("Gemini"), {"input_tokens": 100_000, "output_tokens": 10_000}
    for model, tier, dollars in (
        ("gemini-2.5-pro", {"region": "single"}, "0.225"),
        (CLAUDE, {}, "0.45"),
        (CLAUDE, {"region": "single"}, "0.495"),
        ("claude-sonnet-4@20250514", {"region": "single"}, "0.45"),
    ):
        assert prices.pricing(model, {"platform": "vertex"} | tier).cost(counts) == Decimal(dollars), model


@pytest.mark.parametrize("cache", [{}, {"cacheReadUSDPerMillionTokens": 1, "cacheWriteUSDPerMillionTokens": 3}])
def test_written_prices_fit_every_listed_model(cache):
    """The price library refuses a set of rates that has a gap."""
    for api in "OpenAI", "Bedrock":
        prices = price_list(api, prices=[price("*", 2) | cache])
        for model in (model for seller in prices._sellers for model in seller.models):
            [rates] = prices.pricing(model.id, {"service_tier": "default"}).prices
            fee = (rates.requests_kcount or Decimal(0)) / 1000
            cost = rates.calc_price(Usage(input_tokens=500, output_tokens=500))["total_price"] - fee
            assert cost == Decimal("0.002"), model.id


@given(st.data(), st.lists(st.integers(0, 150_000), min_size=5, max_size=5))
def test_a_cost_is_what_the_price_library_makes_of_the_same_rates(data, sizes):
    prices = price_list()
    model = data.draw(st.sampled_from([model for seller in prices._sellers for model in seller.models]))
    plain, read, written, for_long, output = sizes
    counts = {"input_tokens": plain + read + written + for_long, "cache_read_tokens": read, "output_tokens": output}
    counts |= {"cache_write_tokens": written + for_long, "cache_write_1h_tokens": for_long}
    pricing = prices.pricing(model.id, {})
    for rates in pricing.prices:
        assert pricing.cost(counts) == rates.calc_price(Usage(**counts))["total_price"]


@pytest.mark.parametrize(
    ("api", "model", "relative"),
    [
        ("Anthropic", "claude-haiku-9-20290101", "claude-haiku-5-5"),
        ("OpenAI", "gpt-9-astra", "gpt-6.3-astra"),
        ("Bedrock", "us.anthropic.claude-opus-9-v1:0", "regional.anthropic.claude-opus-5-5"),
        ("OpenAI", "my-llama", None),
    ],
)
def test_an_estimate_takes_the_newest_model_of_the_family(api, model, relative):
    assert price_list(api, unpriced="Estimate").pricing(model, {}).guessed_from == relative
