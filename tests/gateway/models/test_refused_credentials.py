import pytest

from curfew.rules.call.credentials import is_refusal


async def test_a_refused_key_is_named_once_and_never_shown(run):
    gateway, agent = await run()
    await agent.ask("messages", how={"status": 429})
    assert "warnings" not in await gateway.state()

    gateway.set_secret("models/KEY", "sk-a-wrong-key")
    assert [(await agent.ask("messages")).status for _ in range(3)] == [401] * 3

    message = "the provider anthropic refuses its credential; check apiKey (KEY of the Secret models)"
    assert (await gateway.state())["warnings"] == [{"reason": "CredentialRefused", "message": message}]


@pytest.mark.parametrize(
    ("status", "headers", "body", "expected"),
    [
        (400, {}, b'{"error": {"details": [{"reason": "API_KEY_INVALID"}]}}', True),
        (403, {"X-Amzn-ErrorType": "UnrecognizedClientException"}, b"{}", True),
        (403, {"X-Amzn-ErrorType": "AccessDeniedException"}, b'{"message": "no access to the model"}', False),
        (400, {}, b'{"error": {"message": "the prompt is too long"}}', False),
    ],
)
def test_providers_that_refuse_a_key_with_another_status_are_understood(status, headers, body, expected):
    assert is_refusal(status, headers, body) is expected
