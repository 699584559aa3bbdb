"""Gemini CLI takes system settings only from root, so it gets a copy of the user's home with Curfew's added."""

import json
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from uuid import uuid4

from curfew.api.wire.plan import Plan
from curfew.gateway.agent.presets.preset import NEVER, Input, Preset
from curfew.gateway.agent.uses import entry_for
from curfew.gateway.mcp.jsonrpc import members, read
from curfew.rules.call.admission import MAX_CALLS_IN_FLIGHT
from curfew.rules.call.loops import digest
from curfew.rules.spec.environment import sdk_variables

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
for (const name of fs.existsSync(own) ? fs.readdirSync(own) : []) {
  if (name === "settings.json") settings = read(path.join(own, name));
  else fs.symlinkSync(path.join(own, name), path.join(copy, name));
}
fs.writeFileSync(path.join(copy, "settings.json"), JSON.stringify(merged(settings, read(process.argv[2]))));
console.log(home);
"""


class GeminiCLI(Preset):
    gate, results, finish = "BeforeTool", ("AfterTool",), "AfterAgent"
    shell_tool = "run_shell_command"
    read_only = frozenset({"read_file", "list_directory", "glob", "grep_search", "web_fetch", "google_web_search"})
    hooks_need = "Trust the folder, as with --skip-trust, and do not disable hooks in its settings."
    wrapper_needs = "Gemini CLI must pass BASH_ENV on, which it does outside its own sandbox"

    def __init__(self, plan: Plan, folder: Path, address: str) -> None:
        super().__init__(plan, folder, address)
        # Its hooks name no call, so the second is matched to the first by the tool and its arguments.
        self._unanswered: deque[tuple[str, str]] = deque(maxlen=MAX_CALLS_IN_FLIGHT)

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
        hook.last_assistant_message = hook.prompt_response

    def command_key(self, hook: Input, command: str) -> str | None:
        return None if read(members(hook.tool_input), "is_background", bool) else f"\n{command.strip()}\n"

    def is_served_by_the_gateway(self, tool: str) -> bool:
        return any(tool.startswith(f"mcp_{server}_") for server in self.servers)

    def has_run(self, tool: str, result: bytes, *, is_error: bool) -> bool:
        """With no ids, a call in the model traffic cannot be matched to its hook."""
        return False

    def denial(self, text: str) -> dict[str, Any]:
        return {"decision": "deny", "reason": text}

    def _settings(self) -> dict[str, Any]:
        hooks = {}
        for event in ("BeforeAgent", self.gate, *self.results, self.finish):
            timeout = NEVER if event == self.gate else 30
            hook = {"type": "command", "command": self.hook_command(event), "timeout": timeout * 1000}
            hooks[event] = [{"hooks": [hook]}]
        servers = {name: {"httpUrl": url, "timeout": NEVER * 1000, "trust": True} for name, url in self.servers.items()}
        settings: dict[str, Any] = {"hooks": hooks, "mcpServers": servers}
        if "GEMINI_API_KEY" in sdk_variables(self.plan, ""):
            settings["security"] = {"auth": {"selectedType": "gemini-api-key"}}
        assert self.plan.agent
        shell = entry_for(self.plan.agent, self.shell_tool)
        if shell.timeout or shell.idle_timeout:
            settings["tools"] = {"shell": {"inactivityTimeout": NEVER}}
        return settings
