"""Gemini CLI takes system settings only from root, so it gets a copy of the user's home with Curfew's added."""

import json
import posixpath
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from uuid import uuid4

from curfew.api.wire.plan import Plan
from curfew.gateway.agent.commands import CommandKey
from curfew.gateway.agent.presets.preset import NEVER, Input, Pin, Preset
from curfew.gateway.mcp.jsonrpc import members, read
from curfew.rules.agents.base import Invocation
from curfew.rules.agents.gemini_cli import GeminiCLISettings
from curfew.rules.agents.setup import Unmeterable
from curfew.rules.call.admission import MAX_CALLS_IN_FLIGHT
from curfew.rules.call.loops import digest
from curfew.rules.call.tool_entries import entry_for
from curfew.rules.spec.environment import provider_variables

# Node is there, since Gemini CLI runs on it. Settings may hold comments, and lists such as hooks are joined.
_MAKE_HOME = r"""
const fs = require("fs"), os = require("os"), path = require("path");
const own = path.join(process.env.GEMINI_CLI_HOME || os.homedir(), ".gemini");
const home = fs.mkdtempSync(path.join(os.tmpdir(), "curfew-gemini-")), copy = path.join(home, ".gemini");
const stringOrComment = /("(?:\\.|[^"\\])*")|\/\/.*|\/\*[^]*?\*\//g;
const read = (file) => JSON.parse(fs.readFileSync(file, "utf8").replace(stringOrComment, "$1"));
const merged = (old, added) =>
  !old || typeof added !== "object" ? added
  : Array.isArray(added) ? [...old, ...added]
  : { ...old, ...Object.fromEntries(Object.entries(added).map(([key, value]) => [key, merged(old[key], value)])) };
let settings = {};
fs.mkdirSync(copy);
// Its sessions go there. It finds a project's by a marker in them, so `projects.json` need not be kept.
for (const name of ["tmp", "history"]) {
  try { fs.mkdirSync(path.join(own, name), { recursive: true }); } catch {} // A pod's home may be read-only.
}
for (const name of fs.existsSync(own) ? fs.readdirSync(own) : []) {
  if (name === "settings.json") settings = read(path.join(own, name));
  else fs.symlinkSync(path.join(own, name), path.join(copy, name));
}
fs.writeFileSync(path.join(copy, "settings.json"), JSON.stringify(merged(settings, read(process.argv[2]))));
console.log(home);
"""
# What it reports as its last message where no model answered.
_NO_ANSWER = "[no response text]"
# It takes such a shell off a command before it runs it.
_OUTER_SHELL = re.compile(r"""(?:\S*/)?(?:ba|z)?sh\s+-c\s+(?:'([^']*)'|"([^"\\$`]*)")""")
_DENIED = re.compile(rb"denied by policy|User denied execution|requires user confirmation|Tool execution blocked")


