"""`curfew run` with flags, and with no file."""

import asyncio
import json
import subprocess
import sys

import pytest
import yaml

from curfew.local.setups import preset_of
from tests.local.runs import listed
from tests.support.manifests import BARE_ENV, CURFEW, manifest, own_folders, write_manifest
from tests.support.provider import GPT, KEY, MockProvider

SECRET = "a-made-up-secret-of-some-length"
GROUP = {"apiVersion": "curfew.dev/v1alpha1"}


@pytest.fixture
def curfew(tmp_path):
    def run(*arguments, **env):
        env = BARE_ENV | own_folders(tmp_path) | {"HOME": str(tmp_path)} | env
        return subprocess.run([*CURFEW, *arguments], env=env, cwd=tmp_path, capture_output=True, text=True)

    return run


def printed(curfew, *arguments, **env):
    result = curfew("run", "--print-manifest", *arguments, **env)
    assert result.returncode == 0, result.stderr
    return yaml.safe_load(result.stdout)


def test_with_no_flags_the_limits_are_five_dollars_and_an_hour_and_one_line_says_so(curfew, tmp_path):
    result = curfew("run", "--", "sh", "-c", "exit 3")
    assert result.returncode == 3 and result.stderr.count("the limits are $5.00 and 1h") == 1
    assert "only time is limited" in result.stderr
    assert "sh-" in json.dumps(listed(tmp_path))
    result = curfew("run", "--timeout", "1s", "--cost", "1", "--name", "nap", "--", "sleep", "600")
    assert result.returncode == 124 and "nap: Stopped: DeadlineExceeded" in result.stderr
    assert "the limits are" not in result.stderr


async def test_any_command_gets_a_provider_for_a_key_in_its_shell(curfew, tmp_path):
    program = f"""
import json, os, urllib.request
body = json.dumps({{"model": "{GPT}", "messages": []}}).encode()
urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
print(os.environ["OPENAI_API_KEY"])
"""
    async with MockProvider() as mock:
        env = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{mock.url}/v1"}
        result = await asyncio.to_thread(
            curfew, "run", "--status", "status", "--", sys.executable, "-c", program, **env
        )
    assert result.returncode == 0 and KEY not in result.stdout, result.stderr
    assert json.loads((tmp_path / "status").read_text())["usage"]["costUSD"] == float(mock.cost_usd) > 0


def test_flags_override_a_manifest_which_needs_no_template_beside_a_command(curfew, tmp_path):
    document = manifest(budget={"wrapUp": "2m", "costUSD": 9, "toolCalls": 7})
    del document["spec"]["template"]
    file = write_manifest(tmp_path / "run.yaml", document)
    run = printed(curfew, file, "--cost", "$0.50", "--tokens", "200k", "--timeout", "1m", "--name", "b", "--", "true")
    assert run["metadata"]["name"] == "b"
    assert run["spec"]["budget"] == {"timeout": "1m", "wrapUp": "6s", "costUSD": 0.5, "tokens": 200_000, "toolCalls": 7}
    assert curfew("run", file, "--", "true").returncode == 0
    assert "spec.template: is required" in curfew("run", file).stderr


def test_the_defaults_give_way_to_a_policy(curfew, tmp_path):
    limits = {"max": {"budget": {"costUSD": 2, "timeout": "3h"}, "toolTimeout": "1m"}}
    policy = GROUP | {"kind": "AgentRunPolicy", "metadata": {"name": "mine"}, "spec": limits}
    file = write_manifest(tmp_path / "policy.yaml", policy)
    assert "the limits are $2.00 and 1h" in curfew("run", file, "--", "true").stderr
    assert "timeout" not in printed(curfew, file, "--", "claude")["spec"]["agent"]
    assert "over the maximum" in curfew("run", file, "--cost", "3", "--", "true").stderr


@pytest.mark.parametrize(
    ("command", "env", "files"),
    [
        (["claude", "--settings", json.dumps({"env": {"ANTHROPIC_AUTH_TOKEN": SECRET}})], {}, {}),
        (["claude", "-p", "Costs $(5)?"], {}, {".claude/.credentials.json": json.dumps({"token": SECRET})}),
        (["claude"], {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_BEARER_TOKEN_BEDROCK": SECRET}, {}),
        (
            ["codex", "exec"],
            {},
            {
                ".codex/config.toml": f"""model_provider = "own"
                [model_providers.own]
                base_url = "http://127.0.0.1:1/v1"
                experimental_bearer_token = "{SECRET}"
                http_headers.X-Key = "{SECRET}"
                query_params.key = "{SECRET}"
                """
            },
        ),
        (["gemini"], {}, {".env": f"GEMINI_API_KEY={SECRET}"}),
        (["python", "agent.py"], {"OPENAI_API_KEY": SECRET}, {}),
    ],
)
def test_the_printed_manifest_passes_check_and_holds_no_secret(curfew, tmp_path, command, env, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    text = curfew("run", "--print-manifest", "--", *command, **env).stdout
    (tmp_path / "run.yaml").write_text(text)
    checked = curfew("check", "run.yaml")
    assert (checked.returncode, checked.stderr) == (0, "") and SECRET not in text
    [provider] = yaml.safe_load(text)["spec"]["modelProviders"]
    assert "secretKeyRef" in json.dumps(provider) and "# kubectl create secret" in text
    assert not listed(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ([], "Give a command"),
        (["claude", "-p", "Hello"], "A command goes after --"),
        (["sleep", "1"], "put -- before a command"),
        (["--cost", "five", "--", "true"], "dollars such as 2.50"),
        (["--name", "Not a name", "--", "true"], "metadata.name"),
        (["--", "codex"], "set CODEX_API_KEY"),
    ],
)
def test_a_mistake_is_answered_with_what_to_write(curfew, arguments, advice):
    result = curfew("run", *arguments)
    assert result.returncode == 125 and advice in result.stderr and "Traceback" not in result.stderr


def test_settings_that_cannot_be_read_are_not_taken_for_none(curfew, tmp_path):
    (tmp_path / "own.json").write_text('{"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1",}}')
    result = curfew("run", "--print-manifest", "--", "claude", "--settings", "own.json")
    assert result.returncode == 125 and "own.json cannot be read" in result.stderr and "line 1" in result.stderr


@pytest.mark.parametrize(
    ("line", "preset"),
    [
        ("/opt/bin/claude -p go", "ClaudeCode"),
        ("timeout -k 5 30m env A=/b codex exec", "Codex"),
        ("gemini", "GeminiCLI"),
        ("grep claude notes", None),
        ("env", None),
    ],
)
def test_the_preset_follows_from_the_command(line, preset):
    assert preset_of(line.split()) == preset
