"""Model keys that the shell has and the manifest does not name."""

import json

import pytest

from tests.support.provider import KEY, MockProvider

ASK = """
def ask(url, **body):
    body |= {"max_tokens": 50, "messages": [{"role": "user", "content": "hello"}]}
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    urllib.request.urlopen(request).read()
ask(os.environ["OPENAI_BASE_URL"] + "/chat/completions", model="gpt-4o")
ask(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", model="claude-sonnet-4-5")
print(json.dumps(dict(os.environ)))
"""


async def test_they_are_metered_or_withheld_and_each_is_told_of_once(start):
    async with MockProvider() as mock:
        shell = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{mock.url}/v1", "GROQ_API_KEY": "a-groq-key"}
        shell |= {"ANTHROPIC_AUTH_TOKEN": KEY, "ANTHROPIC_BASE_URL": mock.url}
        run = start(ASK, env=shell, budget={"costUSD": 1})
        assert await run.exit_code() == 0, run.read("err")

    assert len(mock.received) == 2 and run.status()["usage"]["costUSD"] == pytest.approx(float(mock.cost_usd))
    everything = "".join(map(run.read, ("out", "err", "ledger", "status")))
    assert KEY not in everything and "a-groq-key" not in everything
    told = run.read("err")
    assert told.count(f"stays in the gateway, which meters its calls to {mock.url.removeprefix('http://')}") == 2
    assert told.count("GROQ_API_KEY is kept from the agent") == 1 and "url: https://api.groq.com" in told


async def test_with_no_limit_on_models_they_are_the_agents(start):
    run = start("print(json.dumps(dict(os.environ)))", env={"GROQ_API_KEY": "its own"})
    assert await run.exit_code() == 0
    assert json.loads(run.read("out"))["GROQ_API_KEY"] == "its own"
