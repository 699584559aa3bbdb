"""Codex reads no settings from the environment, so a script of its name, first on the PATH, passes them as flags."""

import hashlib
import json
import re
from collections.abc import Iterator
from shlex import quote
from typing import Any

import msgspec

from curfew.gateway.agent.presets.preset import NEVER, Input, Preset
from curfew.rules.spec.environment import agent_environment

_SCRIPT = """\
#!/bin/sh
IFS=:
for folder in $PATH; do
  [ "$folder" != {bin} ] && [ -x "$folder/codex" ] && exec "$folder/codex" {flags} "$@"
done
echo 'Curfew: the preset Codex needs codex on the PATH' >&2
exit 127
"""
# How Codex answers a call that it could not make.
_NOT_RUN = re.compile(rb'"?(unsupported (custom tool )?call|failed to parse)')


class Codex(Preset):
    read_only = frozenset({"view_image", "list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"})
    plumbing = frozenset(f"{space}{name}" for space in ("", "functions.") for name in ("exec", "wait", "write_stdin"))
    hooks_need = "Start it as `codex`, by the PATH that it is given, and do not disable its hooks."
    wrapper_needs = "Codex must use bash, which it does where that is the user's login shell"

    def files(self) -> dict[str, str]:
        flags = " ".join(f"-c {quote(f'{key}={_toml(value)}')}" for key, value in self._settings())
        return {
            "bin/codex": _SCRIPT.format(bin=self.path("bin"), flags=flags),
            "bash-env": self.bash_env("$CODEX_TOOL_CALL_ID", "<$CODEX_TOOL_CALL_ID>"),
        }

    def launch(self) -> Iterator[str]:
        yield f"export PATH={self.path('bin')}:$PATH CURFEW_BASH_ENV=$BASH_ENV"

    def command_key(self, hook: Input, command: str) -> str:
        return f"<{hook.tool_use_id}>"

    def is_served_by_the_gateway(self, tool: str) -> bool:
        return any(tool.startswith(f"mcp__{server.replace('-', '_')}__") for server in self.servers)

    def has_run(self, tool: str, result: bytes, *, is_error: bool) -> bool:
        return super().has_run(tool, result, is_error=is_error) and not _NOT_RUN.match(result)

    def _settings(self) -> Iterator[tuple[str, Any]]:
        if url := agent_environment(self.plan, self.address).get("OPENAI_BASE_URL"):
            yield "model_provider", "curfew"
            yield "model_providers.curfew", {"name": "Curfew", "base_url": url, "stream_idle_timeout_ms": NEVER * 1000}
        for name, url in self.servers.items():
            clocks = {"startup_timeout_sec": NEVER, "tool_timeout_sec": NEVER}
            yield f"mcp_servers.{name}", {"url": url, "default_tools_approval_mode": "approve", **clocks}
        yield "shell_environment_policy.set.BASH_ENV", str(self.folder / "bash-env")
        # In Codex's sandbox a first-level bash believes that sshd has started it, and skips BASH_ENV.
        yield "shell_environment_policy.set.SHLVL", "1"
        trust = {}
        for event in ("UserPromptSubmit", self.gate, *self.results, self.finish):
            timeout = NEVER if event == self.gate else 30
            hook = {"type": "command", "command": self.hook_command(event), "timeout": timeout, "async": False}
            yield f"hooks.{event}", [{"hooks": [hook]}]
            # Trusted one by one: the flag that trusts all would let a repository's hooks run too.
            label = re.sub("(?<=.)([A-Z])", r"_\1", event).lower()
            trust[f"/<session-flags>/config.toml:{label}:0:0"] = {"trusted_hash": _hash(label, hook)}
        yield "hooks.state", trust


def _hash(event: str, hook: dict[str, Any]) -> str:
    identity = msgspec.json.encode({"event_name": event, "hooks": [hook]}, order="sorted")
    return f"sha256:{hashlib.sha256(identity).hexdigest()}"


def _toml(value: object) -> str:
    """An inline value, which is JSON but for its equals signs."""
    return json.dumps(value, separators=(",", "="), ensure_ascii=False)
