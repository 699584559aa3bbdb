"""Each rule of pricing and capping, against each dialect. The mock's own bill is the judge."""

from dataclasses import dataclass
from decimal import Decimal

import pytest

from curfew.api.codes import ModelAPI
from curfew.rules.bills.caps import MOST_OUTPUT
from tests.support.model_agent import PATHS
from tests.support.provider import CLAUDE, GEMINI, GPT, VERTEX_ROOT, MockProvider, Use
from tests.support.provider.bill import BEDROCK, LIST_PRICES, Usage, look_up
from tests.support.waiting import until

# The API has no such thing.
NONE = None


@dataclass(frozen=True)
class Spelling:
    """No field has a default, so a new dialect must answer each rule."""

    model: str
    # Options of a request, each with what it multiplies the price by, and whether that is an estimate.
    tiers: list[tuple[dict, str, bool]]
    # The same for a region, with fields of the provider's entry.
    region: tuple[dict, dict, str] | None
    # Members of an answer that used a tool of the provider's, and the fee.
    fee: tuple[dict, str, bool]
    thinking: dict
    cap_name: str
    output_count: str


def claude(tiers, region):
    searched = {"content": [{"type": "server_tool_use", "id": "s", "name": "bash_code_execution", "input": {}}]}
    thinking = {"thinking": {"type": "enabled", "budget_tokens": 16_000}}
    return {"tiers": tiers, "region": region, "fee": (searched, "0.03", True), "thinking": thinking}


OPENAI_TIERS = [({"service_tier": "priority"}, "1.7", False), ({"service_tier": "warp"}, "6", True)]
CHAT = Spelling(
    GPT,
    OPENAI_TIERS,
    NONE,
    (
        {"usage": {"prompt_tokens": 0, "completion_tokens": 0, "server_tool_use": {"web_search_requests": 2}}},
        "0.02",
        False,
    ),
    {"thinking": {"type": "enabled", "budget_tokens": 16_000}},
    "max_completion_tokens",
    "completion_tokens",
)
BEDROCK_TIERS = [
    ({"headers": {"X-Amzn-Bedrock-Service-Tier": "priority"}}, "2.5", True),
    ({"headers": {"X-Amzn-Bedrock-PerformanceConfig-Latency": "optimized"}}, "2.5", True),
]
MESSAGES = {"cap_name": "max_tokens", "output_count": "output_tokens"}
SPELLINGS = {
    "chat/completions": CHAT,
    "azure": CHAT,
    "responses": Spelling(
        GPT,
        OPENAI_TIERS,
        NONE,
        ({"output": [{"type": "code_interpreter_call", "container_id": "c"}] * 2}, "0.03", True),
        {"reasoning": {"max_tokens": 16_000}},
        "max_output_tokens",
        "output_tokens",
    ),
    "messages": Spelling(
        CLAUDE, **claude([({"speed": "fast"}, "6", True)], ({"inference_geo": "us"}, {}, "1.1")), **MESSAGES
    ),
    "vertex": Spelling(
        CLAUDE,
        **claude([({"speed": "fast"}, "6", True)], ({}, {"url": VERTEX_ROOT.replace("global", "us-east5")}, "1.1")),
        **MESSAGES,
    ),
    # On Bedrock a region is in the model's name.
    "invoke": Spelling(BEDROCK, **claude(BEDROCK_TIERS, NONE), **MESSAGES),
    "converse": Spelling(
        BEDROCK,
        [*BEDROCK_TIERS, ({"serviceTier": {"type": "priority"}}, "2.5", True)],
        NONE,
        (
            {"output": {"message": {"content": [{"toolUse": {"name": "nova_grounding", "type": "server_tool_use"}}]}}},
            "0.05",
            True,
        ),
        {"additionalModelRequestFields": {"reasoning_config": {"type": "enabled", "budget_tokens": 16_000}}},
        "maxTokens",
        "outputTokens",
    ),
    "gemini": Spelling(
        GEMINI,
        [
            ({"serviceTier": "priority"}, "1.8", False),
            ({"headers": {"X-Vertex-AI-LLM-Shared-Request-Type": "priority"}}, "1.8", False),
        ],
        # Only newer models cost more in a region, as a test of the price list shows.
        ({}, {"url": "/v1/projects/ours/locations/eu/publishers/google"}, "1"),
        ({"candidates": [{"finishReason": "STOP", "groundingMetadata": {"webSearchQueries": ["a"]}}]}, "0.035", False),
        {"generationConfig": {"maxOutputTokens": 16_384, "thinkingConfig": {"thinkingBudget": 16_000}}},
        "maxOutputTokens",
        "candidatesTokenCount",
    ),
}
# Twice the list's, and with no word of the cache.
DOUBLED = [
    {"model": model, "inputUSDPerMillionTokens": 2 * price.input, "outputUSDPerMillionTokens": 2 * price.output}
    for model in (GPT, CLAUDE, BEDROCK, GEMINI)
    for price in [look_up(LIST_PRICES, model)]
]
listed_and_written = pytest.mark.parametrize(("prices", "scale"), [([], 1), (DOUBLED, 2)], ids=["listed", "written"])


