"""What a request may cost, read from its body with no network."""

import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from curfew.api.wire.amounts import Ceilings
from curfew.gateway.models.billing import Billing
from curfew.rules.bills.prompts import Prompts
from curfew.rules.dialects.document import BadRequest
from tests.support.estimates import CHAT, CONVERSE, GEMINI, MESSAGES, RESPONSES, estimate_of
from tests.support.provider.prompts import count_tokens

PLENTY = Ceilings(cost_usd=Decimal(100))


def settle(estimate, usage, output=1):
    reservation = estimate.demand.reserve(PLENTY, PLENTY)
    output = {estimate.reading.fields.output: output}
    estimate.reading.whole(json.dumps({"usage": output | usage}).encode())
    return Billing(estimate, reservation).bill(0, was_hung_up=False)


texts = st.sampled_from(["plain words " * 50, "7%" * 300, ""]) | st.text(max_size=20)


@given(st.lists(st.lists(texts, max_size=4), min_size=2, max_size=8))
def test_what_was_counted_before_never_makes_a_bound_too_low(conversations):
    prompts = Prompts()
    for conversation in conversations:
        messages = [{"role": "user", "content": text} for text in conversation]
        estimate, tokens = estimate_of(CHAT, {"messages": messages}, prompts), 3 + count_tokens(messages)
        assert estimate.demand.input_tokens >= tokens
        settle(estimate, {"prompt_tokens": tokens})


@pytest.mark.parametrize("becomes_text", [False, True])
def test_a_cache_mark_that_moves_does_not_hide_what_was_counted(becomes_text):
    def message(text, **mark):
        return {"role": "user", "content": [{"type": "text", "text": text, **mark}]}

    prompts, mark, long = Prompts(), {"cache_control": {"type": "ephemeral"}}, "word " * 10_000
    first = {"messages": [message("Hi"), message("Well?"), message(long, **mark)], "metadata": {"turn": 1}}
    settle(estimate_of(MESSAGES, first, prompts), {"input_tokens": 10_000})
    unmarked = {"role": "user", "content": long} if becomes_text else message(long)
    longer = {"messages": [message("Hi"), message("Well?"), unmarked, message("and?", **mark)], "metadata": {"turn": 2}}
    assert 10_000 < estimate_of(MESSAGES, longer, prompts).demand.input_tokens < 10_200
    assert estimate_of(MESSAGES, longer | {"system": "Be brief."}, prompts).demand.input_tokens > 50_000


def output_with(part):
    return {"input": [{"type": "function_call_output", "output": [part]}]}


