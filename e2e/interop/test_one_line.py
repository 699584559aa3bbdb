"""`curfew run -- AGENT` with no file: the real agents keep the provider and the login that they are set up with."""

import json
from dataclasses import replace

import pytest
from aiohttp import web

from e2e.interop.coding_agents import CLAUDE_CODE, CODEX, GEMINI_CLI, PROMPT, PROVIDER_PORT
from e2e.interop.test_pinning import CONFIG, GEMINI_HOME, HOME, PROJECT, Case, auth, each
from tests.support import manual
from tests.support.provider import BEDROCK, CLAUDE, GEMINI, KEY, OPUS, ScriptedProvider, Turn
from tests.support.provider.bill import LIST_PRICES, Price
from tests.support.provider.credentials import AWS_KEY_ID, AWS_SESSION, LOGIN, OAUTH_TOKEN, REGION

PROXY, TOKEN_PORT = f"http://127.0.0.1:{PROVIDER_PORT}", 8004
# On a cloud Claude Code tries a token on other models.
PRICES = {
    "gpt-5.2": Price(1.75, 14, 0.175),
    "claude-haiku-4-5*": Price(1, 5, 0.1, 1.25),
} | LIST_PRICES
# Each with a model that the mock has the list's price for.
CLAUDE_CODE = replace(CLAUDE_CODE, command=[*CLAUDE_CODE.command, "--model", CLAUDE])
CODEX = replace(CODEX, command=[*CODEX.command, "--model", "gpt-5.2"])
GEMINI_CLI = replace(GEMINI_CLI, command=["gemini", "--skip-trust", "--yolo", "--model", GEMINI, "--prompt", PROMPT])

AT_THE_PROXY = {"ANTHROPIC_BASE_URL": PROXY}
SUBSCRIPTION = {"claudeAiOauth": {"accessToken": LOGIN, "expiresAt": 4e12, "scopes": ["user:inference"]}}
ON_BEDROCK = {
    "CLAUDE_CODE_USE_BEDROCK": "1",
    "ANTHROPIC_BEDROCK_BASE_URL": PROXY,
    "ANTHROPIC_SMALL_FAST_MODEL": BEDROCK,
}
PROFILE = f"""[work]
aws_access_key_id = {AWS_KEY_ID}
aws_secret_access_key = {KEY}
aws_session_token = {AWS_SESSION}
region = {REGION}
"""
ON_VERTEX = {
    "CLAUDE_CODE_USE_VERTEX": "1",
    "ANTHROPIC_VERTEX_BASE_URL": f"{PROXY}/v1",
    "ANTHROPIC_VERTEX_PROJECT_ID": "ours",
    "CLOUD_ML_REGION": "global",
    "ANTHROPIC_DEFAULT_OPUS_MODEL": OPUS,
}
# Google's default credentials, of the one kind whose token comes from a URL of our choice.
FEDERATED = {
    "google.json": {
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/p",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"http://127.0.0.1:{TOKEN_PORT}/token",
        "credential_source": {"file": "FOLDER/subject"},
    },
    "subject": "a-made-up-subject",
}
GOOGLE = {"GOOGLE_APPLICATION_CREDENTIALS": "FOLDER/google.json", "GOOGLE_CLOUD_PROJECT": "ours"}
OWN = f'model_provider = "own"\nmodel_providers.own = {{name = "Own", base_url = "{PROXY}/v1", %s}}\n'
TOKENS = {"id_token": "e30.e30.e30", "access_token": LOGIN, "refresh_token": LOGIN, "account_id": "ours"}
CHATGPT = {"auth_mode": "chatgpt", "tokens": TOKENS, "last_refresh": "2099-01-01T00:00:00Z"}
KEPT, PASSED = ("stays in the gateway",), ("login is passed on",)