@pytest.fixture
def start(run):
    """Gives a function that makes one call, and returns its line of the ledger."""

    async def started(budget=None, **entry):
        gateway, agent = await run(budget or {"costUSD": 50}, clouds=True, **entry)

        async def call(endpoint, *arguments, status=200, **options):
            answer = await agent.ask(endpoint, *arguments, **options)
            assert answer.status == status, (endpoint, answer.text)
            seq = (await gateway.state_where(lambda state: not state["usage"]["inFlight"]))["seq"]
            await until(lambda: gateway.ledger(seq=seq))
            return gateway.ledger(event="call.ended")[-1]

        return gateway, call

    return started


def maker_of(endpoint):
    """The mock goes by a model's name for what it takes."""
    return "gpt" if SPELLINGS[endpoint].model == GPT else "claude"


def costs(line, dollars):
    return line["costUSD"] == pytest.approx(float(dollars))


async def warnings_of(gateway):
    return [one["message"] for one in (await gateway.state()).get("warnings", []) if one["reason"] == "Estimated"]


def test_the_table_has_every_dialect():
    mock = MockProvider()
    mock.url = "http://127.0.0.1"
    apis = {entry["name"]: entry["api"] for entry in mock.cloud_entries()}
    assert SPELLINGS.keys() == PATHS.keys()
    assert {apis[PATHS[endpoint][0].partition("/")[0]] for endpoint in SPELLINGS} == set(ModelAPI)


@listed_and_written
async def test_a_tier_multiplies_the_price(start, mock, prices, scale):
    gateway, call = await start(prices=prices)
    for endpoint, spelling in SPELLINGS.items():
        for options, factor, is_estimate in spelling.tiers:
            line = await call(endpoint, **options)
            assert costs(line, mock.requests[-1].cost_usd * Decimal(factor) * scale), (endpoint, options)
            assert line.get("estimated", False) == is_estimate, (endpoint, options)
    assert sum("`service_tier: warp`" in warning for warning in await warnings_of(gateway)) == 2, "once a provider"


@listed_and_written
async def test_a_region_multiplies_the_price(start, mock, prices, scale):
    for endpoint, spelling in SPELLINGS.items():
        if spelling.region:
            options, entry, factor = spelling.region
            _, call = await start(prices=prices, **{name: mock.url + path for name, path in entry.items()})
            line = await call(endpoint, **options)
            assert costs(line, mock.requests[-1].cost_usd * Decimal(factor) * scale), endpoint
            assert "estimated" not in line


@listed_and_written
async def test_a_tool_of_the_providers_pays_its_fee(start, mock, prices, scale):
    _, call = await start(prices=prices)
    for endpoint, spelling in SPELLINGS.items():
        says, fee, is_estimate = spelling.fee
        if "usage" in says:
            says = {"usage": says["usage"] | {"prompt_tokens": 1000, "completion_tokens": 5}}
        line = await call(endpoint, how={"says": says})
        tokens = mock.requests[-1].price.of(Usage(1000, 5) if "usage" in says else mock.requests[-1].usage)
        assert costs(line, tokens * scale + Decimal(fee)), endpoint
        assert line.get("estimated", False) == is_estimate, endpoint


@listed_and_written
async def test_the_cache_has_its_makers_rates(start, mock, prices, scale):
    _, call = await start(prices=prices)
    for endpoint, spelling in SPELLINGS.items():
        await call(endpoint)
        seen = mock.requests[-1]
        usage = Usage(30_000, 5, cache_read=20_000, cache_write=9000 * (spelling.model in (CLAUDE, BEDROCK)))
        line = await call(endpoint, how={"usage": seen.dialect.usage(usage)})
        assert costs(line, seen.price.of(usage) * scale) and "estimated" not in line, endpoint


async def test_a_rate_that_a_request_cannot_incur_is_not_reserved(start):
    flat = {f"{kind}USDPerMillionTokens": 10 for kind in ("input", "output", "cacheWrite")}
    _, call = await start(prices=[{"model": "*"} | flat])
    for endpoint in SPELLINGS:
        line = await call(endpoint, named="claude-own", status=504, how={"status": 504})
        assert costs(line, (line["inputTokens"] + line["outputTokens"]) / 100_000), endpoint


async def test_a_deployment_has_the_price_and_the_cap_of_its_model(start, mock):
    names = {endpoint: f"{maker_of(endpoint)}-prod-{number}" for number, endpoint in enumerate(SPELLINGS)}
    deployments = {names[endpoint]: spelling.model for endpoint, spelling in SPELLINGS.items()}
    _, call = await start(deployments=deployments)
    for endpoint, spelling in SPELLINGS.items():
        line = await call(endpoint, named=names[endpoint], cap=None, how={"says": {"model": "gpt-4"}})
        assert costs(line, look_up(LIST_PRICES, spelling.model).of(mock.requests[-1].usage)), endpoint
        assert mock.requests[-1].cap == {GPT: 16_384, GEMINI: 32_768}.get(spelling.model, 32_000), endpoint


