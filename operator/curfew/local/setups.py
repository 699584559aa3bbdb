"""Reads how the coding agents are set up on this machine, and makes a provider of that."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

from curfew.api.codes import PresetName
from curfew.api.resources.run import SharedSpec
from curfew.local.environments import RunFailure
from curfew.rules.agents.base import Invocation, Settings
from curfew.rules.agents.claude_code import ClaudeCodeSettings
from curfew.rules.agents.codex import CodexSettings
from curfew.rules.agents.gemini_cli import GeminiCLISettings
from curfew.rules.agents.setup import Credential, Setup, Unmeterable
from curfew.rules.spec.keys import shell_source

_SETTINGS: dict[PresetName, type[Settings]] = {
    PresetName.CLAUDE_CODE: ClaudeCodeSettings,
    PresetName.CODEX: CodexSettings,
    PresetName.GEMINI_CLI: GeminiCLISettings,
}
# What may stand before the agent: a launcher, an option, a duration or a variable.
_BEFORE_THE_AGENT = re.compile(r"env|nice|nohup|time|timeout|stdbuf|caffeinate|-.*|[\d.]+[smhd]?|\w+=.*", re.DOTALL)
_AWS_KEYS = {
    "accessKeyID": "AWS_ACCESS_KEY_ID",
    "secretAccessKey": "AWS_SECRET_ACCESS_KEY",
    "sessionToken": "AWS_SESSION_TOKEN",
}


def preset_of(command: Sequence[str]) -> PresetName | None:
    names = (word if "=" in word else PurePath(word).name for word in command)
    program = next((name for name in names if not _BEFORE_THE_AGENT.fullmatch(name)), None)
    return next((preset for preset, settings in _SETTINGS.items() if settings.program == program), None)


def read_setup(preset: PresetName, command: Sequence[str], shell: Mapping[str, str]) -> Setup:
    """Raises Unmeterable."""
    settings = _SETTINGS[preset](Invocation(command, shell, Path.cwd()))
    texts = {path: text for path in settings.paths() if (text := _read(path)) is not None}
    for path, text in texts.items():
        if problem := settings.problem_with(text):
            raise Unmeterable(f"{path} cannot be read, and may say where the model calls go: {problem}; mend it")
    settings.read(texts)
    return settings.setup(_read)


def logins(specs: Iterable[SharedSpec], command: Sequence[str], shell: Mapping[str, str]) -> frozenset[PresetName]:
    """Those of the specs' agents that bring credentials of their own."""
    found = set()
    for preset in {spec.agent.preset for spec in specs if spec.agent and spec.agent.preset}:
        with suppress(Unmeterable, FileNotFoundError):
            found |= {preset} if read_setup(preset, command, shell).has_login else set()
    return frozenset(found)


def provider_of(setup: Setup) -> tuple[dict[str, Any], dict[str, str]]:
    """Its entry for `modelProviders`, and the variables that stand for its Secrets. Raises RunFailure."""
    secrets: dict[str, str] = {}

    def source(credential: Credential) -> dict[str, Any]:
        secrets[credential.variable] = credential.value
        return shell_source(credential.variable, is_bearer=credential.is_bearer)

    entry: dict[str, Any] = {
        "name": setup.name,
        "api": setup.api.value,
        "url": setup.url,
        "apiKey": setup.key and source(setup.key),
        "headers": [{"name": name, "valueFrom": source(one)} for name, one in setup.headers.items()],
        "unpriced": "Estimate",
    }
    if setup.aws is not None:
        region, keys = _aws_identity(setup.aws)
        given = zip(_AWS_KEYS.items(), keys, strict=True)
        entry["aws"] = {"region": region} | {
            field: source(Credential(name, key)) for (field, name), key in given if key
        }
    return {field: value for field, value in entry.items() if value}, secrets


def _aws_identity(variables: Mapping[str, str]) -> tuple[str, Sequence[str | None]]:
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session

    keys = [variables.get(name) for name in _AWS_KEYS.values()]
    try:
        session = Session(profile=variables.get("AWS_PROFILE"))
        region = variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION")
        region = region or session.get_config_variable("region") or "us-east-1"
        if not all(keys[:2]) and (found := session.get_credentials()):
            keys = list(found.get_frozen_credentials()[:3])
    except (BotoCoreError, ClientError) as error:
        raise RunFailure(f"the agent is set up for Bedrock, but AWS gives no credentials: {error}") from error
    if not all(keys[:2]):
        raise RunFailure("the agent is set up for Bedrock, but has no credentials for AWS; sign in, or set AWS_PROFILE")
    return region, keys


def _read(path: PurePath) -> str | None:
    return os.fsdecode(Path(path).read_bytes()) if os.path.isfile(path) and os.access(path, os.R_OK) else None
