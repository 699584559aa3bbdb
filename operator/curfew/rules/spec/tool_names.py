"""Rejects an entry of `tools` that no call can match, since its limits would silently do nothing.

It is no rule of the resource's, so that one which was stored with such a name still opens.
"""

import re
import shlex
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial

from curfew.api.codes import PresetName
from curfew.api.resources.run import SharedSpec
from curfew.api.resources.servers import Tool, ToolServer
from curfew.api.text import printable
from curfew.rules.call.tool_entries import GEMINI_SHELL, SHELL, command_pattern
from curfew.rules.spec.limits import Rejection

NEEDS_APPROVAL = "approvalTimeout: has no effect without `approval: Required`; add that, or remove the timeout"

_PRESETS = (PresetName.CLAUDE_CODE, PresetName.CODEX, PresetName.GEMINI_CLI)
# What the hooks of each call the same tool. Agents gain tools every week, so a name that is not here is let through.
_SAME_TOOLS = (
    (SHELL, SHELL, GEMINI_SHELL),
    ("Edit", "apply_patch", "replace"),
    ("Write", "apply_patch", "write_file"),
    ("Read", None, "read_file"),
    ("Glob", None, "glob"),
    ("Grep", None, "grep_search"),
    ("WebFetch", None, "web_fetch"),
    ("WebSearch", None, "google_web_search"),
)
_SHELL_IN_OTHER_WORDS = ("bash", "exec_command", "shell", "shell_command")
# Codex calls no hook before these, so nothing could make them wait.
_UNHOOKED_BY_CODEX = ("exec", "wait", "write_stdin", "web_search")
# How the agents name a tool of one of the run's servers.
_SERVED = ("mcp__plugin_curfew_{}__", "mcp__{}__", "mcp_{}_")


def check_tool_names(spec: SharedSpec) -> None:
    """Raises Rejection."""
    if spec.agent and spec.agent.preset:
        servers = [server.name for server in spec.tool_servers]
        _check("spec.agent", spec.agent.tools, partial(_built_in_problem, spec.agent.preset, servers))
        for index, tool in enumerate(spec.agent.tools):
            if tool.approval and spec.agent.preset is PresetName.CODEX and tool.name in _UNHOOKED_BY_CODEX:
                why = f"Codex calls no hook before {tool.name}; remove the entry, or turn that tool off in Codex"
                raise Rejection(f"spec.agent.tools[{index}].approval: cannot be enforced, since {why}")
    for index, server in enumerate(spec.tool_servers):
        _check(f"spec.toolServers[{index}]", server.tools, partial(_served_problem, server))


def _check(field: str, tools: list[Tool], problem_of: Callable[[str], str | None]) -> None:
    for index, tool in enumerate(tools):
        if tool.approval_timeout and not tool.approval:
            raise Rejection(f"{field}.tools[{index}].{NEEDS_APPROVAL}")
        problems = {"name": problem_of(tool.name) or _shadowed(tool.name, tools[:index])}
        if tool.verify_with and command_pattern(tool.verify_with) is not None:
            problems["verifyWith"] = "it takes a tool's name, and no command"
        for key, problem in problems.items():
            if problem:
                name = tool.name if key == "name" else tool.verify_with
                raise Rejection(printable(f'{field}.tools[{index}].{key}: "{name}" can never match: {problem}'))


def _built_in_problem(preset: PresetName, servers: list[str], name: str) -> str | None:
    if (pattern := command_pattern(name)) is not None:
        return _pattern_problem(pattern)
    if "(" in name or ")" in name:
        return f"only a shell command can be named in parentheses, as in {SHELL}(git push *)"
    if re.search(r"[\s,|]", name):
        return "a tool's name has no spaces, commas or bars; write one entry for each tool"
    for server in servers:
        if name.startswith(tuple(form.format(one) for form in _SERVED for one in (server, server.replace("-", "_")))):
            return f"the tools of the server {server} take their limits from its entry in toolServers"
    if name == SHELL:
        return None
    if name.lower() in _SHELL_IN_OTHER_WORDS:
        return f"write {SHELL} for the shell tool"
    for names in _SAME_TOOLS:
        own = names[_PRESETS.index(preset)]
        if name != own and name.lower() in (other.lower() for other in names if other):
            return f"{preset} calls that tool {own}" if own else f"{preset} has no such tool; remove the entry"
    return None


def _pattern_problem(pattern: str) -> str | None:
    try:
        words = shlex.split(pattern)
    except ValueError:
        return "a quote is not closed, or it ends in a backslash"
    if not "".join(words).removesuffix(":*"):
        return f"it names no command; write {SHELL} for all commands"
    if re.search("[;&|<>()\n]", re.sub(r"""\\.|'[^']*'|"[^"]*\"""", "", pattern)):
        return "a line is matched one command at a time, without its redirections; write one entry for each command"
    if re.match(r"\w+=", words[0]):
        return "a command is matched without the variables before it; leave them out"
    return None


def _served_problem(server: ToolServer, name: str) -> str | None:
    if command_pattern(name) is not None:
        return "shell commands are limited in spec.agent.tools"
    if name != name.strip():
        return "it begins or ends with a space"
    if server.runs and not any(fnmatchcase(template, name) for template in server.runs.templates):
        return f"the tools of this server are its templates: {', '.join(server.runs.templates)}"
    return None


def _shadowed(name: str, earlier: list[Tool]) -> str | None:
    """An exact name always wins, but of the globs only the first that matches does."""
    if command_pattern(name) is None and "[" not in name and re.search("[*?]", name):
        for tool in earlier:
            if not re.search(r"[?\[]", tool.name) and fnmatchcase(name, tool.name):
                return f'"{tool.name}" comes before it and matches all that it does; swap the two'
    return None
