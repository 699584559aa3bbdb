"""Notices an agent whose model calls miss the gateway: its hooks tell of work that no metered answer explains."""

from curfew.api.codes import Reason
from curfew.api.text import clip, printable
from curfew.gateway.agent.presets.preset import Before, Finished, Preset, Prompted
from curfew.gateway.call import Calls
from curfew.gateway.mcp.jsonrpc import MAX_NAME_LENGTH
from curfew.rules.run.bypass import MAX_REMEMBERED, needs_every_model_call
from curfew.rules.run.entries import Bypassed, ToolAskedFor

_AROUND = "the agent's model calls go around the gateway, so their bill is not known"


class BypassWatch:
    """What excuses a tool is in the journal. A restart forgets only what makes the watch stricter."""

    def __init__(self, preset: Preset, calls: Calls) -> None:
        self._preset, self._calls, self._models = preset, calls, calls.run_state.models
        self._tools_heard_of = 0
        # By session: how many model calls had passed when its turn began.
        self._calls_before_turn: dict[str, int] = {}
        self._was_prompted = False

    def tool_asked_for(self, id: str, name: str) -> None:
        self._calls.recorder.write(ToolAskedFor(id=clip(id, MAX_NAME_LENGTH), name=clip(name, MAX_NAME_LENGTH)))

    def turn_began(self, hook: Prompted) -> None:
        self._was_prompted = True
        # A prompt that is typed during a turn joins it.
        if len(self._calls_before_turn) < MAX_REMEMBERED:
            self._calls_before_turn.setdefault(hook.session, self._models.calls)

    def denial_of(self, hook: Before) -> str | None:
        """None for a tool that may go on to be admitted."""
        if hook.is_the_users:
            return None
        self._tools_heard_of += 1
        if self._is_explained(hook):
            return None
        sign = f"it was about to use {clip(printable(hook.tool), 100)}, which no metered answer had asked for"
        return f"Curfew: no tool may run, since {_AROUND}." if self._raise_alarm(sign) else None

    def turn_ended(self, hook: Finished) -> None:
        if self._calls_before_turn.pop(hook.session, 0) == self._models.calls and hook.last_message:
            self._raise_alarm("it ended a turn with an answer, and no model call had passed")

    def nothing_was_seen(self) -> None:
        """At the run's end. With no hook, an agent that did nothing looks like one that did it all elsewhere."""
        self._mark_usage()
        self._calls.warn(
            "AgentNotSeen",
            "the agent ended before it had called a hook or a model through the gateway. If it did any work, its "
            "bill is not known",
        )

    def _is_explained(self, hook: Before) -> bool:
        preset, names = self._preset, self._models.tool_names
        if not preset.gives_ids:
            return self._tools_heard_of <= self._models.tools_asked_for
        if clip(hook.id, MAX_NAME_LENGTH) in names:
            return True
        if preset.is_made_by_a_script(hook.id):
            return any(name in preset.plumbing for name in names.values())
        # A resumed conversation may begin, with no prompt, at a tool that an earlier run's model had asked for.
        is_first_word = self._tools_heard_of == 1 and not self._was_prompted and not self._models.calls
        return is_first_word and preset.is_resuming

    def _raise_alarm(self, sign: str) -> bool:
        """False for a run that has neither a provider for its agent nor a limit that needs one."""
        self._mark_usage()
        message = f"{_AROUND}: {sign}. {self._preset.pin_needs}"
        if needs_every_model_call(self._calls.plan):
            self._calls.stop(Reason.GATEWAY_BYPASSED, message)
        elif not self._preset.provider:
            return False
        else:
            self._calls.warn(Reason.GATEWAY_BYPASSED.value, message, most=1)
        return True

    def _mark_usage(self) -> None:
        if not self._calls.run_state.usage.incomplete:
            self._calls.recorder.write(Bypassed())
