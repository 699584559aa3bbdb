"""Claude Code gets a plugin, which adds to the user's own settings and takes nothing from them."""

import json
import math
import re
from collections.abc import Collection, Iterator
from shlex import join, quote
from typing import Any
from urllib.parse import urlsplit

from curfew.api.codes import ModelAPI
from curfew.api.wire.plan import ProviderPlan
from curfew.gateway.agent.commands import CommandKey
from curfew.gateway.agent.presets.preset import (
    HOOKS_PATH,
    NEVER,
    After,
    Input,
    Pin,
    Preset,
    specific_output,
)
from curfew.rules.agents.base import IN_THE_SHELL, Invocation
from curfew.rules.agents.claude_code import (
    BEDROCK,
    CLOUDS,
    FOUNDRY,
    SETTINGS_FLAG,
    USE,
    VERTEX,
    ClaudeCodeSettings,
    skip_auth,
)
from curfew.rules.agents.setup import Unmeterable
from curfew.rules.call.tool_entries import longest_shell_timeout
from curfew.rules.spec.environment import DEFAULTED_VARIABLES, provider_variables

# It is handed the command lines of hooks and stdio servers too. A tool's ends by noting its working folder.
_SHELL_PREFIX = """\
#!/bin/sh
eval "$CURFEW_FOR_COMMANDS"
case $1 in
  *' && eval '*' && pwd -P >| '*) exec bash -p {shell} "$1" {tools_shell} "$1" ;;
  *) exec {others_shell} "$1" ;;
esac
"""
_PREFIX_VARIABLE = "CLAUDE_CODE_SHELL_PREFIX"
# The pin makes Claude Code skip these in its settings too, although they choose no server.
_MODEL_CHOICE = re.compile(r"ANTHROPIC_\w*MODEL\w*|CLAUDE_CODE_SUBAGENT_MODEL", re.ASCII)
# And these, which the agent's commands need, as for S3.
_CLOUD = re.compile(r"(AWS|AZURE|GOOGLE|GCLOUD|CLOUDSDK|CLOUD_ML)_\w+", re.ASCII)
_NETWORK = re.compile(r"(?i:(HTTPS?|ALL)_PROXY)|\w*(CA_CERTS|CA_BUNDLE)|SSL_CERT_\w+", re.ASCII)
_MODEL_KEY = re.compile(r".*(API_KEY|BEDROCK).*")
_ELSEWHERE_FLAGS = ("--cloud", "--remote")
_OWN_CLOCKS = (
    "API_TIMEOUT_MS",
    "CLAUDE_STREAM_IDLE_TIMEOUT_MS",
    "MCP_TIMEOUT",
    "MCP_TOOL_TIMEOUT",
    "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT",
)
# Curfew's clock must fire first, and its wrapper needs a moment to end the command.
_SHELL_MARGIN = 10