async def test_a_thinking_budget_is_lowered_with_the_cap_and_only_then(start, mock):
    for most, budget in (8000, 4000), (16_384, 16_000):
        _, call = await start(maxOutputTokens=most)
        for endpoint, spelling in SPELLINGS.items():
            await call(endpoint, cap=16_384, **spelling.thinking)
            seen = mock.requests[-1]
            assert seen.dialect.thinking(seen.body) == budget and seen.cap <= most, endpoint


async def test_an_added_cap_that_is_above_the_models_limit_is_taken_back(start, mock):
    _, call = await start({"tokens": 10**6})
    for endpoint, spelling in SPELLINGS.items():
        # Anthropic's API needs a cap, so there the agent's own mistake stands.
        needs_one = spelling.cap_name == "max_tokens"
        small = f"{maker_of(endpoint)}-small"
        await call(endpoint, named=small, cap=None, status=400 if needs_one else 200)
        assert [seen.cap for seen in mock.requests[-2:]] == [4096, None], endpoint
        sent = len(mock.requests)
        await call(endpoint, named=small, cap=3000, status=400)
        assert len(mock.requests) == sent + 1, "the agent's own cap is not taken back"


async def test_a_server_that_takes_no_cap_gets_none_and_the_most_is_reserved(start, mock):
    gateway, call = await start({"tokens": MOST_OUTPUT + 10_000})
    refuses = {"rejects": {"max_output_tokens": "Unsupported parameter: max_output_tokens"}}
    await call("responses", cap=None, how=refuses)
    line = await call("responses", cap=None, status=502, how=refuses | {"drop_after": 0})
    assert [seen.cap for seen in mock.requests] == [16_384, None, None] and line["outputTokens"] == MOST_OUTPUT
    assert "takes no output cap" in (await warnings_of(gateway))[0]


@pytest.mark.parametrize("stream", [False, True])
async def test_an_output_count_that_cannot_be_true_is_estimated_from_the_content(start, mock, stream):
    gateway, call = await start()
    for endpoint, spelling in SPELLINGS.items():
        await call(endpoint, stream=stream)
        sound = mock.requests[-1].dialect.usage(Usage(mock.requests[-1].usage.input))
        sound = {name: count for name, count in sound.items() if not name.startswith(("total", spelling.output_count))}
        for odd in {}, *({spelling.output_count: count} for count in (None, 0, 1, "8000", -1, 10**15)):
            how = {"output": 2000, "usage": sound | odd, "uses": [Use("look")]}
            line, billed = await call(endpoint, cap=4000, stream=stream, how=how), mock.requests[-1]
            assert line["estimated"] and line["inputTokens"] == billed.usage.input, (endpoint, odd)
            assert billed.cost_usd <= line["costUSD"] and line["outputTokens"] <= 4000, (endpoint, odd)
    assert len(await warnings_of(gateway)) == len({path[0].partition("/")[0] for path in PATHS.values()})


async def test_a_stream_that_a_restart_cuts_pays_as_any_cut_stream(run, mock):
    gateway, agent = await run({"costUSD": 50}, clouds=True, billsAfterHangUp=False)
    how = {"output": 10**6, "repeat": 50, "hang_after": 8}
    answers = [await agent.open(endpoint, "word " * 20_000, cap=16_000, stream=True, how=how) for endpoint in PATHS]
    for answer in answers:
        await answer.content.readany()
    await gateway.restart()
    for call, (endpoint, billed) in enumerate(zip(PATHS, mock.requests, strict=True), 1):
        line = await gateway.line(call=call)
        assert line["reason"] == "GatewayRestarted" and line["estimated"] and line["costUSD"] >= billed.cost_usd
        assert billed.usage.output < line["outputTokens"] <= max(16_000 - 1, line["durationMs"] / 4 + 1), endpoint
        if endpoint in ("messages", "invoke", "vertex", "gemini"):
            assert line["inputTokens"] == billed.usage.input, "these tell their input at the start"


async def test_a_prompt_that_azures_filter_refuses_pays_for_its_input(start):
    _, call = await start()
    line = await call("azure", status=400, how={"status": 400, "code": "content_filter"})
    assert line["estimated"] and line["inputTokens"] > 0 and line["costUSD"] > 0 and line["outputTokens"] == 0
    assert "costUSD" not in await call("azure", status=400, how={"status": 400})


async def test_leaving_the_model_to_the_provider_is_refused_under_dollars_or_a_list(start, mock):
    for budget, entry, status in ({"costUSD": 5}, {}, 403), ({"tokens": 10**6}, {"models": ["*"]}, 403):
        _, call = await start(budget, **entry)
        assert "fallbacks lets" in (await call("messages", fallbacks="default", status=status))["message"]
        routed = {"routingConfig": {"autoMode": {"modelRoutingPreference": "BALANCED"}}}
        assert "routingConfig lets" in (await call("gemini", generationConfig=routed, status=status))["message"]
    assert not mock.received
    _, call = await start({"tokens": 10**6})
    await call("messages", fallbacks="default")
