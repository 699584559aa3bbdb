"""The calls that wait for a person, and what people say of calls. `api/wire/answers.py` has the protocol."""

import asyncio
import math
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from curfew.api.codes import Outcome, Reason
from curfew.api.text import clip, duration_text, printable
from curfew.api.wire.answers import Approval, Resolution, WaitingCall
from curfew.api.wire.ledger import CallAnswered, CallResolved
from curfew.gateway.call.call import Call
from curfew.gateway.call.deadline import Deadline
from curfew.gateway.recorder import Recorder
from curfew.rules.call.endings import identity
from curfew.rules.call.lifecycle import Ending
from curfew.rules.run.entries import Asked

_MAX_REASON_BYTES, _MAX_NAME_BYTES = 500, 256
_SIGN_OF_LIFE_INTERVAL = 1.0


@dataclass(frozen=True)
class _Wait:
    id: str
    since: datetime
    expiry: float
    timer: asyncio.TimerHandle | None


class Approvals:
    """No id outlives its gateway: a restart ends every wait, and no answer fits a call that comes after it."""

    def __init__(self, recorder: Recorder, deadline: Deadline) -> None:
        self._recorder, self._run_state, self._deadline = recorder, recorder.run_state, deadline
        self._waits: dict[Call, _Wait] = {}
        self._resolutions_seen: Mapping[int, Resolution] = {}
        self._sign_of_life: asyncio.TimerHandle | None = None

    def ask(self, call: Call) -> None:
        assert call.request.question
        call.wait_for_room()
        call.set_held(True)
        timer, expiry = None, math.inf
        if timeout := call.request.question.timeout:
            why = f"it needs a person's approval, and nobody answered within {duration_text(timeout)}"
            expiry = self._deadline.now() + timeout
            timer = self._deadline.at(expiry, lambda: call.cut(Ending(Outcome.REFUSED, Reason.APPROVAL_TIMEOUT, why)))
        self._waits[call] = _Wait(f"{call.number}-{secrets.token_hex(8)}", datetime.now(UTC), expiry, timer)
        self._list(call)
        if not self._sign_of_life:
            self._show_life()

    def forget(self, call: Call) -> None:
        if (wait := self._waits.pop(call, None)) and wait.timer:
            wait.timer.cancel()

    def follow_deadline(self) -> None:
        for call in self._waits:
            self._list(call)

    def end_all(self, ending: Ending) -> None:
        for call in list(self._waits):
            call.cut(ending)

    def hear(self, approvals: Mapping[str, Approval]) -> Iterator[Call]:
        """Ends the calls that are denied, and yields those that are approved."""
        for call, wait in list(self._waits.items()):
            if (answer := approvals.get(wait.id)) and call in self._waits and self._run_state.condition.is_running:
                self.forget(call)
                by, reason = _plain(answer.by, _MAX_NAME_BYTES), _plain(answer.reason, _MAX_REASON_BYTES)
                fields = {**identity(self._run_state.waiting[call.number]), **self._recorder.stamp()}
                self._recorder.write(CallAnswered(**fields, approved=answer.is_approved, by=by, message=reason))
                if answer.is_approved:
                    call.request.is_approved = True
                    yield call
                else:
                    why = "a person denied it" + (f": {reason.rstrip('.')}" if reason else "")
                    call.cut(Ending(Outcome.REFUSED, Reason.DENIED, why))

    def resolve(self, resolutions: Mapping[int, Resolution]) -> None:
        """Each counts only when it is first read, so that one which came before its call was cut never does."""
        seen, self._resolutions_seen = self._resolutions_seen, resolutions
        for number, word in resolutions.items():
            cut = self._run_state.cut.get(number)
            if cut and cut.is_unresolved and word != seen.get(number) and not self._run_state.condition.has_ended:
                fields = {**identity(cut.line), **self._recorder.stamp()}
                by = _plain(word.by, _MAX_NAME_BYTES)
                self._recorder.write(CallResolved(**fields, applied=word.is_applied, by=by))

    def _list(self, call: Call) -> None:
        request, wait = call.request, self._waits[call]
        assert request.question
        left = min(wait.expiry, call.cutoff) - self._deadline.now()
        waiting = WaitingCall(
            id=wait.id,
            call=call.number,
            server=request.server,
            method=request.method,
            tool=request.tool and printable(request.tool),
            url=request.url,
            arguments=request.question.arguments,
            since=wait.since,
            deadline=datetime.now(UTC) + timedelta(seconds=left),
        )
        self._recorder.write(Asked(waiting=waiting))

    def _show_life(self) -> None:
        """A sub-agent that waits for a person must not look idle to its parent."""
        now, self._sign_of_life = self._deadline.now(), None
        if self._waits:
            self._recorder.note_progress(now)
            self._sign_of_life = self._deadline.at(now + _SIGN_OF_LIFE_INTERVAL, self._show_life)


def _plain(text: str | None, max_bytes: int) -> str | None:
    return clip(printable(text[:max_bytes]), max_bytes) if text else None
