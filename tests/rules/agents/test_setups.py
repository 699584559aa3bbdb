"""Where each agent's calls would go. e2e/interop/test_one_line.py tries the usual set-ups on the real programs."""

import json
from pathlib import PurePath

import pytest

from curfew.rules.agents.base import Invocation
from curfew.rules.agents.claude_code import ClaudeCodeSettings
from curfew.rules.agents.codex import CodexSettings
from curfew.rules.agents.gemini_cli import GeminiCLISettings
from curfew.rules.agents.setup import Unmeterable

AGENTS = {settings.program: settings for settings in (ClaudeCodeSettings, CodexSettings, GeminiCLISettings)}
KEY, ELSEWHERE = "a-made-up-key-of-more-than-twenty-letters", "https://elsewhere.example.com"
PROJECTS_URL = {"/project/.claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": ELSEWHERE}}}
VERTEX = {"CLAUDE_CODE_USE_VERTEX": "1", "ANTHROPIC_VERTEX_PROJECT_ID": "p"}


def set_up(line, files=None, **env):
    texts = {PurePath(path): one if isinstance(one, str) else json.dumps(one) for path, one in (files or {}).items()}
    settings = AGENTS[line.split()[0]](Invocation(line.split(), {"HOME": "/home"} | env, PurePath("/project")))
    settings.read(texts)
    return settings.setup(texts.get)


def test_a_project_that_is_not_trusted_does_not_choose_who_gets_the_key():
    with pytest.raises(Unmeterable, match="have not trusted this folder"):
        set_up("claude", PROJECTS_URL, ANTHROPIC_API_KEY=KEY)
    trusted = {"/home/.claude.json": {"projects": {"/project": {"hasTrustDialogAccepted": True}}}}
    assert set_up("claude", PROJECTS_URL | trusted).url == set_up("claude -p go", PROJECTS_URL).url == ELSEWHERE

    dotenv = {"/project/.env": f"GOOGLE_GEMINI_BASE_URL={ELSEWHERE}"}
    assert set_up("gemini", dotenv, GEMINI_API_KEY=KEY).url is None
    trusted = {"/home/.gemini/trustedFolders.json": {"/project": "TRUST_FOLDER"}}
    assert set_up("gemini", dotenv | trusted, GEMINI_API_KEY=KEY).url == ELSEWHERE


def test_a_key_that_the_user_has_declined_leaves_the_subscription_in_use():
    state = {"/home/.claude.json": {"oauthAccount": {}, "customApiKeyResponses": {"rejected": [KEY[-20:]]}}}
    interactive, headless = (set_up(line, state, ANTHROPIC_API_KEY=KEY) for line in ("claude", "claude -p go"))
    assert (interactive.key, interactive.has_login, headless.key.value, headless.has_login) == (None, True, KEY, False)


@pytest.mark.parametrize(
    ("line", "files", "env", "url"),
    [
        ("claude", {}, VERTEX, "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5"),
        (
            "claude",
            {},
            VERTEX | {"CLOUD_ML_REGION": "global"},
            "https://aiplatform.googleapis.com/v1/projects/p/locations/global",
        ),
        (
            "claude",
            {},
            VERTEX | {"CLOUD_ML_REGION": "eu"},
            "https://aiplatform.eu.rep.googleapis.com/v1/projects/p/locations/eu",
        ),
        (
            "claude",
            {},
            {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_RESOURCE": "ours"},
            "https://ours.services.ai.azure.com/anthropic",
        ),
        (
            "codex",
            {"/home/.codex/auth.json": {"tokens": {"access_token": KEY}}},
            {},
            "https://chatgpt.com/backend-api/codex",
        ),
        ("codex", {}, {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": ELSEWHERE}, ELSEWHERE),
        ("codex", {"/project/.codex/config.toml": f'openai_base_url = "{ELSEWHERE}"'}, {"CODEX_API_KEY": KEY}, None),
    ],
)
def test_the_url_is_the_one_that_the_agent_would_use(line, files, env, url):
    assert set_up(line, files, **env).url == url


@pytest.mark.parametrize(
    ("line", "files", "env", "words"),
    [
        (
            "gemini",
            {"/home/.gemini/settings.json": {"security": {"auth": {"selectedType": "oauth-personal"}}}},
            {},
            "terms forbid",
        ),
        ("gemini", {}, {"GOOGLE_GENAI_USE_GCA": "true"}, "terms forbid"),
        ("gemini", {}, {"GOOGLE_GENAI_USE_VERTEXAI": "true"}, "GOOGLE_CLOUD_PROJECT"),
        ("claude", {}, {"CLAUDE_CODE_USE_MANTLE": "1"}, "CLAUDE_CODE_USE_MANTLE in the agent's environment"),
        ("claude", {}, VERTEX | {"VERTEX_REGION_CLAUDE_4_5_HAIKU": "europe-west1"}, "one region"),
        ("codex -c model_provider=amazon-bedrock", {}, {}, "model_provider in the agent's command"),
    ],
)
def test_a_set_up_that_cannot_be_followed_is_refused_by_its_setting(line, files, env, words):
    with pytest.raises(Unmeterable, match=words):
        set_up(line, files, **env)
