"""google-genai, boto3, AnthropicBedrock and AzureOpenAI under `curfew run`, sealed off with the mock provider."""

import json
import sys
from pathlib import Path

import pytest

from e2e.interop.coding_agents import CLAUDE_CODE, PROMPT, PROVIDER_PORT, Run
from tests.support.manifests import from_secret
from tests.support.provider import BEDROCK, CLAUDE, DEPLOYMENT, GEMINI, GEMINI_EMBEDDER, SECRETS, MockProvider, Turn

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
    azure, gemini, bedrock = mock.cloud_entries()[2:5]
    providers = [azure, VERTEX if google == "Vertex" else gemini, bedrock]
    run, results = await outcomes(tmp_path, mock, providers, {"costUSD": 5})

    assert results.pop("gemini embedding") == [0.5, 0.25]
    assert results == {name: " word" * (4 if "gemini" in name else 5) for name in results}
    usage = run.status["usage"]
    assert (usage["tokens"], usage["costUSD"], usage["estimatedCostUSD"]) == (mock.tokens, float(mock.cost_usd), 0)


async def test_a_refusal_is_raised_as_the_apis_own_error_and_not_retried(tmp_path, mock):
    run, results = await outcomes(tmp_path, mock, mock.cloud_entries()[2:5], {"tokens": 10, "gracePeriod": "2m"})

    assert all("budget.tokens is 10" in result["text"] for result in results.values()), results
    raised = {name: results[name]["raised"] for name in ("gemini", "converse", "invoke", "azure")}
    expected = ("ClientError", "ServiceQuotaExceededException", "BadRequestError", "APIStatusError")
    assert tuple(raised.values()) == expected
    assert len(run.ledger(event="call.ended", outcome="Refused")) == len(results) and not mock.tokens


async def test_a_stream_that_times_out_raises(tmp_path, mock):
    mock.default = Turn(output=5, hang_after=3)
    run, results = await outcomes(tmp_path, mock, mock.cloud_entries(idleTimeout="1s")[2:5], {})

    streams = {name: result for name, result in results.items() if "stream" in name}
    assert all("idle timeout of 1s" in result["text"] for result in streams.values()), streams
    assert len(run.ledger(event="call.ended", outcome="TimedOut")) == len(streams)


@pytest.mark.parametrize(
    ("cloud", "model", "env"),
    [("bedrock", BEDROCK, {}), ("vertex", CLAUDE, {}), ("foundry", CLAUDE, {"CLAUDE_CODE_USE_FOUNDRY": "1"})],
    ids=["Bedrock", "Vertex", "Foundry"],
)
async def test_claude_code_runs_on_a_cloud(tmp_path, mock, cloud, model, env):
    run, mock.default = Run(tmp_path, env=SECRET_VARIABLES | env), Turn(output=5, word=" Cloud")
    providers = [entry for entry in mock.cloud_entries() if entry["name"] == cloud]
    spec = {"agent": {"preset": "ClaudeCode"}, "modelProviders": providers, "budget": {"costUSD": 5}}
    await run.to_its_end([*CLAUDE_CODE.command, "--model", model], mock, spec)

    assert run.exit_code == 0 and "Cloud Cloud" in run.stdout, run.stderr
    assert any(PROMPT in json.dumps(one.body) and one.body["stream"] for one in mock.received)
    assert run.status["usage"]["tokens"] == mock.tokens and "warnings" not in run.status
    # It also tries a token on other models, of which the mock has no price.
    booked = sum(line["costUSD"] for line in run.ledger(event="call.ended") if line.get("model", "").startswith(model))
    assert 0 < booked == pytest.approx(float(sum(one.cost_usd for one in mock.requests if one.model.startswith(model))))


async def test_google_genai_works_beside_a_project_with_the_manuals_line(tmp_path, mock):
    program = f"""
import os
from google import genai
for options in {{}}, {{"project": "theirs", "location": "us-east1"}}:
    client = genai.Client(vertexai=True, api_key=os.environ["GOOGLE_API_KEY"], **options)
    print(client.models.generate_content(model="{GEMINI}", contents="Hello").text)
"""
    run = Run(tmp_path, env=SECRET_VARIABLES | {"GOOGLE_CLOUD_PROJECT": "theirs", "GOOGLE_CLOUD_LOCATION": "us-east1"})
    await run.to_its_end([sys.executable, "-c", program], mock, {"modelProviders": [VERTEX], "budget": {"costUSD": 5}})
    assert run.stdout == (" word" * 4 + "\n") * 2, run.stderr
    assert run.status["usage"]["costUSD"] == float(mock.cost_usd)


@pytest.mark.parametrize("profile", ["default", "work"])
async def test_an_agent_keeps_its_own_aws_profile_and_bedrock_is_still_metered(tmp_path, mock, profile):
    program = f"""
import boto3
session = boto3.Session()
session.client("bedrock-runtime").converse(modelId="{BEDROCK}", messages=[])
print(session.get_credentials().access_key, session.region_name)
"""
    run = Run(tmp_path, env=SECRET_VARIABLES | ({} if profile == "default" else {"AWS_PROFILE": profile}))
    (run.home / ".aws").mkdir()
    own = f"[{profile}]\naws_access_key_id = AKIAOWN\naws_secret_access_key = own\nregion = ap-south-1\n"
    (run.home / ".aws/credentials").write_text(own)
    await run.to_its_end([sys.executable, "-c", program], mock, {"modelProviders": mock.cloud_entries()[4:5]})
    assert run.stdout == "AKIAOWN ap-south-1\n", run.stderr
    assert run.status["usage"]["tokens"] == mock.tokens > 0
