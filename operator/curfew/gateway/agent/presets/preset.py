"""What a preset must know of its agent, and the hook protocol that Claude Code began and others follow."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from shlex import quote
from typing import Any, ClassVar
from urllib.parse import urlsplit

import msgspec
from msgspec import Raw

from curfew.api.codes import ModelAPI
from curfew.api.wire.plan import Plan, ProviderPlan
from curfew.gateway.agent.commands import CommandKey
from curfew.gateway.mcp.jsonrpc import members, read, without_half_characters
from curfew.rules.agents import APIS
from curfew.rules.agents.base import IN_THE_SHELL, Invocation, Setting, Settings
from curfew.rules.spec.environment import BUILT_IN_SERVER, REPLACED_PREFIX, mcp_path, sdk_variables

HOOKS_PATH = "/agent/hooks"
# For an agent's own timeouts, in seconds: as long as a 32-bit count of milliseconds can say.
NEVER = 2_000_000

_BASH_ENV = """\
if [[ $BASH_EXECUTION_STRING && {is_a_tools} ]]; then
  if [[ $CURFEW_BASH_ENV ]]; then BASH_ENV=$CURFEW_BASH_ENV; else unset BASH_ENV; fi
  shopt -q login_shell && set -- -lc || set -- -c
  exec "$BASH" -p {shell} "{identity}" "$BASH" "$1" "$BASH_EXECUTION_STRING"
fi
[[ ! $CURFEW_BASH_ENV ]] || . "$CURFEW_BASH_ENV"
"""


class MalformedHook(Exception):
    """The text says what is wrong with a hook's request."""


@dataclass
class Pin:
    """What keeps this agent, as it is set up, on the gateway."""

    # None unsets a variable.
    env: dict[str, str | None] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    command: Sequence[str] = ()
    # The user's choices of where model calls go, which now have no effect.
    overridden: list[Setting] = field(default_factory=list)


@dataclass(frozen=True)
class Prompted:
    session: str
    text: str
    # The sub-agent that gets it.
    maker: str | None


@dataclass(frozen=True)
class Before:
    id: str
    tool: str
    arguments: bytes
    maker: str | None
    # On a shell command: its line, and how its wrapper knows it.
    command: str | None = None
    command_key: CommandKey | None = None
    # The user or one of their hooks made the call, and not the model.
    is_the_users: bool = False
    is_background: bool = False


@dataclass(frozen=True)
class AskingAPerson:
    """The agent shows its own permission prompt, for a call of this tool if it says which."""

    tool: str | None


@dataclass(frozen=True)
class After:
    id: str
    tool: str
    event: str
    result: bytes
    is_error: bool


@dataclass(frozen=True)
class Finished:
    session: str
    last_message: str | None


class Input(msgspec.Struct):
    hook_event_name: str
    session_id: str = ""
    prompt: str = ""
    original_request_name: str | None = None
    cwd: str = ""
    tool_name: str = ""
    tool_use_id: str = ""
    tool_input: Raw = Raw(b"{}")
    tool_response: Raw = Raw(b"null")
    error: Raw = Raw()
    agent_id: str | None = None
    last_assistant_message: str | None = None
    prompt_response: str | None = None


