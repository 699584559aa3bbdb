"""Codex reads no settings from the environment, so a script of its name, first on the PATH, passes them as flags."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from shlex import quote
from typing import Any

import msgspec

from curfew.gateway.agent.commands import CommandKey
from curfew.gateway.agent.presets.preset import NEVER, Input, Pin, Preset
from curfew.rules.agents.base import Invocation, Setting
from curfew.rules.agents.codex import CodexSettings
from curfew.rules.agents.setup import Unmeterable

_SCRIPT = """\
#!/bin/sh
# Of two flags the later wins, so Curfew's provider follows any of the user's.
before=
for word; do
  shift
  set -- "$@" "$word"
  case $before$word in -c*model_provider* | --config*model_provider*) set -- "$@" {route} ;; esac
  case $word in -c | --config) before=$word ;; *) before= ;; esac
done
IFS=:
for folder in {first} $PATH; do
  [ "$folder" != {bin} ] && [ -x "$folder/codex" ] && exec "$folder/codex" {route} {flags} "$@"
done
echo 'Curfew: the preset Codex needs codex on the PATH' >&2
exit 127
"""
# Each takes the model calls, or the whole agent, where no setting reaches.
_ELSEWHERE_FLAGS = ("--oss", "--remote")
_PACKAGE = re.compile(r"@openai/codex(@[^/ ]*)?|.*/codex\.js")
# How Codex answers a call that it could not make.
_NOT_RUN = re.compile(rb'"?(unsupported (custom tool )?call|failed to parse)')
# How it answers one that its rules, a hook or its user did not allow.
_DENIED = re.compile(rb"Rejected\(|rejected by user|blocked by PreToolUse hook")


class Codex(Preset):
    read_only = frozenset({"view_image", "list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"})
    plumbing = frozenset(f"{space}{name}" for space in ("", "functions.") for name in ("exec", "wait", "write_stdin"))
    conversations = "${CODEX_HOME:-$HOME/.codex}/sessions"
    hooks_need = "Start it as `codex`, by the PATH that it is given, and do not disable its hooks."
    wrapper_needs = "Codex must use bash, which it does where that is the user's login shell"
    pin_needs = "Start it as `codex`, by the PATH that it is given, and let no script or role choose its provider"

    def settings(self, invocation: Invocation) -> CodexSettings:
        return CodexSettings(invocation)

    def pin(self, settings: CodexSettings) -> Pin:
        pin, command, first = Pin(), list(settings.invocation.command), ""
        if self.provider:
            _refuse_what_flags_cannot_pin(settings)
            pin.overridden = self._own_route(settings)
        if (at := settings.position) is not None and "/" in command[at]:
            # Started by its path, it would miss the script.
            first = quote(str((settings.invocation.folder / command[at]).parent))
            pin.command = [*command[:at], str(self.folder / "bin/codex"), *command[at + 1 :]]
        route, flags = _as_flags(self._route(settings)), _as_flags(self._tools(settings))
        pin.files["bin/codex"] = _SCRIPT.format(first=first, bin=self.path("bin"), route=route, flags=flags)
        return pin

    def _own_route(self, settings: CodexSettings) -> list[Setting]:
        chosen = settings.route("model_provider")
        if not chosen or chosen.value == "openai":
            url = settings.route("openai_base_url")
            return [url] if url and self.is_elsewhere(url.value) else []
        url = settings.route("model_providers", str(chosen.value), "base_url")
        return [] if url and not self.is_elsewhere(url.value) else [chosen]

    def files(self) -> dict[str, str]:
        return {"bash-env": self.bash_env("$CODEX_TOOL_CALL_ID", "<$CODEX_TOOL_CALL_ID>")}

    def launch(self) -> Iterator[str]:
        yield f"export PATH={self.path('bin')}:$PATH CURFEW_BASH_ENV=$BASH_ENV"

    def command_key(self, hook: Input, command: str) -> CommandKey:
        return CommandKey("", f"<{hook.tool_use_id}>")

    def was_denied(self, result: bytes, *, is_error: bool) -> bool:
        return bool(_DENIED.search(result))

    def is_served_by_the_gateway(self, tool: str) -> bool:
        names = (name.replace("-", "_") for server in self.servers for name in (server, _other_name(server)))
        return any(tool.startswith(f"mcp__{name}__") for name in names)

    def is_made_by_a_script(self, id: str) -> bool:
        return id.startswith("exec-")

    def has_run(self, tool: str, result: bytes, *, is_error: bool) -> bool:
        return super().has_run(tool, result, is_error=is_error) and not _NOT_RUN.match(result)

    def _route(self, settings: CodexSettings) -> Iterator[tuple[str, Any]]:
        if self.provider and (url := self.variables.get("OPENAI_BASE_URL")):
            ours: dict[str, Any] = {"name": "Curfew", "base_url": url, "stream_idle_timeout_ms": NEVER * 1000}
            if self.provider.passes_login:
                helper = settings.own_provider().get("auth")
                ours |= {"auth": helper} if helper else {"requires_openai_auth": True}
            yield "model_provider", "curfew"
            yield "model_providers.curfew", ours

    def _tools(self, settings: CodexSettings) -> Iterator[tuple[str, Any]]:
        for name, url in self.servers.items():
            if own := [one.value for one in settings.find_all("mcp_servers", name) if isinstance(one.value, dict)]:
                # Codex would merge the two entries. So the user's is switched off, by one that is valid alone too.
                kind = "command" if any("command" in entry for entry in own) else "url"
                yield f"mcp_servers.{name}", {"enabled": False, kind: "false" if kind == "command" else url}
            clocks = {"startup_timeout_sec": NEVER, "tool_timeout_sec": NEVER}
            ours = {"url": url, "default_tools_approval_mode": "approve", **clocks}
            yield f"mcp_servers.{_other_name(name) if own else name}", ours
        yield "shell_environment_policy.set.BASH_ENV", str(self.folder / "bash-env")
        # In Codex's sandbox a first-level bash believes that sshd has started it, and skips BASH_ENV.
        yield "shell_environment_policy.set.SHLVL", "1"
        trust = {}
        for event in (self.prompt, self.gate, self.permission_prompt, *self.results, self.finish):
            timeout = NEVER if event == self.gate else 30
            hook = {"type": "command", "command": self.hook_command(event), "timeout": timeout, "async": False}
            yield f"hooks.{event}", [{"hooks": [hook]}]
            # Trusted one by one: the flag that trusts all would let a repository's hooks run too.
            label = re.sub("(?<=.)([A-Z])", r"_\1", event).lower()
            trust[f"/<session-flags>/config.toml:{label}:0:0"] = {"trusted_hash": _hash(label, hook)}
        yield "hooks.state", trust


def _refuse_what_flags_cannot_pin(settings: CodexSettings) -> None:
    command = settings.invocation.command
    if flag := next(filter(settings.has_flag, _ELSEWHERE_FLAGS), None):
        raise Unmeterable(
            f"{flag} in the agent's command takes its model calls around the gateway; leave it out, and give a "
            "provider in spec.modelProviders that server's url"
        )
    if settings.arguments[:1] == ["cloud"]:
        raise Unmeterable("cloud in the agent's command runs it on another machine, unmetered; write `codex exec`")
    is_fetched = any(PurePath(word).name in ("npx", "bunx", "pnpx") for word in command[:1])
    packages = (word for word in command if _PACKAGE.fullmatch(word) or (is_fetched and word == "codex"))
    if package := next(packages, None):
        raise Unmeterable(
            f"{package} in the agent's command starts Codex without Curfew's flags, unmetered; install it, and write "
            "`codex`"
        )


def _other_name(server: str) -> str:
    """For one of the run's servers, where the user has one of its name."""
    return f"curfew_{server}"


def _hash(event: str, hook: dict[str, Any]) -> str:
    identity = msgspec.json.encode({"event_name": event, "hooks": [hook]}, order="sorted")
    return f"sha256:{hashlib.sha256(identity).hexdigest()}"


def _as_flags(settings: Iterable[tuple[str, Any]]) -> str:
    return " ".join(f"-c {quote(f'{key}={_toml(value)}')}" for key, value in settings)


def _toml(value: object) -> str:
    """An inline value, which is JSON but for its equals signs."""
    return json.dumps(value, separators=(",", "="), ensure_ascii=False)
