"""Answers the hooks that an agent calls before and after each tool, and notices when it calls none."""

import asyncio
import math
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec
from aiohttp import web
from msgspec.structs import replace

from curfew.api.codes import Reason, Semantics
from curfew.api.wire.plan import AgentPlan
from curfew.gateway.agent.bypass import BypassWatch
from curfew.gateway.agent.conversations import Conversations
from curfew.gateway.agent.jobs import Jobs
from curfew.gateway.agent.launch import Launch
from curfew.gateway.agent.live_work import LiveWork
from curfew.gateway.agent.presets.preset import (
    HOOKS_PATH,
    After,
    AskingAPerson,
    Before,
    Finished,
    MalformedHook,
    Preset,
    Prompted,
    specific_output,
)
from curfew.gateway.agent.tickets import Tickets
from curfew.gateway.agent.traffic import MAX_AWAITED, Traffic
from curfew.gateway.agent.uses import Use, request_for
from curfew.gateway.buffers import Buffers
from curfew.gateway.call import Calls
from curfew.gateway.faults import Fault
from curfew.rules.call.admission import MAX_CALLS_IN_FLIGHT, CallRequest
from curfew.rules.call.questions import read_json, strictest
from curfew.rules.call.tool_entries import asks_about_commands, entry_for

_NO_RESULT = "the agent reported no result"


@dataclass
class _Asked:
    """A tool call of the model's, for which a hook is due."""

    name: str
    arguments: bytes
    is_hooked: bool = False


@dataclass
class _Hooked:
    use: Use
    # The sub-agent that made it.
    maker: str | None
    # Where a script of the model's made it: the scripts that were running. It ends with them at the latest.
    scripts: set[str] = field(default_factory=set)
    # The id that the model gave it, where the hook gives another.
    models_id: str | None = None