SET_UPS = [
    Case(CLAUDE_CODE, "a key", KEPT, AT_THE_PROXY | {"ANTHROPIC_API_KEY": KEY}, is_long=False),
    Case(CLAUDE_CODE, "a company proxy", KEPT, files={PROJECT: {"env": AT_THE_PROXY | {"ANTHROPIC_AUTH_TOKEN": KEY}}}),
    Case(
        CLAUDE_CODE,
        "a key helper",
        PASSED,
        files={HOME: {"env": AT_THE_PROXY, "apiKeyHelper": "printenv MODEL_KEY"}},
        is_long=False,
    ),
    Case(
        CLAUDE_CODE,
        "a subscription",
        PASSED,
        AT_THE_PROXY,
        {"home/.claude/.credentials.json": SUBSCRIPTION},
        is_long=False,
    ),
    Case(CLAUDE_CODE, "a subscription's token", PASSED, AT_THE_PROXY | {"CLAUDE_CODE_OAUTH_TOKEN": LOGIN}),
    Case(
        CLAUDE_CODE,
        "Bedrock",
        files={HOME: {"env": ON_BEDROCK | {"AWS_PROFILE": "work"}}, "home/.aws/credentials": PROFILE},
        flags=("--model", BEDROCK),
        is_long=False,
    ),
    Case(
        CLAUDE_CODE,
        "Vertex",
        PASSED,
        # It would refuse the made-up credentials, whose token comes from a mock with no TLS.
        {"CLAUDE_CODE_SKIP_GOOGLE_CREDENTIAL_CHECK": "1"},
        files={HOME: {"env": ON_VERTEX | GOOGLE}, **FEDERATED},
        is_long=False,
    ),
    Case(
        CLAUDE_CODE,
        "Foundry",
        KEPT,
        {
            "CLAUDE_CODE_USE_FOUNDRY": "1",
            "ANTHROPIC_FOUNDRY_BASE_URL": f"{PROXY}/anthropic",
            "ANTHROPIC_FOUNDRY_API_KEY": KEY,
        },
    ),
    Case(CODEX, "a key", KEPT, {"CODEX_API_KEY": KEY}, {CONFIG: f'openai_base_url = "{PROXY}/v1"\n'}),
    Case(
        CODEX,
        "a company proxy",
        KEPT,
        files={CONFIG: OWN % 'env_key = "MODEL_KEY", http_headers = {X-Team = "search"}'},
        is_long=False,
    ),
    Case(
        CODEX,
        "a key helper",
        PASSED,
        files={CONFIG: OWN % 'auth = {command = "printenv", args = ["MODEL_KEY"]}'},
        is_long=False,
    ),
    Case(
        CODEX,
        "a key that it keeps",
        PASSED,
        files={CONFIG: f'openai_base_url = "{PROXY}/v1"\n', "home/.codex/auth.json": {"OPENAI_API_KEY": KEY}},
    ),
    Case(
        CODEX,
        "ChatGPT",
        PASSED,
        files={CONFIG: f'openai_base_url = "{PROXY}/backend-api/codex"\n', "home/.codex/auth.json": CHATGPT},
        is_long=False,
    ),
    Case(GEMINI_CLI, "a key", KEPT, {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": PROXY}),
    Case(
        GEMINI_CLI,
        "a company proxy",
        KEPT,
        files={"home/.gemini/.env": f'export GEMINI_API_KEY="{KEY}"\r\nGOOGLE_GEMINI_BASE_URL={PROXY} # ours\r\n'},
        is_long=False,
    ),
    Case(
        GEMINI_CLI,
        "Vertex with a key",
        KEPT,
        {"GOOGLE_API_KEY": KEY, "GOOGLE_VERTEX_BASE_URL": PROXY},
        {GEMINI_HOME: auth("vertex-ai")},
    ),
    Case(
        GEMINI_CLI,
        "Vertex",
        PASSED,
        GOOGLE
        | {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_CLOUD_LOCATION": "global", "GOOGLE_VERTEX_BASE_URL": PROXY},
        FEDERATED,
        is_long=False,
    ),
]


async def issue_a_token(request):
    return web.json_response({"access_token": OAUTH_TOKEN, "token_type": "Bearer", "expires_in": 3600})


@each(SET_UPS)
async def test_its_calls_go_where_they_would_have_gone_and_are_booked_as_billed(case, tmp_path):
    run, command = case.set_up(tmp_path)
    run.flags = ["--cost", "4"]
    provider = ScriptedProvider({PROMPT: [Turn("All is finished.")]}, PRICES)
    async with run.started(command, provider, None, {TOKEN_PORT: issue_a_token}):
        pass

    assert run.exit_code == 0 and "All is finished." in run.stdout, run.stderr
    usage = run.status["usage"]
    assert (usage["tokens"], usage["costUSD"]) == (provider.tokens, pytest.approx(float(provider.cost_usd)))
    assert usage["estimatedCostUSD"] == 0 and "warnings" not in run.status
    assert all(words in run.stderr for words in ("the limits are $4.00 and 1h", *case.told))
    kept = [path for path in (run.home / ".local/state/curfew").rglob("*") if path.is_file()]
    written = [run.stderr, json.dumps([run.ledger(), run.status]), *(path.read_text() for path in kept)]
    assert kept and not any(secret in text for secret in (KEY, LOGIN, OAUTH_TOKEN) for text in written)
    asked = next(seen for seen in provider.requests if seen.conversation)
    if case.name == "ChatGPT":
        assert asked.cap is None and asked.headers["ChatGPT-Account-ID"] == "ours"
    if "subscription" in case.name:
        assert "oauth" in asked.headers["anthropic-beta"]
    if case.agent is CODEX and case.name == "a company proxy":
        assert asked.headers["X-Team"] == "search"


@pytest.mark.parametrize("page", ["README.md", "docs/coding-agents.md"])
async def test_the_manuals_line_caps_the_agent(page, tmp_path):
    run, _ = SET_UPS[0].set_up(tmp_path)
    words = manual.command(page, "curfew run --cost")
    run.flags, command = words[2 : words.index("--")], words[words.index("--") + 1 :]
    await run.to_its_end(command, ScriptedProvider({command[-1]: [Turn("All is finished.")]}, PRICES), None)

    assert run.exit_code == 0 and "All is finished." in run.stdout, run.stderr
    budget = run.status["budget"]
    assert (budget["costUSD"], budget["timeout"]) == (5, "30m") and run.status["usage"]["costUSD"] > 0
    assert "Succeeded" in await run.curfew(*manual.command("docs/coding-agents.md", "curfew timeline")[1:])


async def test_a_subscription_is_stopped_at_its_budget(tmp_path):
    run, command = next(case for case in SET_UPS if case.name == "a subscription").set_up(tmp_path)
    run.flags = ["--cost", "$0.50"]
    turns = [Turn("word " * 2000, uses=[CLAUDE_CODE.shell(f"echo {number}")]) for number in range(100)]
    await run.to_its_end(command, provider := ScriptedProvider({PROMPT: turns}, PRICES), None)
    assert (run.exit_code, run.status["reason"]) == (124, "CostExhausted"), run.stderr
    assert 0.2 < run.status["usage"]["costUSD"] == pytest.approx(float(provider.cost_usd)) and provider.cost_usd <= 0.5
