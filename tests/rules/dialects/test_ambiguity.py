"""Which keys and query parameters could mean two things to a server."""

import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from msgspec.structs import replace

from curfew.rules.dialects import dialect_of
from curfew.rules.dialects.document import BadRequest, Document
from tests.support.estimates import CHAT, CONVERSE, DIALECTS, GEMINI, MESSAGES, RESPONSES, estimate_of

THINKING = {"thinking": {"budget_tokens": 2000}}
# Each key of these bears on the bill.
REQUESTS = [
    (CHAT, {"model": "m", "n": 2, "max_tokens": 9, "max_completion_tokens": 9, "service_tier": "priority"}),
    (CHAT, {"stream": True, "stream_options": {"include_usage": True}, "tools": [{"type": "web_search"}]}),
    (CHAT, {"messages": [{"content": [{"type": "image_url"}]}], "models": ["m"]}),
    (RESPONSES, {"model": "m", "max_output_tokens": 99, "background": True, "previous_response_id": "r"}),
    (RESPONSES, {"input": [{"output": [{"type": "input_image"}]}], "reasoning": {"mode": "pro"}}),
    (MESSAGES, {"model": "m", "max_tokens": 9000, **THINKING, "fallbacks": [{"model": "m", **THINKING}]}),
    (MESSAGES, {"tools": [{"type": "advisor_1", "model": "m", "max_tokens": 9}], "speed": "fast"}),
    (MESSAGES, {"system": [{"type": "image"}], "messages": [{"content": [{"type": "image"}]}]}),
    (GEMINI, {"generationConfig": {"maxOutputTokens": 9, "candidateCount": 2}, "cachedContent": "c"}),
    (
        GEMINI,
        {"generation_config": {"max_output_tokens": 9}, "contents": [{"parts": [{"file_data": {"mimeType": ""}}]}]},
    ),
    (CONVERSE, {"inferenceConfig": {"maxTokens": 9}, "additionalModelRequestFields": {"max_tokens": 9, **THINKING}}),
    (CONVERSE, {"messages": [{"content": [{"image": 1}]}], "toolConfig": {"tools": [{"systemTool": 1}]}}),
]


def respelled(value):
    """Each way to misspell one key of the value, at any depth: that key, and the value with it."""
    if isinstance(value, list):
        yield from ((key, [changed]) for key, changed in respelled(value[0]))
    elif isinstance(value, dict):
        for name, inner in value.items():
            others = {key: one for key, one in value.items() if key != name}
            for key in {name.upper(), name.title(), name.replace("s", "\u017f"), name.replace("_", "-")} - {name}:
                yield key, others | {key: inner}
                yield key, value | {key: inner}
            yield from ((key, others | {name: changed}) for key, changed in respelled(inner))


@pytest.mark.parametrize(("path", "request_"), REQUESTS)
def test_a_key_that_bears_on_the_bill_is_refused_in_any_other_spelling(path, request_):
    estimate_of(path, request_)
    for key, changed in respelled(request_):
        with pytest.raises(BadRequest) as refusal:
            estimate_of(path, changed)
        assert json.dumps(key) in str(refusal.value)


@pytest.mark.parametrize(
    ("path", "request_", "problem"),
    [
        (CHAT, {"maxTokens": 9}, 'take "maxTokens" for "max_tokens"'),
        (CONVERSE, {"inferenceConfig": {"max_tokens": 9}}, 'take "max_tokens" for "maxTokens"'),
        (GEMINI, {"contents": [{"parts": [{"inlineData": {}, "inline_data": {}}]}]}, "given twice"),
        (CHAT, {"stream": "false"}, "stream must be true or false"),
        (RESPONSES, {"background": 1}, "background must be true or false"),
        (CHAT, {f"key{number}": 0 for number in range(1001)}, "1000 keys at most"),
    ],
)
def test_other_requests_with_two_meanings(path, request_, problem):
    with pytest.raises(BadRequest, match=problem):
        estimate_of(path, request_)


