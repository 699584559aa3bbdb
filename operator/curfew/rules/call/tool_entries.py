"""The limits for one use of a built-in tool: those of the tool's entry, and of the entries for its commands."""

import re
import shlex
from collections.abc import Iterable
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from msgspec.structs import replace

from curfew.api.codes import PresetName, Semantics
from curfew.api.wire.plan import AgentPlan, ToolPlan
from curfew.rules.call.matching import best_match
from curfew.rules.call.questions import strictest

if TYPE_CHECKING:
    from curfew.rules.call.command_lines import CommandLine

# In a manifest, the first stands for any agent's shell tool.
SHELL, GEMINI_SHELL = "Bash", "run_shell_command"
_COMMAND_ENTRY = re.compile(rf"(?:{SHELL}|{GEMINI_SHELL})\((.*)\)", re.DOTALL)
_STRICTEST_FIRST = (Semantics.NON_IDEMPOTENT, None, Semantics.IDEMPOTENT, Semantics.READ_ONLY)


def command_pattern(name: str) -> str | None:
    """`git push *` of `Bash(git push *)`. None for the name of a tool."""
    return found[1] if (found := _COMMAND_ENTRY.fullmatch(name)) else None


def command_entries(agent: AgentPlan) -> list[ToolPlan]:
    return [entry for entry in agent.tools if command_pattern(entry.name)]


def entry_for(agent: AgentPlan, tool: str) -> ToolPlan:
    entries = {entry.name: entry for entry in agent.tools if not command_pattern(entry.name)}
    if agent.preset is PresetName.GEMINI_CLI and SHELL in entries:
        entries.setdefault(GEMINI_SHELL, entries[SHELL])
    return best_match(entries, tool) or ToolPlan(name="*", timeout=agent.timeout, idle_timeout=agent.idle_timeout)


def asks_about_commands(agent: AgentPlan, tool: str) -> bool:
    """Whether any command of this shell tool needs approval."""
    return any(entry.approval for entry in (entry_for(agent, tool), *command_entries(agent)))


def longest_shell_timeout(agent: AgentPlan, tool: str) -> float | None:
    """None if some command has no timeout."""
    usual = entry_for(agent, tool).timeout
    return usual and max([usual, *(entry.timeout or 0 for entry in command_entries(agent))])


def with_commands(tool: ToolPlan, entries: list[ToolPlan], line: "CommandLine") -> tuple[ToolPlan, list[ToolPlan]]:
    """The limits for the line, and the entries that match it, each of which has its own `maxCalls`.

    An entry applies if any command matches. What would excuse the line needs every command to match.
    """
    matched = [entry for entry in entries if matches(entry.name, line.readings)]
    if not matched:
        return tool, []

    def covers_the_line(some: list[ToolPlan]) -> bool:
        is_covered = (any(matches(entry.name, [command]) for entry in some) for command in set(line.commands))
        return line.is_understood and all(is_covered)

    declaring = [entry for entry in matched if entry.semantics]
    semantics = [entry.semantics for entry in declaring] + ([] if covers_the_line(declaring) else [tool.semantics])
    allowing = [entry for entry in matched if entry.allow_during_wrap_up]
    combined = replace(
        tool,
        timeout=min((entry.timeout for entry in matched if entry.timeout), default=tool.timeout),
        idle_timeout=min((entry.idle_timeout for entry in matched if entry.idle_timeout), default=tool.idle_timeout),
        semantics=min(semantics, key=_STRICTEST_FIRST.index),
        verify_with=next((entry.verify_with for entry in matched if entry.verify_with), tool.verify_with),
        record=tuple(dict.fromkeys(path for entry in (tool, *matched) for path in entry.record)),
        cost_per_call_usd=sum((entry.cost_per_call_usd for entry in (tool, *matched)), Decimal(0)),
        allow_during_wrap_up=tool.allow_during_wrap_up or covers_the_line(allowing),
        approval=strictest(entry.approval for entry in (tool, *matched)),
    )
    return combined, matched


def matches(name: str, commands: Iterable[str]) -> bool:
    """`*` is the only wildcard. A pattern that ends in ` *` or `:*` also matches the command with no more words."""
    glob = re.sub(r"[?\[]", r"[\g<0>]", " ".join(shlex.split(command_pattern(name) or "")))
    globs = {glob, glob[:-2], f"{glob[:-2]} *"} if glob.endswith((" *", ":*")) else {glob}
    return any(fnmatchcase(command, one) for command in commands for one in globs)