class Hooks:
    """Also the observer of the model traffic, which ends the calls that get no second hook."""

    path = HOOKS_PATH

    def __init__(self, agent: AgentPlan, preset: Preset, calls: Calls, buffers: Buffers) -> None:
        self._agent, self._preset, self._calls, self._buffers = agent, preset, calls, buffers
        self._warn_once = partial(calls.warn, most=1)
        self._hooked: dict[str, _Hooked] = {}
        self._asked: dict[str, _Asked] = {}
        self._conversations = Conversations(preset, calls)
        self.launch, self._bypass = Launch(preset, calls, buffers, self._conversations), BypassWatch(preset, calls)
        self._unhooked = Traffic(agent, calls)
        self._jobs = Jobs(calls, self._warn_once)
        self._tickets = Tickets(preset, self._jobs, are_required=asks_about_commands(agent, preset.shell_tool))
        self._live_work = LiveWork(preset.folder)
        # A file, so that a restarted gateway knows it too.
        self._proof_of_hooks = preset.folder / "hooked"
        self._hooks_work = self._proof_of_hooks.exists()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            with self._buffers.lease() as lease:
                hook = self._preset.read(await lease.read(request.content, request.content_length))
        except (MalformedHook, Fault) as error:
            # Only before a tool does a denial mean that. After one, it would hide the result or keep the agent going.
            is_gate = request.path.endswith(f"/{self._preset.gate}")
            self._warn_once("MalformedHook", f"a hook's request cannot be read: {error}")
            return _json(self._preset.denial(f"Curfew: the hook's request cannot be read: {error}.") if is_gate else {})
        if not self._hooks_work:
            self._hooks_work = True
            self._proof_of_hooks.touch()
        match hook:
            case Prompted():
                return _json(self._prompted(hook))
            case Before():
                return _json(await self._before(hook))
            case After():
                return _json(self._after(hook))
            case AskingAPerson():
                self._asking_a_person(hook)
            case Finished():
                self._finished(hook)
        return _json({})

    def warn_if_never_called(self) -> None:
        """At the run's end. One that was stopped may not have started its agent."""
        run_state = self._calls.run_state
        reason = run_state.condition.cause and run_state.condition.cause.reason
        if self._hooks_work or reason not in (None, Reason.COMPLETED, Reason.AGENT_FAILED):
            return
        if run_state.models.calls:
            self._warn_of_missing_hooks("none was ever called")
        elif reason is not Reason.AGENT_FAILED and self._conversations.expects_the_agent:
            self._bypass.nothing_was_seen()

    # From hooks

    def _prompted(self, hook: Prompted) -> dict[str, Any]:
        self._bypass.turn_began(hook)
        # A sub-agent, or another agent that a command has started, has a conversation of its own.
        if hook.maker or any(hooked.use.is_running_a_command for hooked in self._hooked.values()):
            return {}
        text = self._conversations.prompted(hook)
        return specific_output(self._preset.prompt, additionalContext=text) if text else {}

    async def _before(self, hook: Before) -> dict[str, Any]:
        if hook.id not in self._hooked and (denial := self._bypass.denial_of(hook)):
            return self._preset.denial(denial)
        self._jobs.set_awaited(False)
        if asked := self._asked.get(hook.id):
            asked.is_hooked = True
        if self._preset.is_served_by_the_gateway(hook.tool):
            return self._preset.approval()
        if hook.id not in self._hooked:
            scripts = {id for id, one in self._asked.items() if not asked and one.name in self._preset.plumbing}
            use = Use(self._calls, self._request_for(hook))
            self._remember(hook.id, _Hooked(use, hook.maker, scripts, self._models_id(hook)))
        use = self._hooked[hook.id].use
        try:
            if await self._tickets.admitted(use, hook) and hook.command_key and not use.command:
                await self._tickets.issue(use, hook)
        except asyncio.CancelledError:
            use.abandon("the agent stopped waiting for the call to be admitted")
            raise
        if use.call.sending():
            return {}
        self._hooked.pop(hook.id, None)
        return self._preset.denial(use.call.explanation)

    def _request_for(self, hook: Before) -> CallRequest:
        request = request_for(self._agent, hook.id, hook.tool, hook.arguments, command=hook.command)
        assert request.entry
        request.timeout = request.entry.timeout or math.inf
        if hook.command_key:
            # Another tool that runs commands is no way around the shell's approval.
            shell = entry_for(self._agent, self._preset.shell_tool)
            request.entry = replace(request.entry, approval=strictest((request.entry.approval, shell.approval)))
            request.idle_timeout = request.entry.idle_timeout
        request.show(lambda: read_json(hook.arguments))
        if hook.tool in self._preset.read_only:
            request.semantics = request.entry.semantics or Semantics.READ_ONLY
        if self._calls.plan.max_repeats:
            is_read_only = hook.tool in self._preset.read_only
            request.waiting = self._live_work.waiting(hook.tool, hook.command, is_read_only=is_read_only)
        return request

    def _models_id(self, hook: Before) -> str | None:
        def sameness(arguments: bytes) -> str | None:
            return request_for(self._agent, "", hook.tool, arguments).fingerprint

        if self._preset.gives_ids:
            return None
        taken, ours = {hooked.models_id for hooked in self._hooked.values()}, sameness(hook.arguments)
        free = ((id, asked) for id, asked in self._asked.items() if id not in taken and asked.name == hook.tool)
        return next((id for id, asked in free if sameness(asked.arguments) == ours), None)

    def _remember(self, id: str, hooked: _Hooked) -> None:
        if len(self._hooked) > MAX_CALLS_IN_FLIGHT:
            self._hooked.pop(next(iter(self._hooked))).use.abandon(_NO_RESULT)
        self._hooked[id] = hooked

    def _asking_a_person(self, hook: AskingAPerson) -> None:
        """No hook says when they have answered. A command's wrapper does; any other tool is left with no clock."""
        for hooked in self._hooked.values():
            call = hooked.use.call
            if not hooked.use.command and not call.ending and hook.tool in (None, call.request.tool):
                call.set_held(True)

    def _after(self, hook: After) -> dict[str, Any]:
        hooked = self._hooked.pop(hook.id, None)
        if hooked and not self._preset.gives_ids:
            self._trade_for_the_twin_that_has_run(hooked)
        is_late = hooked and hooked.use.call.is_cut and not hooked.use.command
        explanation = self._returned(hooked.use, hook) if hooked else None
        # A sub-agent cannot plan the run's end.
        notice = None if hooked and hooked.maker else self._calls.budget.take_notice()
        text = " ".join(filter(None, (explanation, notice)))
        if hooked and is_late:
            return self._preset.late_answer(hook, hooked.use.call.explanation, notice or "")
        return self._preset.notice(hook, text) if text else {}

    def _trade_for_the_twin_that_has_run(self, hooked: _Hooked) -> None:
        """A result with no id is that of whichever of several equal commands is over."""
        if (command := hooked.use.command) and not command.is_background and not hooked.use.has_run_a_command:
            for other in self._hooked.values():
                twin = other.use.command
                if twin and twin.key == command.key and not twin.is_background and other.use.has_run_a_command:
                    hooked.use, other.use = other.use, hooked.use
                    return

    def _returned(self, use: Use, hook: After) -> str | None:
        use.returned(hook.result, is_error=hook.is_error)
        command = use.command
        if command and not (command.has_started or command.is_background or command.was_skipped or hook.is_error):
            self._calls.warn(
                "CommandNotWrapped",
                "a shell command ran outside Curfew's wrapper, so no timeout or stop could have ended it; "
                f"{self._preset.wrapper_needs}",
            )
        # The wrapper has printed it too, but agents shorten a long output.
        is_untold = command and use.call.is_cut and len(hook.result) > self._preset.shortens_output_from
        return use.call.explanation if is_untold else None

    def _finished(self, hook: Finished) -> None:
        if hook.last_message:
            self._calls.give_output(hook.last_message, is_last_message=True)
        self._bypass.turn_ended(hook)
        self._jobs.set_awaited(True)
        self._tickets.turn_ended()
        for id, hooked in list(self._hooked.items()):
            if hooked.maker is None and not hooked.use.is_running_a_command:
                use = self._hooked.pop(id).use
                if use.command and use.command.has_started:
                    use.returned(None, is_error=False)
                else:
                    use.abandon(_NO_RESULT)

    # From the model traffic

    def began(self, call_id: str, name: str, arguments: bytes) -> None:
        self._bypass.tool_asked_for(call_id, name)
        if not self._hooks_work:
            self._warn_of_missing_hooks("the model asks for tools, and no hook has been called")
            if any(entry.approval for entry in self._agent.tools):
                why = f"the hooks of the preset {self._agent.preset} do not work. {self._preset.hooks_need}"
                self._calls.stop(Reason.GATEWAY_BYPASSED, f"no tool can wait for approval, since {why}")
            return self._unhooked.began(call_id, name, arguments)
        if len(self._asked) >= MAX_AWAITED:
            del self._asked[next(iter(self._asked))]
        self._asked[call_id] = _Asked(name, arguments, is_hooked=call_id in self._hooked)
        return None

    def ended(self, call_id: str, result: bytes, is_error: bool) -> None:
        asked = self._asked.pop(call_id, None)
        # A call that the agent itself finds invalid fails before any hook.
        if asked and not asked.is_hooked and self._preset.has_run(asked.name, result, is_error=is_error):
            self._warn_of_missing_hooks("a tool ran with no hook before it")
            self._unhooked.began(call_id, asked.name, asked.arguments)
        self._unhooked.ended(call_id, result, is_error)
        for id, hooked in list(self._hooked.items()):
            is_left_by_its_scripts = hooked.scripts == {call_id}
            hooked.scripts.discard(call_id)
            # The second hook comes first, unless the tool failed or was denied.
            use = hooked.use
            if not (call_id in (id, hooked.models_id) or is_left_by_its_scripts) or use.is_running_a_command:
                continue
            # A script may hand the turn back to the model while its tool still waits.
            if use.call.is_waiting:
                continue
            if not use.has_run_a_command and self._preset.was_denied(result, is_error=is_error):
                self._hooked.pop(id).use.denied()
            # A command that has not started may still do so, if the agent has only stopped waiting for it.
            elif use.has_run_a_command or not use.command:
                self._hooked.pop(id).use.returned(result, is_error=not use.command)

    def awaited(self) -> Collection[str]:
        """Oldest first, since results with no ids are matched by their order."""
        return dict.fromkeys((*self._asked, *self._unhooked.awaited()))

    def _warn_of_missing_hooks(self, sign: str) -> None:
        self._warn_once(
            "HooksNotCalled",
            f"the hooks of the preset {self._agent.preset} do not work: {sign}. Built-in tools are counted from the "
            f"model traffic, and cannot be timed or refused. {self._preset.hooks_need}",
        )


def _json(answer: dict[str, Any]) -> web.Response:
    return web.Response(body=msgspec.json.encode(answer), content_type="application/json")