@pytest.mark.parametrize(
    ("path", "request_"),
    [
        (RESPONSES, {"previous_response_id": "resp_of_another_run"}),
        (RESPONSES, {"conversation": "conv_1"}),
        (RESPONSES, {"tools": [{"type": "web_search"}]}),
        (RESPONSES, {"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]}),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "msg_1"}]}),
        (RESPONSES, {"input": [{"role": "user", "content": [{"type": "input_file", "file_id": "file_1"}]}]}),
        (RESPONSES, output_with({"type": "a_kind_of_tomorrow", "id": "thing_1"})),
        (RESPONSES, output_with({"type": "a_kind_of_tomorrow", "page_url": "https://example.com"})),
        (RESPONSES, output_with({"type": "a_kind_of_tomorrow", "source": {"file_id": "file_1"}})),
        (RESPONSES, {"reasoning": {"mode": "pro"}}),
        (RESPONSES, {"multi_agent": {"enabled": True}}),
        (CHAT, {"models": ["gpt-4o"]}),
        (CHAT, {"plugins": [{"id": "web"}]}),
        (CHAT, {"data_sources": [{"type": "azure_search"}]}),
        (CHAT, {"model": "groq/compound"}),
        (CHAT, {"model": "openai/gpt-4o:online"}),
        (MESSAGES, {"fallbacks": "default"}),
        (GEMINI, {"cachedContent": "cachedContents/1"}),
        (GEMINI, {"tools": [{"google_search": {}}]}),
        (GEMINI, {"contents": [{"parts": [{"fileData": {"mimeType": "video/mp4", "fileUri": "gs://a/b"}}]}]}),
        (CONVERSE, {"messages": [{"content": [{"toolResult": {"content": [{"document": {"name": "a"}}]}}]}]}),
        (CONVERSE, {"toolConfig": {"tools": [{"systemTool": {"name": "nova_grounding"}}]}}),
    ],
)
def test_input_that_the_request_does_not_show_gets_the_context_window(path, request_):
    assert estimate_of(path, request_).demand.allowance >= 128_000


@pytest.mark.parametrize(
    "item",
    [
        {"type": "additional_tools", "id": "at_1", "role": "developer", "tools": [{"type": "namespace", "tools": []}]},
        {"type": "configuration_update", "id": "cu_1", "reasoning": {"effort": "low"}},
        {"type": "compaction", "encrypted_content": "A" * 500},
        {"type": "a_call_of_tomorrow", "call_id": "call_1", "arguments": "{}"},
    ],
)
def test_content_of_an_unknown_type_is_bounded_by_its_bytes(item):
    demand = estimate_of(RESPONSES, {"input": [item]}).demand
    assert not demand.allowance and len(json.dumps(item)) < demand.input_tokens < 2000


def test_a_tools_arguments_are_text_whatever_they_look_like():
    use = {"type": "tool_use", "input": {"type": "image", "cache_control": "x" * 5000}}
    demand = estimate_of(MESSAGES, {"messages": [{"role": "assistant", "content": [use]}]}).demand
    assert not demand.allowance and demand.input_tokens > 5000


@pytest.mark.parametrize(
    ("path", "fields", "length", "usage"),
    [
        (MESSAGES, {"model": "claude-sonnet-4-5"}, 250_000, lambda tokens: {"input_tokens": tokens}),
        (
            MESSAGES,
            {"model": "claude-sonnet-4-5", "cache_control": {"type": "ephemeral", "ttl": "1h"}},
            5000,
            lambda tokens: {
                "cache_creation_input_tokens": tokens,
                "cache_creation": {"ephemeral_1h_input_tokens": tokens},
            },
        ),
        (CHAT, {"model": "gpt-5", "service_tier": "priority"}, 5000, lambda tokens: {"prompt_tokens": tokens}),
        (CHAT, {"model": "gpt-4o", "service_tier": "ultrafast"}, 5000, lambda tokens: {"prompt_tokens": tokens}),
        (
            CHAT,
            {"model": "gpt-6.1-sol", "prompt_cache_options": {"ttl": "12h"}},
            50_000,
            lambda tokens: {
                "prompt_tokens": tokens,
                "prompt_tokens_details": {
                    "cache_write_tokens": tokens,
                    "cache_write_tokens_details": {"ttl_12h_tokens": tokens},
                },
            },
        ),
    ],
    ids=["long context", "hour-long cache", "priority", "a tier that the list lacks", "12-hour cache"],
)
def test_the_reservation_covers_the_dearest_way_to_be_billed(path, fields, length, usage):
    def estimate(**fields):
        return estimate_of(
            path, {"messages": [{"role": "user", "content": "7" * length}], "max_tokens": 1000, **fields}
        )

    dear = estimate(**fields)
    reservation = dear.demand.reserve(PLENTY, PLENTY)
    bill = settle(dear, usage(reservation.input_tokens), output=1000)
    assert bill.cost_usd == reservation.cost_usd
    plain = estimate(model=fields["model"]).demand.tariff.rates[0]
    assert reservation.cost_usd > Decimal("1.4") * (length * plain.input + 1000 * plain.output)


CAPS = {
    CHAT: lambda sent: sent.get("max_tokens", sent.get("max_completion_tokens")),
    RESPONSES: lambda sent: sent["max_output_tokens"],
    MESSAGES: lambda sent: sent["max_tokens"],
    GEMINI: lambda sent: sent["generationConfig"]["maxOutputTokens"],
    CONVERSE: lambda sent: sent["inferenceConfig"]["maxTokens"],
    "openai/v1/embeddings": lambda sent: 0,
}
names = st.sampled_from(
    [
        *("model", "messages", "input", "contents", "content", "parts", "type", "id", "tools", "source", "fallbacks"),
        *("thinking", "budget_tokens", "max_tokens", "max_output_tokens", "n", "stream", "stream_options"),
        *("previous_response_id", "service_tier", "generationConfig", "inferenceConfig", "maxTokens"),
        *("usage", "choices", "delta", "message", "response", "item", "output", "error", "candidates", "iterations"),
        *("input_tokens", "prompt_tokens", "cached_tokens", "usageMetadata", "promptTokenCount", "cost", "text"),
    ]
)
leaves = st.sampled_from([None, True, 0, -1, 2.5, 5000, 2**70, "", "gpt-4o", "image", "document", "reasoning"])
values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner), max_leaves=6)
objects = st.dictionaries(names, values, max_size=5)