class ClaudeCode(Preset):
    results = ("PostToolUse", "PostToolUseFailure")
    background_flag, job_tools = "run_in_background", frozenset({"Monitor"})
    read_only = frozenset({"Read", "Glob", "Grep", "ToolSearch", "WebFetch", "WebSearch"})
    conversations = "${CLAUDE_CONFIG_DIR:-$HOME/.claude}/projects"
    hooks_need = "Do not pass --bare or --safe-mode, or set disableAllHooks."
    wrapper_needs = (
        "with a CLAUDE_CODE_SHELL_PREFIX in Claude Code's settings, start `claude` directly, not by a script"
    )
    pin_needs = "Let no script change the ANTHROPIC_* and CLAUDE_CODE_* variables that Curfew sets"

    def settings(self, invocation: Invocation) -> ClaudeCodeSettings:
        return ClaudeCodeSettings(invocation)

    def pin(self, settings: ClaudeCodeSettings) -> Pin:
        self.is_resuming |= any(map(settings.has_flag, ("--resume", "-r", "--continue", "-c")))
        pin, above_settings = Pin(), dict[str, str]()
        if self.provider:
            above_settings |= self._pin_route(settings, pin)
        if (own := settings.find("env", _PREFIX_VARIABLE)) and own.value:
            pin.files["shell-prefix"] = self._shell_prefix(str(own.value))
        if own and own.place != IN_THE_SHELL:
            above_settings[_PREFIX_VARIABLE] = str(self.folder / "shell-prefix")
        if above_settings and settings.position is not None:
            self._outrank_settings(settings, pin, above_settings)
        return pin

    def _pin_route(self, settings: ClaudeCodeSettings, pin: Pin) -> dict[str, str]:
        """Returns the variables that must beat those in its settings."""
        if flag := next(filter(settings.has_flag, _ELSEWHERE_FLAGS), None):
            raise Unmeterable(f"{flag} in the agent's command runs it on another machine, unmetered; leave it out")
        clouds = settings.clouds()
        chosen = (one for one in self.plan.providers if one.api in self.apis and self._cloud_of(one, clouds) in clouds)
        self.provider = next(chosen, self.provider)
        assert self.provider
        cloud = self._cloud_of(self.provider, clouds)
        clouds.pop(cloud, None)
        url = f"ANTHROPIC_{cloud.removeprefix(USE)}_BASE_URL" if cloud else "ANTHROPIC_BASE_URL"
        pin.overridden = [*clouds.values(), *self.overridden_url(settings, url)]
        if socket := settings.find("env", "ANTHROPIC_UNIX_SOCKET"):
            pin.overridden.append(socket)
        variables = self._variables_of(self.provider)
        pin.env |= dict.fromkeys((*CLOUDS, "ANTHROPIC_UNIX_SOCKET", "ANTHROPIC_FOUNDRY_RESOURCE"))
        pin.env |= {name: value for name, value in variables.items() if name.endswith("_URL")}
        pin.env |= {cloud: "1"} if cloud else {}
        if self.provider.passes_login and settings.position is not None:
            # Its settings may hold the key helper, so they stay in force but for the route.
            return {name: value or "" for name, value in pin.env.items() if value or settings.variable(name)}
        # With this, Claude Code takes no URL, cloud or credentials from any of its settings. The shell's are unset.
        pin.env["CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST"] = "1"
        if cloud and not self.provider.passes_login:
            pin.env[skip_auth(cloud)] = "1"
        elif placeholder := variables.get("ANTHROPIC_API_KEY"):
            # Its terminal interface would ask whether to use a key, but takes a token unasked.
            pin.env |= {"ANTHROPIC_API_KEY": None, "ANTHROPIC_AUTH_TOKEN": placeholder}
        kept = {name for name in settings.variables() if _MODEL_CHOICE.fullmatch(name)}
        # For its own WebFetch. A project's would take effect before the user has trusted it.
        kept |= {name for name in self._network_variables(settings) if not settings.is_projects(name)}
        # Headers may hold a secret, which is only for the server that they were written for.
        if pin.overridden:
            pin.env["ANTHROPIC_CUSTOM_HEADERS"] = None
        else:
            kept.add("ANTHROPIC_CUSTOM_HEADERS")
        pin.env |= {name: str(found.value) for name in sorted(kept) if (found := settings.find("env", name))}
        pin.env["CURFEW_FOR_COMMANDS"] = self._for_commands(settings)
        return {}

    def _network_variables(self, settings: ClaudeCodeSettings) -> list[str]:
        """Inside a fence, only Curfew's own are of any use."""
        return [name for name in settings.variables() if _NETWORK.fullmatch(name) and self.plan.network is None]

    def _variables_of(self, provider: ProviderPlan) -> dict[str, str]:
        return provider_variables(provider, f"http://{self.address}")

    def _cloud_of(self, provider: ProviderPlan, chosen: Collection[str]) -> str:
        """The variable that makes Claude Code speak as the provider needs. Empty for Anthropic's own API."""
        variables = self._variables_of(provider)
        if provider.api is ModelAPI.BEDROCK:
            return BEDROCK
        if "ANTHROPIC_VERTEX_BASE_URL" in variables:
            return VERTEX
        is_azure = FOUNDRY in chosen or ".azure." in urlsplit(provider.url).netloc
        return FOUNDRY if is_azure and "ANTHROPIC_FOUNDRY_BASE_URL" in variables else ""

    def _for_commands(self, settings: ClaudeCodeSettings) -> str:
        """A line of sh that gives the agent's commands back what the pin makes Claude Code keep from them."""
        names = *filter(_CLOUD.fullmatch, settings.variables()), *self._network_variables(settings)
        found = {name: settings.find("env", name) for name in sorted(names) if not _MODEL_KEY.fullmatch(name)}
        env = {name: str(setting.value) for name, setting in found.items() if setting}
        env |= {name: value for name, value in self.variables.items() if name not in DEFAULTED_VARIABLES}
        return f"export {join(f'{name}={value}' for name, value in env.items())}"

    def _outrank_settings(self, settings: ClaudeCodeSettings, pin: Pin, ours: dict[str, str]) -> None:
        """Only `--settings` beats the settings files. The last one counts, so it must hold the user's own too."""
        given = tree if isinstance(tree := settings.given_by_flag(), dict) else {}
        env = given["env"] if isinstance(given.get("env"), dict) else {}
        pin.files["settings.json"] = json.dumps(given | {"env": env | ours})
        assert settings.position is not None
        command, end = settings.invocation.command, settings.position + 1 + len(settings.arguments)
        pin.command = [*command[:end], SETTINGS_FLAG, str(self.folder / "settings.json"), *command[end:]]

    def _shell_prefix(self, own: str = "") -> str:
        """The user's own prefix runs inside the wrapper, and is given each line as Claude Code would give it."""
        shells = ['"${SHELL:-bash}" -c', "/bin/sh -c"]
        if own:
            # As Claude Code splits it: a path, which may have spaces, and then options.
            at = own.rfind(" -") if " -" in own else len(own)
            program, options = own[:at], own[at:]
            line = f'{quote(program)} {options} "$0"'
            shells = [f"{shell} {quote(line)}" for shell in shells]
        return _SHELL_PREFIX.format(shell=self.path("shell"), tools_shell=shells[0], others_shell=shells[1])

    def files(self) -> dict[str, str]:
        # The first shows that hooks work, before the model asks for any tool.
        events = (self.prompt, self.gate, self.permission_prompt, *self.results, self.finish)
        plugin = {
            "name": "curfew",
            "hooks": {event: [{"hooks": [self._hook(event)]}] for event in events},
            "mcpServers": {name: {"type": "http", "url": url} for name, url in self.servers.items()},
        }
        return {
            "plugin/.claude-plugin/plugin.json": json.dumps(plugin, indent=2),
            "shell-prefix": self._shell_prefix(),
        }

    def launch(self) -> Iterator[str]:
        plugins = "CLAUDE_CODE_PLUGIN_DIRS"
        yield f"export {plugins}={self.path('plugin')}${{{plugins}:+:${plugins}}}"
        yield f"export {_PREFIX_VARIABLE}={self.path('shell-prefix')}"
        if self.plan.network is not None:
            # The fence would refuse its telemetry and its checks for updates, and warn of each.
            yield "export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"
        timeouts = dict.fromkeys(_OWN_CLOCKS, NEVER)
        assert self.plan.agent
        if timeout := longest_shell_timeout(self.plan.agent, self.shell_tool):
            timeouts |= dict.fromkeys(
                ("BASH_DEFAULT_TIMEOUT_MS", "BASH_MAX_TIMEOUT_MS"), min(math.ceil(timeout) + _SHELL_MARGIN, NEVER)
            )
        yield from (f"export {name}=${{{name}:-{seconds * 1000}}}" for name, seconds in timeouts.items())

    def command_key(self, hook: Input, command: str) -> CommandKey:
        return CommandKey("eval '", command.replace("'", "'\"'\"'") + "' ")

    def was_denied(self, result: bytes, *, is_error: bool) -> bool:
        """A tool that fails has a second hook too."""
        return is_error

    def late_answer(self, hook: After, explanation: str, notice: str) -> dict[str, Any]:
        """What replaces a result must have its shape, and only that of a server's tool can be any text."""
        if not hook.tool.startswith("mcp__") or hook.is_error:
            return self.notice(hook, f"{explanation} It has returned since, with this result. {notice}".strip())
        return specific_output(hook.event, updatedToolOutput=super().late_answer(hook, explanation, notice)["reason"])

    def is_served_by_the_gateway(self, tool: str) -> bool:
        return any(tool.startswith(f"mcp__plugin_curfew_{server}__") for server in self.servers)

    def approval(self) -> dict[str, Any]:
        return specific_output(self.gate, permissionDecision="allow")

    def _hook(self, event: str) -> dict[str, Any]:
        hook = {"type": "http", "url": f"http://{self.address}{HOOKS_PATH}/{event}"}
        return hook | ({"timeout": NEVER, "onFailure": "block"} if event == self.gate else {"timeout": 30})
