"""What each preset makes of the way that its agent is set up. The real agents obey it in e2e/interop."""

import json
import os
import subprocess
from pathlib import Path, PurePath

import pytest

from curfew.gateway.agent.presets.claude_code import ClaudeCode
from curfew.gateway.agent.presets.codex import Codex
from curfew.gateway.agent.presets.gemini_cli import GeminiCLI
from curfew.rules.agents import APIS
from curfew.rules.agents.base import Invocation
from curfew.rules.agents.setup import Unmeterable
from tests.support.client import has
from tests.support.manifests import plan

OURS, OTHER = "https://proxy.example.com", "https://user:secret@other.example.com"
URL = "ANTHROPIC_BASE_URL"
HOME, PROJECT = "/home/.claude/settings.json", "/project/.claude/settings.json"


def provider(api):
    return {"name": api.lower(), "api": api, "url": OURS}


def pin(kind, command, files=(), env=(), apis=None, folder=Path("/agent")):
    providers = [provider(api) for api in apis or APIS[kind.__name__][:1]]
    made = plan(agent_field={"preset": kind.__name__}, modelProviders=providers)
    preset = kind(made, folder, "127.0.0.1:1")
    settings = preset.settings(Invocation(command.split(), {"HOME": "/home", **dict(env)}, PurePath("/project")))
    texts = {path: text if isinstance(text, str) else json.dumps(text) for path, text in dict(files).items()}
    settings.read({PurePath(path): text for path, text in texts.items()})
    return preset.pin(settings)


def told(made):
    return list(map(str, made.overridden))


def test_only_the_setting_that_would_have_won_is_told_of_and_never_its_value():
    files = {HOME: {"env": {URL: OURS}}, PROJECT: {"env": {URL: OTHER}}}
    assert told(pin(ClaudeCode, "claude", files)) == [f"env.{URL} in {PROJECT}"]
    assert told(pin(ClaudeCode, "claude --setting-sources user", files)) == []
    assert told(pin(ClaudeCode, "claude", env={f"CURFEW_REPLACED_{URL}": OTHER})) == [
        f"{URL} in the agent's environment"
    ]


@pytest.mark.parametrize("text", ["", "{", "[]", '{"env": 7}', '{"env": {"CLAUDE_CODE_USE_VERTEX": "0"}}', "[" * 9999])
def test_claude_code_is_pinned_whatever_its_settings_hold(text):
    made = pin(ClaudeCode, "claude", {HOME: text})
    assert has(made.env, CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST="1", CLAUDE_CODE_USE_VERTEX=None)
    assert told(made) == []


def test_claude_code_stays_on_bedrock_where_the_run_has_it():
    files = {HOME: {"env": {"CLAUDE_CODE_USE_BEDROCK": True}}}
    made = pin(ClaudeCode, "claude", files, apis=["Anthropic", "Bedrock"])
    assert (made.env["CLAUDE_CODE_USE_BEDROCK"], told(made)) == ("1", [])
    assert pin(ClaudeCode, "claude", apis=["Anthropic", "Bedrock"]).env["CLAUDE_CODE_USE_BEDROCK"] is None
    assert pin(ClaudeCode, "claude", apis=["Bedrock"]).env["CLAUDE_CODE_USE_BEDROCK"] == "1"


@pytest.mark.parametrize(("url", "headers"), [(OURS, "Token: secret"), (OTHER, None)])
def test_the_users_headers_go_only_to_the_server_that_they_were_written_for(url, headers):
    env = {URL: url, "ANTHROPIC_CUSTOM_HEADERS": "Token: secret", "ANTHROPIC_MODEL": "opus", "ANTHROPIC_MODEL;x": ""}
    made = pin(ClaudeCode, "claude", {HOME: {"env": env}})
    assert has(made.env, ANTHROPIC_CUSTOM_HEADERS=headers, ANTHROPIC_MODEL="opus")
    assert "ANTHROPIC_MODEL;x" not in made.env


def test_commands_keep_the_users_cloud_and_proxy_but_get_no_key_or_route_of_a_model():
    kept = {"AWS_PROFILE": "it's $mine", "https_proxy": OTHER}
    gone = dict.fromkeys(("GOOGLE_API_KEY", "AWS_BEARER_TOKEN_BEDROCK", "ANTHROPIC_API_KEY", URL), "secret-key")
    line = pin(ClaudeCode, "claude", {PROJECT: {"env": kept | gone}}).env["CURFEW_FOR_COMMANDS"]
    shown = subprocess.check_output(["/bin/sh", "-c", f"{line}; /usr/bin/env"], env={}, text=True)
    assert all(f"{name}={value}\n" in shown for name, value in kept.items()) and "secret-key" not in shown