@given(st.sampled_from(list(CAPS)), objects)
def test_a_request_of_any_shape_is_turned_away_or_capped(path, fields):
    try:
        estimate = estimate_of(path, fields)
    except BadRequest:
        return
    ceilings = Ceilings(tokens=4000)
    reservation = estimate.demand.reserve(ceilings, ceilings)
    sent = json.loads(estimate.take_body(reservation, ceilings))
    assert ceilings.overrun(reservation.amount) is None or estimate.demand.choices > 1
    assert 0 <= CAPS[path](sent) <= reservation.output_tokens


@given(st.sampled_from(list(CAPS)), st.lists(objects, max_size=3), objects)
def test_an_answer_of_any_shape_has_a_bill(path, events, whole):
    estimate = estimate_of(path, {"model": "gpt-4o", "stream": True})
    reservation = estimate.demand.reserve(PLENTY, PLENTY)
    for event in events:
        estimate.reading.frame(b"message", json.dumps(event).encode())
    estimate.reading.whole(json.dumps(whole).encode())
    bill = Billing(estimate, reservation).bill(1, was_hung_up=False) or reservation
    assert bill.input_tokens > 0 and bill.output_tokens >= 0 and bill.cost_usd >= 0


def test_a_deferred_tool_is_reserved_for_once_a_reference_loads_it():
    prompts, tools = Prompts(), [{"name": "big", "description": "7" * 50_000, "defer_loading": True}]
    request = {"model": "claude-sonnet-4-5", "max_tokens": 10, "tools": tools}
    messages = [{"role": "user", "content": "Hello"}]
    settle(estimate_of(MESSAGES, request | {"messages": messages}, prompts), {"input_tokens": 50})
    for loaded, is_large in (
        ({"type": "text", "text": "no"}, False),
        ({"type": "tool_reference", "tool_name": "big"}, True),
    ):
        result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": [loaded]}]}
        demand = estimate_of(MESSAGES, request | {"messages": [*messages, result]}, prompts).demand
        assert (demand.input_tokens > 50_000, demand.allowance) == (is_large, 0)


def test_each_file_of_a_batch_of_embeddings_is_reserved_for_and_paid_by_its_modality():
    video = {"content": {"parts": [{"fileData": {"mimeType": "video/mp4", "fileUri": "files/1"}}]}}
    estimate = estimate_of("gemini/v1beta/models/gemini-embedding-2:batchEmbedContents", {"requests": [video] * 50})
    reservation = estimate.demand.reserve(PLENTY, PLENTY)
    usage = {"promptTokenCount": 400_000, "promptTokenDetails": [{"modality": "VIDEO", "tokenCount": 400_000}]}
    estimate.reading.whole(json.dumps({"embeddings": [], "usageMetadata": usage}).encode())
    bill = Billing(estimate, reservation).bill(0, was_hung_up=False)
    assert estimate.demand.input_tokens >= 400_000 and reservation.cost_usd >= bill.cost_usd == Decimal("4.8")
    assert not bill.is_estimate
