"""Follows a call that became an MCP task. It is work in flight until it ends, whether the agent polls or not."""

import asyncio
from collections.abc import Callable

from curfew.api.codes import Outcome, Reason
from curfew.api.text import clip
from curfew.gateway.call import Call
from curfew.gateway.faults import Fault
from curfew.gateway.mcp import jsonrpc
from curfew.gateway.mcp.jsonrpc import Fields, Message, members, read
from curfew.gateway.mcp.upstreams.base import Addressing, HttpRefusal, Upstream, ask_about_task
from curfew.gateway.mcp.verdicts import judge
from curfew.rules.call.lifecycle import Ending, Event
from curfew.timeouts import wait_at_most

_FINAL = ("completed", "failed", "cancelled")
_DEFAULT_POLL_INTERVAL = 1.0
_LEAST_POLL_INTERVAL = 0.05


def created_task(request: Message, answer: Message) -> Fields | None:
    """The task that an answer hands back in place of a result."""
    if "task" in request.params:
        task = members(answer.result.get("task"))
    elif read(answer.result, "resultType", str) == "task":
        task = answer.result
    else:
        return None
    return task if 0 < len(read(task, "taskId", str) or "") <= jsonrpc.MAX_NAME_LENGTH else None


class Task:
    def __init__(
        self, call: Call, upstream: Upstream, route: Addressing, conclude: Callable[[Event, Ending], None]
    ) -> None:
        assert call.evidence.task_id
        self.id = call.evidence.task_id
        self._call, self._upstream, self._route, self._conclude = call, upstream, route, conclude
        self._interval = _DEFAULT_POLL_INTERVAL
        self._last_update: tuple[str | None, ...] = ()
        self._look_now = asyncio.Event()
        self._is_paused = False
        self.is_over = False

    async def follow(self) -> None:
        while not self.is_over:
            if self._call.evidence.task_status in _FINAL and not self._route.era.task_holds_result:
                await self._fetch_result()
                return
            await wait_at_most(self._interval, self._look_now.wait())
            self._look_now.clear()
            if not self.is_over and self._call.evidence.task_status not in _FINAL:
                await self._poll()

    async def cancel(self) -> None:
        answer = await ask_about_task(self._upstream, self._route, "tasks/cancel", self.id)
        self.observe(answer.result)
        self._look_now.set()

    def observe(self, task: Fields) -> None:
        """The task's state, from anyone's poll or from a notification."""
        status, evidence = read(task, "status", str), self._call.evidence
        if self.is_over or not status or evidence.task_status in _FINAL:
            return
        self._note_pace(task)
        words = read(task, "statusMessage", str)
        if (update := (status, words, read(task, "lastUpdatedAt", str))) != self._last_update:
            self._last_update = update
            self._call.progress(words)
        if (needs_input := status == "input_required") != self._is_paused:
            self._is_paused = needs_input
            (self._call.pause if needs_input else self._call.resume)()
        has_outcome = "result" in task or "error" in task
        if status == "completed" and self._route.era.task_holds_result and not has_outcome:
            return  # The next poll brings it.
        evidence.task_status = clip(status, 32)
        if status == "cancelled":
            event = Event.STOPPED if self._route.era.cancelled_means_stopped else Event.CUT
            self._end(event, Ending(Outcome.UPSTREAM_LOST, Reason.SERVER_ERROR, "the server cancelled the task"))
        elif status in _FINAL and (has_outcome or self._route.era.task_holds_result):
            error = None if "result" in task else members(task.get("error"))
            self._end(*judge(members(task.get("result")), error, self._call.request, evidence))
        elif status in _FINAL:
            self._look_now.set()

    def observe_result(self, answer: Message) -> None:
        """The answer to anyone's `tasks/result`."""
        evidence = self._call.evidence
        if not self.is_over and (answer.error is None or evidence.task_status in _FINAL):
            event, ending = judge(answer.result, answer.error, self._call.request, evidence)
            if evidence.task_status not in _FINAL:
                evidence.task_status = "completed" if event is Event.SUCCEEDED else "failed"
            self._end(event, ending)

    def _note_pace(self, task: Fields) -> None:
        era = self._route.era
        interval_ms, ttl_ms = read(task, era.poll_interval_field, float), read(task, era.ttl_field, float)
        interval = self._interval if interval_ms is None else interval_ms / 1000
        # The TTL is how long the server keeps the task, not a deadline: look before it may be gone.
        self._interval = max(min(interval, ttl_ms / 2000) if ttl_ms else interval, _LEAST_POLL_INTERVAL)

    async def _poll(self) -> None:
        try:
            answer = await ask_about_task(self._upstream, self._route, "tasks/get", self.id)
        except HttpRefusal as refusal:
            if refusal.status in (400, 404):
                self._lose("the server no longer knows the task")
        except Fault as fault:
            # Over HTTP a task outlives a connection, so only the call's clocks give up on it.
            if self._upstream.is_process:
                self._lose(str(fault))
        else:
            if answer.error and read(answer.error, "code", int) == jsonrpc.INVALID_PARAMS:
                self._lose("the server no longer knows the task")
            self.observe(answer.result)

    async def _fetch_result(self) -> None:
        """`completed` may still be a tool error; only the result tells."""
        try:
            self.observe_result(await ask_about_task(self._upstream, self._route, "tasks/result", self.id))
        except (Fault, HttpRefusal):
            self._lose("the task has ended, but its result could not be fetched", Event.FAILED)

    def _lose(self, message: str, event: Event = Event.CUT) -> None:
        self._end(event, Ending(Outcome.UPSTREAM_LOST, Reason.CONNECTION_LOST, message))

    def _end(self, event: Event, ending: Ending) -> None:
        if not self.is_over:
            self.is_over = True
            self._look_now.set()
            self._conclude(event, ending)
