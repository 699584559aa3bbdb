"""One use of a built-in tool: what it asks for, and which event each report of it is."""

import asyncio
import math

import msgspec
from msgspec import Raw

from curfew.api.codes import Kind, Outcome, Reason, Semantics
from curfew.api.text import clip
from curfew.api.wire.plan import AGENT_SERVER, AgentPlan, ToolPlan
from curfew.gateway.agent.commands import GRACE, Command
from curfew.gateway.call import Calls
from curfew.gateway.mcp.catalog import fingerprint, pick
from curfew.gateway.mcp.jsonrpc import MAX_NAME_LENGTH, Malformed, members
from curfew.rules.call.admission import CallRequest
from curfew.rules.call.explanation import advice_for
from curfew.rules.call.lifecycle import COMPLETED, TOOL_ERROR, Ending, Event
from curfew.rules.call.tool_entries import command_entries, entry_for, with_commands
from curfew.timeouts import wait_at_most

# From SIGTERM to SIGKILL when the run ends: all must fit in the second that its close waits.
_LAST_GRACE = 0.3
# The agent reports a background job as started before its wrapper has said so.
_JOB_START_TIMEOUT = 10.0
# How long a command that has exited waits for the hook that brings its result. Codex calls none unless the model asks.
_RESULT_TIMEOUT = 1.0


def request_for(agent: AgentPlan, id: str, tool: str, arguments: bytes, *, command: str | None = None) -> CallRequest:
    """One with no clock yet. Two calls with the same shell `command` are the same, whatever their other arguments."""
    entry, matched = entry_for(agent, tool), list[ToolPlan]()
    if command is not None and (entries := command_entries(agent)):
        from curfew.rules.call.command_lines import parse

        entry, matched = with_commands(entry, entries, parse(command))
    essence = arguments if command is None else msgspec.json.encode({"command": command})
    try:
        sameness = fingerprint(AGENT_SERVER, tool, Raw(essence))
    except Malformed:  # A custom tool takes any text.
        sameness = fingerprint(AGENT_SERVER, f"{tool}/{arguments.hex()}", None)
    return CallRequest(
        kind=Kind.TOOL,
        server=AGENT_SERVER,
        method="tools/call",
        request_id=clip(id, MAX_NAME_LENGTH),
        tool=clip(tool, MAX_NAME_LENGTH),
        entry=entry,
        command_entries=matched,
        advice=advice_for(agent.tools, matched),
        timeout=math.inf,
        idle_timeout=None,
        # Unlike a server's tool, it is not guarded unasked: running the tests again after a timeout is no mistake.
        semantics=entry.semantics or Semantics.IDEMPOTENT,
        fingerprint=sameness,
        recorded=pick(entry.record, "arguments", members(Raw(arguments))) if entry.record else {},
    )


class Use:
    """Also the listener of its command, unless that is a background job."""

    def __init__(self, calls: Calls, request: CallRequest) -> None:
        self.command: Command | None = None
        self.was_cut = asyncio.Event()
        self._calls, self._has_returned = calls, asyncio.Event()
        self.call = calls.open(request, self._cancel)

    @property
    def is_running_a_command(self) -> bool:
        return bool(self.command and self.command.is_running and not self.command.is_background)

    @property
    def has_run_a_command(self) -> bool:
        return bool(self.command and not self.command.is_running and self.command.has_started)

    def returned(self, result: bytes | None, *, is_error: bool) -> None:
        """The agent has the tool's result. A command that it has moved to the background is still on its clocks."""
        is_running = self.is_running_a_command
        self._has_returned.set()
        if is_running:
            return
        if (command := self.command) and command.is_background:
            asyncio.get_running_loop().call_later(0 if is_error else _JOB_START_TIMEOUT, command.close_unless_started)
        elif command:
            command.close()
            if command.has_started and command.exit_code is None:
                return
            is_error = is_error or bool(command.exit_code)
        if result is not None:
            entry, evidence = self.call.request.entry, self.call.evidence
            evidence.result = [result]
            if entry and entry.record:
                evidence.recorded = pick(entry.record, "result", members(Raw(result)))
        self.call.answered(TOOL_ERROR if is_error else COMPLETED)

    def denied(self) -> None:
        why = "the agent did not run it, since its own rules or its user denied it"
        self.call.report(Event.DECLINED, Ending(Outcome.CANCELLED, Reason.AGENT_CANCELLED, why))
        if self.command:
            self.command.close_unless_started()

    def abandon(self, why: str) -> None:
        self.call.cut(Ending(Outcome.CANCELLED, Reason.AGENT_CANCELLED, why))
        if self.command:
            self.command.close_unless_started()

    def command_started(self) -> None:
        assert self.command
        self.call.set_held(False)
        if not self.command.is_watched:
            self.call.pause()
        elif not self.call.ending:
            self.command.watch_cpu(self.call.request.idle_timeout)

    def command_progressed(self) -> None:
        self.call.progress()

    def command_ended(self) -> None:
        assert self.command
        if self.command.was_skipped:
            self.call.report(Event.DECLINED, Ending(Outcome.CANCELLED))
        elif self.command.is_gone:
            self.call.stopped(Ending(Outcome.CANCELLED))
        elif self.command.exit_code is None:
            why = Ending(Outcome.CANCELLED, Reason.AGENT_CANCELLED, "the agent ended the command")
            self.call.cut(why)
        else:
            self._calls.tasks.spawn(self._end_with_or_without_result())

    def _cancel(self) -> None:
        self.was_cut.set()
        if command := self.command:
            command.order_end(self.call.explanation, _LAST_GRACE if self._calls.closing.is_set() else GRACE)
            self._calls.send_cancellation(_until(command.ended))

    async def _end_with_or_without_result(self) -> None:
        await self.call.uncharged(wait_at_most(_RESULT_TIMEOUT, self._has_returned.wait()))
        self.returned(None, is_error=False)


async def _until(event: asyncio.Event) -> None:
    await event.wait()