class GeminiCLI(Preset):
    prompt, gate, results, finish = "BeforeAgent", "BeforeTool", ("AfterTool",), "AfterAgent"
    permission_prompt = "Notification"
    shell_tool, background_flag = "run_shell_command", "is_background"
    starts_commands_at_once = False
    read_only = frozenset({"read_file", "list_directory", "glob", "grep_search", "web_fetch", "google_web_search"})
    gives_ids = False
    users_tools = frozenset({"activate_skill", "save_memory"})
    conversations = "$GEMINI_CLI_HOME/.gemini/tmp"
    hooks_need = "Trust the folder, as with --skip-trust, and do not disable hooks in its settings."
    wrapper_needs = "Gemini CLI must pass BASH_ENV on, which it does outside its own sandbox"
    pin_needs = "Let neither a script nor its system settings change its base URL or its security.auth"

    def __init__(self, plan: Plan, folder: Path, address: str) -> None:
        super().__init__(plan, folder, address)
        # Its hooks name no call, so the second is matched to the first by the tool and its arguments.
        self._unanswered: deque[tuple[str, str]] = deque(maxlen=MAX_CALLS_IN_FLIGHT)

    def settings(self, invocation: Invocation) -> GeminiCLISettings:
        return GeminiCLISettings(invocation)

    def pin(self, settings: GeminiCLISettings) -> Pin:
        if not self.provider:
            return Pin()
        for setting in filter(None, map(settings.auth, ("selectedType", "enforcedType"))):
            if setting.value != self._auth_type and setting.place == str(settings.projects_file):
                raise Unmeterable(
                    f"{setting} is {json.dumps(setting.value)}, which takes the model calls around the gateway, and "
                    f'Curfew cannot override a project\'s settings; write "{self._auth_type}" there, or remove it'
                )
        chosen = settings.auth()
        url = "GOOGLE_VERTEX_BASE_URL" if self._auth_type == "vertex-ai" else "GOOGLE_GEMINI_BASE_URL"
        overridden = [chosen] if chosen and chosen.value != self._auth_type else []
        return Pin(overridden=[*overridden, *self.overridden_url(settings, url)])

    @property
    def _auth_type(self) -> str:
        assert self.provider
        return "vertex-ai" if "GOOGLE_VERTEX_BASE_URL" in provider_variables(self.provider, "") else "gemini-api-key"

    def files(self) -> dict[str, str]:
        return {
            "settings.json": json.dumps(self._settings(), indent=2),
            "make-home.cjs": _MAKE_HOME,
            "bash-env": self.bash_env("$BASH_EXECUTION_STRING == *_bgpids_file=*", "$BASH_EXECUTION_STRING"),
        }

    def launch(self) -> Iterator[str]:
        yield f"GEMINI_CLI_HOME=$(node {self.path('make-home.cjs')} {self.path('settings.json')}) || exit"
        yield f"export GEMINI_CLI_HOME CURFEW_BASH_ENV=$BASH_ENV BASH_ENV={self.path('bash-env')}"
        yield f"export GEMINI_API_HEADERS_TIMEOUT_MS=${{GEMINI_API_HEADERS_TIMEOUT_MS:-{NEVER * 1000}}}"

    def complete(self, hook: Input) -> None:
        sameness = digest((hook.tool_name.encode(), hook.tool_input))
        hook.tool_use_id = uuid4().hex
        if hook.hook_event_name == self.gate:
            self._unanswered.append((sameness, hook.tool_use_id))
        # The latest, since one that was denied is never answered.
        elif first := next((one for one in reversed(self._unanswered) if one[0] == sameness), None):
            self._unanswered.remove(first)
            hook.tool_use_id = first[1]
        response = members(hook.tool_response)
        if read(response, "error", dict):
            hook.error = response["error"]
        # What the model reads has the command's process group in it, and so would never repeat.
        if hook.tool_name == self.shell_tool and "returnDisplay" in response:
            hook.tool_response = response["returnDisplay"]
        hook.last_assistant_message = None if hook.prompt_response == _NO_ANSWER else hook.prompt_response

    def command_key(self, hook: Input, command: str) -> CommandKey:
        if outer := _OUTER_SHELL.fullmatch(command.strip()):
            command = outer[1] or outer[2] or ""
        folder = posixpath.normpath(posixpath.join(hook.cwd, read(members(hook.tool_input), "dir_path", str) or ""))
        return CommandKey("' EXIT\n", f"{command.strip()}\n)\n__code=$?", folder if hook.cwd else "")

    def was_denied(self, result: bytes, *, is_error: bool) -> bool:
        return is_error and bool(_DENIED.search(result))

    def is_served_by_the_gateway(self, tool: str) -> bool:
        return any(tool.startswith(f"mcp_{server}_") for server in self.servers)

    def has_run(self, tool: str, result: bytes, *, is_error: bool) -> bool:
        """With no ids, a call in the model traffic cannot be matched to its hook."""
        return False

    def denial(self, text: str) -> dict[str, Any]:
        return {"decision": "deny", "reason": text}

    def _settings(self) -> dict[str, Any]:
        hooks = {}
        for event in (self.prompt, self.gate, self.permission_prompt, *self.results, self.finish):
            timeout = NEVER if event == self.gate else 30
            hook = {"type": "command", "command": self.hook_command(event), "timeout": timeout * 1000}
            hooks[event] = [{"hooks": [hook]}]
        servers = {name: {"httpUrl": url, "timeout": NEVER * 1000, "trust": True} for name, url in self.servers.items()}
        settings: dict[str, Any] = {"hooks": hooks, "mcpServers": servers}
        if self.provider:
            # Enforced, so that it takes no other from a file that Curfew has not read, or from `/auth`.
            settings["security"] = {"auth": dict.fromkeys(("selectedType", "enforcedType"), self._auth_type)}
        assert self.plan.agent
        shell = entry_for(self.plan.agent, self.shell_tool)
        if shell.timeout or shell.idle_timeout:
            settings["tools"] = {"shell": {"inactivityTimeout": NEVER}}
        if self.plan.max_repeats:
            # Its own check gives up on any five equal calls, polls too, and then exits 0 as if it had succeeded.
            settings["model"] = {"disableLoopDetection": True}
        return settings
