"""A request that could mean two things to a server is refused with the key's name, and costs nothing."""

import json

from tests.support.model_agent import PATHS, request_body

JSON = {"Content-Type": "application/json"}


async def test_keys_and_parameters_that_a_server_may_read_otherwise(run, mock):
    gateway, agent = await run({"tokens": 5000}, clouds=True)
    for endpoint, (path, *_) in PATHS.items():
        body = request_body(endpoint)
        text, last = json.dumps(body), list(body)[-1]
        separator = "&" if "?" in path else "?"
        cases = [
            ('"Model"', path, json.dumps(body | {"Model": "dearer"})),
            (f'"{last.upper()}"', path, json.dumps(body | {last.upper(): 90_000})),
            (f'"{last}" is given twice', path, f'{{"{last}": 90000, {text[1:]}'),
            ('"fields"', f"{path}{separator}fields=candidates", text),
        ]
        for named, path, data in cases:
            answer = await agent.send("POST", path, data=data, headers=JSON)
            assert answer.status == 400 and named in answer.message, (endpoint, named)
    masked = await agent.send("POST", PATHS["gemini"][0], json={}, headers={"x-goog-fieldmask": "candidates"})
    assert masked.status == 400 and "X-Goog-FieldMask" in masked.message
    assert not mock.received and (await gateway.state())["usage"]["tokens"] == 0


async def test_no_header_gives_a_request_another_charset_method_or_path(run, mock):
    _, agent = await run()
    overrides = {"X-HTTP-Method": "DELETE", "X-Method-Override": "DELETE", "X-Original-URL": "/v1/files"}
    overrides["X-Forwarded-Host"] = "other.example"
    headers = {"Content-Type": "application/json; charset=utf-7", **overrides}
    await agent.send("POST", "messages", data=json.dumps(request_body("messages")), headers=headers)
    sent = mock.received[0].headers
    assert sent["Content-Type"] == "application/json" and not any(name in sent for name in overrides)