def test_the_users_own_data_may_have_any_keys():
    data = {"Type": 1, "type": 2, "Error": 3, "user_id": 4, "userId": 5}
    use = {"type": "tool_use", "input": data}
    estimate_of(MESSAGES, {"tools": [{"input_schema": data}], "messages": [{"content": [use]}], "metadata": data})
    estimate_of(CONVERSE, {"messages": [{"content": [{"toolResult": {"content": [{"json": data}]}}]}]})
    estimate = estimate_of(GEMINI, {"contents": [{"parts": [{"functionResponse": {"name": "f", "response": data}}]}]})
    [result] = estimate.endpoint.tool_results(Document(estimate.items[0]), ["f#1"])
    assert not result.is_error


KEYS = st.sampled_from(['""', '"a"', '"\\u0061"', '"b"', '"\u00e9"', '"\\""', '"\\\\"'])
VALUES = st.sampled_from(["1", "12", "1.5", '"a"', '", \\"a\\": 1"', '{"a":1,"a":2}', "[1 ]", "null"])


@given(st.lists(st.tuples(KEYS, VALUES), max_size=5), st.sampled_from(["", " ", "\r\n\t"]))
@example([('""', "1"), ('""', "1")], "")
@example([('"a"', "12"), ('"b"', "1"), ('"a"', "1")], "")
def test_a_key_is_found_twice_exactly_where_it_is_twice(pairs, space):
    members = ",".join(f"{space}{key}{space}:{space}{value}{space}" for key, value in pairs)
    body, keys = f"{space}{{{members}}}{space}".encode(), [json.loads(key) for key, _ in pairs]
    if not (twice := {key for key in keys if keys.count(key) > 1}):
        assert list(Document.of_body(body).members) == keys
        return
    with pytest.raises(BadRequest) as refusal:
        Document.of_body(body)
    assert any(str(refusal.value).startswith(f"{json.dumps(key)} is given twice") for key in twice)


def check(target, method="POST", own_query=""):
    provider, _, rest = target.partition("/")
    dialect = dialect_of(replace(DIALECTS[provider].provider, url=f"http://127.0.0.1?{own_query}"))
    path, _, query = rest.partition("?")
    dialect.check_options(dialect.route(method, path), query, {})


def test_the_queries_of_official_clients_and_of_the_providers_url_pass():
    check(f"{MESSAGES}?beta=true")
    check(f"{CHAT}?api-version=2025-04-01-preview")
    check(f"{GEMINI}?alt=sse&key=a-placeholder")
    check(f"{GEMINI}?%24alt=json%3Benum-encoding%3Dint")
    check(f"{CHAT}?tenant=theirs", own_query="tenant=ours")
    check("openai/v1/models?client_version=1&limit=5", "GET")


@pytest.mark.parametrize(
    ("method", "target", "named"),
    [
        *(("POST", f"{GEMINI}?{name}=candidates", name) for name in ("fields", "$fields", "callback", "alt", "ALT")),
        ("POST", f"{GEMINI}?f%69elds=candidates", "fields"),
        ("POST", f"{GEMINI}?alt=sse&alt=json", "alt"),
        ("POST", f"{GEMINI}?alt=sse;fields=candidates", "alt"),
        ("POST", f"{GEMINI}?generationConfig.candidateCount=8", "generationConfig.candidateCount"),
        ("POST", f"{CHAT}?model=dearer", "model"),
        ("GET", "gemini/v1beta/models/ours?%24httpMethod=DELETE", "$httpMethod"),
        ("GET", "openai/v1/models/ours?_method=DELETE", "_method"),
    ],
)
def test_a_query_that_could_change_the_answer_is_refused(method, target, named):
    with pytest.raises(BadRequest) as refusal:
        check(target, method)
    assert json.dumps(named) in str(refusal.value)