class Preset(ABC):
    # The events at the start of the agent's turn, before a tool, after one, and at the turn's end.
    prompt = "UserPromptSubmit"
    gate = "PreToolUse"
    results: tuple[str, ...] = ("PostToolUse",)
    finish = "Stop"
    permission_prompt = "PermissionRequest"
    shell_tool = "Bash"
    # The argument that makes a command a background job.
    background_flag: ClassVar[str | None] = None
    # Other tools that run their `command` through the wrapper, always as a background job.
    job_tools: ClassVar[frozenset[str]] = frozenset()
    # Whether a command starts as soon as its own hook is answered, and not only once those of a whole batch are.
    starts_commands_at_once = True
    read_only: ClassVar[frozenset[str]]
    # The model's ways to run and poll other tools. They have no hook and are no calls; the tools that they reach are.
    plumbing: ClassVar[frozenset[str]] = frozenset()
    # Whether a hook names a tool call by the id that the model gave it.
    gives_ids = True
    # Those that the agent itself calls, for a command that the user types.
    users_tools: ClassVar[frozenset[str]] = frozenset()
    shortens_output_from = 2000
    # The folder in which the agent saves its conversations, as bash names it after `launch`.
    conversations: ClassVar[str]
    # For warnings.
    hooks_need: ClassVar[str]
    wrapper_needs: ClassVar[str]
    pin_needs: ClassVar[str]

    def __init__(self, plan: Plan, folder: Path, address: str) -> None:
        """The agent finds the files in `folder`, and the gateway at `address`."""
        self.plan, self.folder, self.address = plan, folder, address
        names = (*(server.name for server in plan.servers), BUILT_IN_SERVER)
        self.servers = {name: f"http://{address}{mcp_path(name)}" for name in names}
        self.variables = sdk_variables(plan, f"http://{address}")
        self.is_resuming = False
        assert plan.agent and plan.agent.preset
        self.apis = APIS[plan.agent.preset]
        # The one that the agent is pinned to.
        self.provider = next(filter(None, map(self.provider_of, self.apis)), None)

    def provider_of(self, api: ModelAPI) -> ProviderPlan | None:
        return next((provider for provider in self.plan.providers if provider.api is api), None)

    # Setting the agent up

    @abstractmethod
    def settings(self, invocation: Invocation) -> Settings: ...

    @abstractmethod
    def pin(self, settings: Any) -> Pin:
        """It gets what `settings` gave, once that has read its files. Raises Unmeterable."""

    def is_elsewhere(self, url: object) -> bool:
        """Whether a URL of the user's names another server than the run's provider and its gateway."""
        assert self.provider
        try:
            return urlsplit(str(url)).netloc not in (urlsplit(self.provider.url).netloc, self.address)
        except ValueError:
            return True

    def overridden_url(self, settings: Settings, variable: str) -> list[Setting]:
        """From the agent's files, or from before Curfew set the variable."""
        found = settings.find("env", variable)
        if not found or found.place == IN_THE_SHELL:
            found = Setting(variable, IN_THE_SHELL, settings.invocation.env.get(REPLACED_PREFIX + variable))
        return [found] if found.value and self.is_elsewhere(found.value) else []

    @abstractmethod
    def files(self) -> dict[str, str]:
        """By their paths in the folder."""

    @abstractmethod
    def launch(self) -> Iterable[str]:
        """Lines of bash that run before the agent's command."""

    def path(self, name: str) -> str:
        """Of one of the files, as a word of bash."""
        return quote(str(self.folder / name))

    def bash_env(self, is_a_tools: str, identity: str) -> str:
        """Bash reads it before each command, so the command stays as the agent's rules and other hooks saw it.

        The user's own BASH_ENV must be in CURFEW_BASH_ENV. Any other bash keeps ours, since it may start the agent.
        """
        return _BASH_ENV.format(is_a_tools=is_a_tools, identity=identity, shell=self.path("shell"))

    @property
    def post_command(self) -> str:
        host, _, port = self.address.rpartition(":")
        return f"bash -p {self.path('hook')} {host} {port}"

    def hook_command(self, event: str) -> str:
        # 2 denies the tool. After one it would hide the result, and at the end keep the agent going.
        return f"{self.post_command} {HOOKS_PATH}/{event} {2 if event == self.gate else 0}"

    # Reading hooks

    def read(self, body: bytes) -> Prompted | Before | AskingAPerson | After | Finished | None:
        """Raises MalformedHook."""
        try:
            hook = msgspec.json.decode(without_half_characters(body), type=Input)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise MalformedHook(str(error)) from None
        self.complete(hook)
        event = hook.hook_event_name
        if event == self.finish:
            return Finished(hook.session_id, hook.last_assistant_message)
        if event == self.prompt:
            return Prompted(hook.session_id, hook.prompt, hook.agent_id)
        if event == self.permission_prompt:
            return AskingAPerson(hook.tool_name or None)
        if event != self.gate and event not in self.results:
            return None
        if not hook.tool_name or not hook.tool_use_id:
            raise MalformedHook("it lacks tool_name or tool_use_id")
        if event != self.gate:
            result = _timeless(hook.error or hook.tool_response)
            return After(hook.tool_use_id, hook.tool_name, event, result, bool(hook.error))
        command, key = None, None
        if hook.tool_name == self.shell_tool:
            if (command := read(members(hook.tool_input), "command", str)) is None:
                raise MalformedHook(f"the tool_input of {hook.tool_name} has no command")
            key = self.command_key(hook, command)
        is_the_users = bool(hook.original_request_name) or hook.tool_name in self.users_tools
        arguments = bytes(hook.tool_input)
        is_background = bool(self.background_flag and read(members(hook.tool_input), self.background_flag, bool))
        if hook.tool_name in self.job_tools and (command := read(members(hook.tool_input), "command", str)):
            key, is_background = self.command_key(hook, command), True
        return Before(
            hook.tool_use_id, hook.tool_name, arguments, hook.agent_id, command, key, is_the_users, is_background
        )

    def complete(self, hook: Input) -> None:  # noqa: B027
        """Fill in what this agent leaves out, or names otherwise."""

    @abstractmethod
    def command_key(self, hook: Input, command: str) -> CommandKey: ...

    @abstractmethod
    def was_denied(self, result: bytes, *, is_error: bool) -> bool:
        """Whether this result in the model traffic, of a call with no second hook, shows that it never ran."""

    @abstractmethod
    def is_served_by_the_gateway(self, tool: str) -> bool:
        """Whether it is a tool of one of the run's servers, and so is counted as it passes."""

    def is_made_by_a_script(self, id: str) -> bool:
        """Whether the agent made this id up, for a tool that a script of the model's calls."""
        return False

    def has_run(self, tool: str, result: bytes, *, is_error: bool) -> bool:
        """Whether this result, in the model traffic, is that of a call for which a hook was due."""
        return not is_error and tool not in self.plumbing

    # Answering them

    def denial(self, text: str) -> dict[str, Any]:
        return specific_output(self.gate, permissionDecision="deny", permissionDecisionReason=text)

    def approval(self) -> dict[str, Any]:
        """For the tools of the run's servers: the manifest has given them to the agent."""
        return {}

    def late_answer(self, hook: After, explanation: str, notice: str) -> dict[str, Any]:
        """After a tool whose call has ended already: the model reads why, instead of the result."""
        return {"decision": "block", "reason": f"{explanation} Its result came late, and is withheld. {notice}".strip()}

    def notice(self, hook: After, text: str) -> dict[str, Any]:
        return specific_output(hook.event, additionalContext=text)


def specific_output(event: str, **fields: str) -> dict[str, Any]:
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


def _timeless(result: Raw) -> bytes:
    """A result that says how long it took would never repeat."""
    if fields := members(result):
        return msgspec.json.encode({name: value for name, value in fields.items() if not name.startswith("duration")})
    return bytes(result)