def test_claude_code_itself_keeps_the_users_proxy_and_takes_none_from_a_project():
    made = pin(ClaudeCode, "claude", {HOME: {"env": {"HTTPS_PROXY": OURS}}, PROJECT: {"env": {"HTTP_PROXY": OTHER}}})
    assert made.env["HTTPS_PROXY"] == OURS and "HTTP_PROXY" not in made.env


@pytest.mark.parametrize("flag", ["-c model_provider=own", "-cmodel_provider=own", "--config=model_provider='own'"])
def test_codex_gets_the_runs_provider_after_the_users(flag, tmp_path):
    made = pin(Codex, f"timeout 9 codex exec {flag}")
    assert told(made) == ["model_provider in the agent's command"]
    (tmp_path / "codex").write_text('#!/bin/sh\nprintf "%s\\n" "$@"')
    (tmp_path / "codex").chmod(0o755)
    command = ["/bin/sh", "-c", made.files["bin/codex"], "codex", "exec", *flag.split(), "fix model_provider"]
    *flags, prompt = subprocess.check_output(command, env={"PATH": str(tmp_path)}, text=True).splitlines()
    assert [word for word in flags if "model_provider=" in word][-1] == 'model_provider="curfew"'
    assert prompt == "fix model_provider"


def test_a_provider_of_codexs_own_is_not_told_of_where_it_is_the_runs():
    config = 'model_provider = "own"\n[model_providers.own]\nbase_url = "{}/v1"'
    assert told(pin(Codex, "codex", {"/home/.codex/config.toml": config.format(OURS)})) == []
    assert told(pin(Codex, "codex", {"/home/.codex/config.toml": config.format(OTHER)})) != []


LOGIN = '{"url": "//", /* "a" */ "security": {"auth": {"selectedType": "oauth-personal"}}} // mine'


@pytest.mark.parametrize(
    ("kind", "command", "text", "words"),
    [
        (ClaudeCode, "claude --cloud task", "", "--cloud in the agent's command"),
        (Codex, "codex exec --oss", "", "--oss in the agent's command"),
        (Codex, "codex cloud exec", "", "write `codex exec`"),
        (Codex, "npx -y @openai/codex@latest exec", "", "install it"),
        (
            GeminiCLI,
            "gemini",
            LOGIN,
            'selectedType in /project/.gemini/settings.json is "oauth-personal".*"gemini-api-key"',
        ),
        (GeminiCLI, "gemini", "\ufeff" + LOGIN.replace(",", ",\r\n"), "oauth-personal"),
    ],
)
def test_what_cannot_be_pinned_is_refused_with_the_setting_its_place_and_the_remedy(kind, command, text, words):
    with pytest.raises(Unmeterable, match=words):
        pin(kind, command, {"/project/.gemini/settings.json": text})


def test_the_words_of_a_prompt_are_no_flags():
    assert told(pin(Codex, "codex exec -- --oss -c model_provider=own")) == []


async def test_the_launcher_passes_any_text_on_unchanged_and_tells_of_a_setting_once(start_gateway, launch, tmp_path):
    gateway = await start_gateway(agent_field={"preset": "ClaudeCode"}, modelProviders=[provider("Anthropic")])
    home, model = tmp_path / "it's my $HOME", "$(touch made) 'é'\n"
    (home / ".claude").mkdir(parents=True)
    (home / ".claude/settings.json").write_text(json.dumps({"env": {URL: OTHER, "ANTHROPIC_MODEL": model}}))
    words = ["", "3:a,\n\n", "`touch made` \"$HOME\" 'é'", os.fsdecode(b"\xff")]

    for _ in range(2):
        started = launch(gateway, "claude", *words, HOME=str(home), LANG="C.UTF-8")

    assert (started.words, started.env["ANTHROPIC_MODEL"]) == (words, model)
    assert not any(name.startswith("curfew_") or name == "LC_ALL" for name in started.env)
    [warning] = (await gateway.state())["warnings"]
    assert f"env.{URL} in {home}/.claude/settings.json" in warning["message"] and "secret" not in gateway.log()


async def test_an_agent_with_no_provider_is_not_started_under_a_limit_on_dollars(start_gateway, launch):
    spec = {"budget": {"costUSD": 1}, "modelProviders": [provider("OpenAI")]}
    gateway = await start_gateway(agent_field={"preset": "ClaudeCode"}, **spec)
    with pytest.raises(subprocess.CalledProcessError) as refused:
        launch(gateway, "claude")
    assert (refused.value.returncode, refused.value.stdout) == (125, b"")
    cause = (await gateway.state())["cause"]
    assert cause["reason"] == "Rejected" and "add one with `api: Anthropic`" in cause["message"]
