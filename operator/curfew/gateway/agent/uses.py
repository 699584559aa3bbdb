"""One use of a built-in tool: what it asks for, and which event each piece of news of it is."""

import asyncio
import math
from contextlib import suppress
from pathlib import Path

from msgspec import Raw

from curfew.api.codes import Kind, Outcome, Reason, Semantics
from curfew.api.text import clip
from curfew.api.wire.plan import AGENT_SERVER, AgentPlan, ToolPlan
from curfew.gateway.agent.commands import Command
from curfew.gateway.call import Calls
from curfew.gateway.mcp.catalog import fingerprint, pick
from curfew.gateway.mcp.jsonrpc import MAX_NAME_LENGTH, Malformed, members
from curfew.rules.call.admission import CallRequest
from curfew.rules.call.lifecycle import COMPLETED, TOOL_ERROR, Ending
from curfew.rules.call.matching import best_match

# From SIGTERM to SIGKILL. When the run ends, all must fit in the second that its close waits.
_GRACE, _LAST_GRACE = 2.0, 0.3
# How long a command that has exited waits for the hook that brings its result. Codex calls none unless the model asks.
_RESULT_TIMEOUT = 1.0


def entry_for(agent: AgentPlan, tool: str) -> ToolPlan:
    listed = best_match({entry.name: entry for entry in agent.tools}, tool)
    return listed or ToolPlan(name="*", timeout=agent.timeout, idle_timeout=agent.idle_timeout)


def request_for(agent: AgentPlan, id: str, tool: str, arguments: bytes, *, essence: bytes = b"") -> CallRequest:
    """One with no clock yet. `essence` is the part of the arguments that makes two calls the same, if not all."""
    entry = entry_for(agent, tool)
    try:
        sameness = fingerprint(AGENT_SERVER, tool, Raw(essence or arguments))
    except Malformed:  # A custom tool takes any text.
        sameness = fingerprint(AGENT_SERVER, f"{tool}/{arguments.hex()}", None)
    return CallRequest(
        kind=Kind.TOOL,
        server=AGENT_SERVER,
        method="tools/call",
        request_id=clip(id, MAX_NAME_LENGTH),
        tool=clip(tool, MAX_NAME_LENGTH),
        entry=entry,
        timeout=math.inf,
        idle_timeout=None,
        # Unlike a server's tool, it is not guarded unasked: running the tests again after a timeout is no mistake.
        semantics=entry.semantics or Semantics.IDEMPOTENT,
        fingerprint=sameness,
        recorded=pick(entry.record, "arguments", members(Raw(arguments))) if entry.record else {},
    )


class Use:
    def __init__(self, calls: Calls, request: CallRequest) -> None:
        self.command: Command | None = None
        self._calls, self._has_returned = calls, asyncio.Event()
        self.call = calls.open(request, self._cancel)

    @property
    def is_running_a_command(self) -> bool:
        if self.command:
            self.command.catch_up()
        return bool(self.command and self.command.has_started and not self.command.ended.is_set())

    def expect_command(self, folder: Path, key: str) -> None:
        """Raises OSError."""
        self.command = Command(folder / str(self.call.number), self.call, key, self._command_ended)

    def returned(self, result: bytes | None, *, is_error: bool) -> None:
        """The agent has the tool's result. A command that it has moved to the background is still on its clocks."""
        is_running = self.is_running_a_command
        self._has_returned.set()
        if is_running:
            return
        if command := self.command:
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

    def abandon(self, why: str) -> None:
        self.call.cut(Ending(Outcome.CANCELLED, Reason.AGENT_CANCELLED, why))
        if self.command and not self.is_running_a_command:
            self.command.close()

    def _cancel(self) -> None:
        if command := self.command:
            command.order_end(self.call.explanation, _LAST_GRACE if self._calls.closing.is_set() else _GRACE)
            self._calls.send_cancellation(_wait(command.ended))

    def _command_ended(self) -> None:
        assert self.command
        if self.command.is_gone:
            self.call.stopped(Ending(Outcome.CANCELLED))
        elif self.command.exit_code is None:
            why = Ending(Outcome.CANCELLED, Reason.AGENT_CANCELLED, "the agent ended the command")
            self.call.cut(why)
        else:
            self._calls.tasks.spawn(self._end_with_or_without_result())

    async def _end_with_or_without_result(self) -> None:
        await self.call.uncharged(_wait(self._has_returned, _RESULT_TIMEOUT))
        self.returned(None, is_error=False)


async def _wait(event: asyncio.Event, timeout: float | None = None) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), timeout)
