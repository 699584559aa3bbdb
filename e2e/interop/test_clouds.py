"""google-genai, boto3, AnthropicBedrock and AzureOpenAI under `curfew run`, sealed off with the mock provider."""

import json
import sys
from pathlib import Path

import pytest

from e2e.interop.coding_agents import CLAUDE_CODE, PROMPT, PROVIDER_PORT, Run
from tests.support.manifests import from_secret
from tests.support.provider import BEDROCK, DEPLOYMENT, GEMINI, GEMINI_EMBEDDER, SECRETS, MockProvider, Turn

CLIENTS = [sys.executable, Path(__file__).parent / "clients/clouds.py", GEMINI, GEMINI_EMBEDDER, BEDROCK, DEPLOYMENT]
URL = f"http://127.0.0.1:{PROVIDER_PORT}"
VERTEX = {
    "name": "vertex",
    "api": "Gemini",
    "url": f"{URL}/v1/projects/ours/locations/eu",
    "oauth": {"tokenURL": f"{URL}/token", "clientID": "us", "clientSecret": from_secret("models", "KEY")},
}
SECRET_VARIABLES = {name.partition("/")[2]: value for name, value in SECRETS.items()}


@pytest.fixture
def mock():
    made = MockProvider()
    made.url = URL
    return made


async def outcomes(tmp_path, mock, providers, budget):
    run = Run(tmp_path, env=SECRET_VARIABLES)
    await run.to_its_end(CLIENTS, mock, {"modelProviders": providers, "budget": budget})
    assert run.stdout, run.stderr
    return run, json.loads(run.stdout)


@pytest.mark.parametrize("google", ["Gemini API", "Vertex"])
async def test_every_call_works_and_is_booked_as_it_is_billed(google, tmp_path, mock):
    azure, gemini, bedrock = mock.cloud_entries()[2:]
    providers = [azure, VERTEX if google == "Vertex" else gemini, bedrock]
    run, results = await outcomes(tmp_path, mock, providers, {"costUSD": 5})

    assert results.pop("gemini embedding") == [0.5, 0.25]
    assert results == {name: " word" * (4 if "gemini" in name else 5) for name in results}
    usage = run.status["usage"]
    assert (usage["tokens"], usage["costUSD"], usage["estimatedCostUSD"]) == (mock.tokens, float(mock.cost_usd), 0)


async def test_a_refusal_is_raised_as_the_apis_own_error_and_not_retried(tmp_path, mock):
    run, results = await outcomes(tmp_path, mock, mock.cloud_entries()[2:], {"tokens": 10, "gracePeriod": "2m"})

    assert all("budget.tokens is 10" in result["text"] for result in results.values()), results
    raised = {name: results[name]["raised"] for name in ("gemini", "converse", "invoke", "azure")}
    expected = ("ClientError", "ServiceQuotaExceededException", "BadRequestError", "APIStatusError")
    assert tuple(raised.values()) == expected
    assert len(run.ledger(event="call.ended", outcome="Refused")) == len(results) and not mock.tokens


async def test_a_stream_that_times_out_raises(tmp_path, mock):
    mock.default = Turn(output=5, hang_after=3)
    run, results = await outcomes(tmp_path, mock, mock.cloud_entries(idleTimeout="1s")[2:], {})

    streams = {name: result for name, result in results.items() if "stream" in name}
    assert all("idle timeout of 1s" in result["text"] for result in streams.values()), streams
    assert len(run.ledger(event="call.ended", outcome="TimedOut")) == len(streams)


async def test_claude_code_runs_on_bedrock(tmp_path, mock):
    run, mock.default = Run(tmp_path, env=SECRET_VARIABLES), Turn(output=5, word=" Bedrock")
    spec = {"agent": {"preset": "ClaudeCode"}, "modelProviders": mock.cloud_entries()[-1:], "budget": {"costUSD": 5}}
    await run.to_its_end([*CLAUDE_CODE.command, "--model", BEDROCK], mock, spec)

    assert run.exit_code == 0 and "Bedrock Bedrock" in run.stdout, run.stderr
    assert any(PROMPT in json.dumps(one.body) and one.path.endswith("response-stream") for one in mock.received)
    assert run.status["usage"]["tokens"] == mock.tokens and "warnings" not in run.status
    # It also tries a token on other models, of which the mock has no price.
    booked = sum(line["costUSD"] for line in run.ledger(event="call.ended", model=BEDROCK))
    assert booked == pytest.approx(float(sum(one.cost_usd for one in mock.received if one.model == BEDROCK)))
