"""Gives each shell command its call's ticket, so that no command can take another's.

Only Codex tells a command which call it belongs to. Under the others a wrapper knows its call by the command's text, so
two calls with the same text must not wait for their commands at once.

An agent may run a command although its hook has died. Where commands need approval, two files keep the wrapper from
running that one: with `tickets-required` it runs none that has no ticket, and with `exact-keys` it takes no ticket
of a command that another hook may have rewritten.
"""

import asyncio

from curfew.api.codes import Outcome, Reason
from curfew.gateway.agent.commands import Command, left_by_a_restart
from curfew.gateway.agent.jobs import Jobs
from curfew.gateway.agent.presets.preset import Before, Preset
from curfew.gateway.agent.uses import Use
from curfew.rules.call.lifecycle import Ending, Event

# A command starts within milliseconds of its hook, unless it was denied or a person is asked about it.
_START_TIMEOUT = 10.0
_RESTARTED = "Curfew: this command was not run, since the gateway restarted before it began. Run it again."


class Tickets:
    def __init__(self, preset: Preset, jobs: Jobs, *, are_required: bool) -> None:
        self._preset, self._jobs = preset, jobs
        left = (left_by_a_restart(folder, _RESTARTED) for folder in list((preset.folder / "calls").iterdir()))
        self._left_over = list(filter(None, left))
        self._due = list(self._left_over)
        # Commands whose hook waits for a person, or went away while it did.
        self._unapproved: set[Use] = set()
        self._exact_keys = preset.folder / "exact-keys"
        if are_required:
            (preset.folder / "tickets-required").touch()

    def turn_ended(self) -> None:
        while self._left_over:
            self._left_over.pop().close()
        self._keep_unapproved({use for use in self._unapproved if use.call.is_waiting})

    async def admitted(self, use: Use, hook: Before) -> bool:
        if not (hook.command_key and use.call.request.question and use.call.is_waiting):
            return await use.call.admitted()
        self._keep_unapproved(self._unapproved | {use})
        is_admitted = await use.call.admitted()
        self._keep_unapproved(self._unapproved - {use})
        return is_admitted

    def _keep_unapproved(self, uses: set[Use]) -> None:
        self._unapproved = uses
        if uses:
            self._exact_keys.touch()
        else:
            self._exact_keys.unlink(missing_ok=True)

    async def issue(self, use: Use, hook: Before) -> None:
        """Or refuse the call. Its clocks stand still until the command starts."""
        use.call.set_held(True)
        while not (use.call.ending or use.command):
            if not (twin := self._twin_of(hook)):
                self._make(use, hook)
            elif self._preset.starts_commands_at_once and await _starts_in_time(twin, use):
                continue
            elif twin in self._left_over:
                twin.close()
            else:
                _refuse(use, "the same command is about to start for another call, and the two could not be told apart")

    def _twin_of(self, hook: Before) -> Command | None:
        self._due = [command for command in self._due if not command.settled.is_set()]
        for command in self._due:
            # With no ids, nothing tells two equal calls apart, and each is simply the one whose ticket it takes.
            is_equal = not self._preset.gives_ids and command.is_background == hook.is_background
            if command.key == hook.command_key and (not is_equal or command in self._left_over):
                return command
        return None

    def _make(self, use: Use, hook: Before) -> None:
        assert hook.command_key
        folder = self._preset.folder / "calls" / str(use.call.number)
        try:
            if hook.is_background:
                use.command = self._jobs.expect(folder, hook.command_key, use.call)
            else:
                copies_output = bool(use.call.request.idle_timeout)
                use.command = Command(folder, hook.command_key, use, is_background=False, copies_output=copies_output)
        except OSError as error:
            _refuse(use, f"the gateway cannot keep this command's clock: {error.strerror}")
        else:
            self._due.append(use.command)


async def _starts_in_time(twin: Command, use: Use) -> bool:
    """True also if the call that waits for it is cut meanwhile."""
    waits = [asyncio.create_task(event.wait()) for event in (twin.settled, use.was_cut)]
    try:
        done, _ = await asyncio.wait(waits, timeout=_START_TIMEOUT, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
    return bool(done)


def _refuse(use: Use, cause: str) -> None:
    use.call.report(Event.CUT, Ending(Outcome.REFUSED, Reason.OVERLOADED, cause))
