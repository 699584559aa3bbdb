"""Whatever is done to a usage block, a bill is never too low in silence."""

import json
from copy import deepcopy
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st
from yarl import URL

from curfew.api.wire.amounts import Ceilings
from curfew.gateway.models.billing import Billing
from curfew.gateway.models.frames import EventSplitter
from tests.support.estimates import DIALECTS, estimate_of
from tests.support.model_agent import PATHS, request_body
from tests.support.provider import Seen, Turn, Use
from tests.support.provider.bill import LIST_PRICES, Usage, look_up
from tests.support.provider.dialects import DIALECTS as MOCKS
from tests.support.provider.seen import Answer

ENDPOINTS = [endpoint for endpoint, paths in PATHS.items() if paths[0].partition("/")[0] in DIALECTS]
PLENTY = Ceilings(cost_usd=Decimal(100))
GONE = object()
# A count that is smaller and still plausible, as an optional one that is gone, cannot be told from a true one.
NO_COUNTS = st.sampled_from(["12", "", -3, 0.5, 10**9, 10**30, 1e300, True, [], {}, [7], {"value": 7}])
MISSING = st.sampled_from([GONE, None, 0])
NEW_FIELDS = st.sampled_from(["video_tokens", "premiumInputTokens", "code_sessions", "lookups", "audio_seconds"])


def counts_in(usage):
    """Each as its container and its key."""
    for name, value in usage.items():
        for inner in value if isinstance(value, list) else [value]:
            if isinstance(inner, dict):
                yield from counts_in(inner)
            elif isinstance(inner, int):
                yield usage, name


def is_required(name):
    return name.lower().replace("_", "").removesuffix("count").removesuffix("s") in (
        *("prompttoken", "inputtoken", "completiontoken", "outputtoken", "candidatestoken", "totaltoken"),
    )


def booked(endpoint, is_streamed, turn, prompt, damage):
    """The bill and its doubts, and what the provider bills."""
    path, body = PATHS[endpoint][-is_streamed], request_body(endpoint, "word " * 2000, 4000, stream=is_streamed)
    estimate = estimate_of(path.partition("?")[0], body | ({"stream_options": {}} if "chat" in path else {}))
    url = URL(f"/{path.partition('/')[2]}", encoded=True)
    mock = next(dialect for dialect in MOCKS if dialect.route(url) is not None)
    seen = Seen("POST", path, {}, b"", body | mock.route(url) | {"stream_options": {"include_usage": True}}, mock)
    true = Answer("1", seen, turn, prompt).usage
    answer = Answer("1", seen, Turn(**vars(turn) | {"usage": damage(deepcopy(mock.usage(true)))}), prompt)
    if is_streamed:
        splitter = (DIALECTS[path.partition("/")[0]].splitter or EventSplitter)()
        for event, _ in (*mock.opening(answer), *mock.closing(answer)):
            for frame in splitter.feed(mock.frame(event, "")):
                estimate.reading.frame(frame.name, frame.data)
    else:
        estimate.reading.whole(json.dumps(mock.whole(answer)).encode())
    billing = Billing(estimate, estimate.demand.reserve(PLENTY, PLENTY))
    return billing.bill(0.01, was_hung_up=False), billing.doubts, look_up(LIST_PRICES, seen.model).of(true)


turns = st.sampled_from([Turn(output=2), Turn(output=900), Turn(uses=[Use("write", {"text": "line\n" * 500})])])
prompts = st.sampled_from([Usage(2000), Usage(2000, cache_read=1500)])


@settings(max_examples=600)
@given(st.sampled_from(ENDPOINTS), st.booleans(), turns, prompts, st.data())
def test_a_damaged_count_never_makes_a_bill_too_low_in_silence(endpoint, is_streamed, turn, prompt, data):
    def damage(usage):
        places = list(counts_in(usage))
        for at in data.draw(st.sets(st.integers(0, len(places) - 1), min_size=1, max_size=3)):
            inside, name = places[at]
            inside[name] = data.draw(NO_COUNTS | MISSING if inside is usage and is_required(name) else NO_COUNTS)
            if inside[name] is GONE:
                del inside[name]
        return usage

    bill, doubts, billed = booked(endpoint, is_streamed, turn, prompt, damage)
    assert bill.cost_usd > 0 and bill.input_tokens > 0 and bill.output_tokens > 0
    assert bill.cost_usd >= billed or (bill.is_estimate and doubts)
    assert bill.is_estimate == bool(doubts)


@given(st.sampled_from(ENDPOINTS), st.booleans(), turns, NEW_FIELDS, st.integers(1, 10**4), st.booleans())
def test_a_number_that_is_new_is_paid_for_and_named(endpoint, is_streamed, turn, field, number, is_nested):
    news = {"extras": {field: number}} if is_nested else {field: number}
    bill, doubts, tokens = booked(endpoint, is_streamed, turn, Usage(2000), lambda usage: usage | news)
    assert bill.cost_usd > tokens and bill.is_estimate and field in doubts[0]


@given(st.sampled_from(ENDPOINTS), st.booleans(), turns, prompts)
def test_a_sound_block_is_booked_exactly_whatever_timings_it_has(endpoint, is_streamed, turn, prompt):
    timings = {"queue_time": 0.2, "latency_checkpoint": {"engine_ttft_ms": 90}, "lookups": 0}
    bill, doubts, billed = booked(endpoint, is_streamed, turn, prompt, lambda usage: usage | timings)
    assert (bill.cost_usd, bill.is_estimate, doubts) == (billed, False, [])


def test_the_arguments_of_a_huge_tool_call_are_not_kept():
    reading = estimate_of("anthropic/v1/messages", request_body("messages", stream=True)).reading
    piece = {"type": "content_block_delta", "delta": {"partial_json": "x" * 2**20}}
    start = {"type": "content_block_start", "content_block": {"type": "tool_use", "id": "t", "name": "write"}}
    for event in start, *[piece] * 20, {"type": "content_block_stop"}:
        reading.frame(b"", json.dumps(event).encode())
    [use] = reading.tool_uses
    assert list(json.loads(use.arguments)) == ["sha256"] and reading.content_bytes == 20 * 2**20
