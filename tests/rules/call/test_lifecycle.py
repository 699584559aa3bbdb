"""Promises 3 to 5, for every sequence of events, on the real `Call` with a recorder that keeps a list."""

from datetime import UTC, datetime, timedelta
from itertools import product

import msgspec
import pytest

from curfew.api.codes import Kind, Outcome, Reason, Semantics, SideEffect, Work
from curfew.api.wire.ledger import CallSettled
from curfew.gateway.call import Call
from curfew.gateway.call.deadline import Deadline
from curfew.gateway.faults import Fault, Unreachable
from curfew.rules.call import lifecycle
from curfew.rules.call.lifecycle import (
    LISTENING,
    OPEN,
    RECORD,
    TOOL_ERROR,
    Ending,
    Event,
    State,
    rejection,
)
from curfew.rules.run.entries import Ended
from tests.rules.driver import TIMED_OUT, Driver, tool_call

ERROR = Ending(Outcome.PROTOCOL_ERROR, Reason.SERVER_ERROR, "an error")
# All that an adapter can report, and the outcome that the agent is given if it comes first.
REPORTS = {
    "sent": (Call.sending, None),
    "progress": (Call.progress, None),
    "pending": (lambda call: call.progress(claim="Pending"), None),
    "applied": (lambda call: call.progress(claim="Applied"), None),
    "result": (Call.answered, {Outcome.COMPLETED}),
    "tool error": (lambda call: call.answered(TOOL_ERROR), {Outcome.TOOL_ERROR}),
    "invalid": (lambda call: call.report(Event.DECLINED, ERROR), {Outcome.PROTOCOL_ERROR}),
    "stopped": (lambda call: call.stopped(ERROR), {Outcome.PROTOCOL_ERROR}),
    "403": (lambda call: call.rejected(403, "it"), {Outcome.PROTOCOL_ERROR, Outcome.UPSTREAM_LOST}),
    "408": (lambda call: call.rejected(408, "it"), {Outcome.UPSTREAM_LOST}),
    "unreachable": (lambda call: call.lost(Unreachable("no route")), {Outcome.UPSTREAM_LOST}),
    "lost": (lambda call: call.lost(Fault("reset")), {Outcome.UPSTREAM_LOST}),
    "cut": (lambda call: call.cut(TIMED_OUT), {Outcome.TIMED_OUT}),
}
PROGRESS = {"progress", "pending", "applied"}
ENDINGS = {"result", "tool error", "invalid", "stopped"}


def possible_after(history):
    """A server says nothing of a request that never left, and nothing after its answer."""
    endings = [name for name in history if REPORTS[name][1]]
    has_left = "sent" in history and not (endings and history.index(endings[0]) < history.index("sent"))
    is_over = set(history) & (ENDINGS | {"403", "unreachable"})
    return list(REPORTS) if has_left and not is_over else ["sent", "unreachable", "lost", "cut"]


def play(driver, history, semantics):
    """Checks the promises after the last event. Returns all that the call's future depends on."""
    driver.run_state, request, told, may_send = type(driver.run_state)(), tool_call("order", "", semantics), [], []
    driver.entries.clear()
    call = Call(request, driver, Deadline(driver.plan, lambda: 0, list), None, lambda: told.append(1), lambda _: None)
    call.admit(driver.verdict(request))
    for name in history:
        was_open, answer = call.ending is None, REPORTS[name][0](call)
        if name == "sent":
            assert answer == was_open
            may_send.append(answer)
    call._timer and call._timer.cancel()

    # 4: one ending, and it is the first thing that happened.
    endings = [entry.line for entry in driver.entries if isinstance(entry, Ended)]
    settled = [entry for entry in driver.entries if isinstance(entry, CallSettled)]
    first = next((name for name in history if REPORTS[name][1]), None)
    assert len(endings) == bool(first) == (call.evidence.state not in OPEN)
    assert all(line.outcome in REPORTS[first][1] for line in endings + settled)
    # 3: the adapter hears of a cut once, so that it answers the agent; from then on all is late, and only recorded.
    assert len(told) == call.is_cut and (call.is_cut or not settled)
    has_late_result = call.is_cut and bool({"result", "tool error"} & set(history))
    assert any(line.late_result for line in settled) == has_late_result
    # 5: only what was seen.
    seen, writes = set(history), semantics is not Semantics.READ_ONLY
    for line in (endings + settled)[-1:]:
        never_began = not any(may_send) or (bool(seen & {"403", "invalid", "unreachable"}) and not seen & PROGRESS)
        assert {
            Work.NOT_STARTED: never_began,
            Work.COMPLETED: bool(seen & ENDINGS - {"stopped"}),
            Work.STOPPED: "stopped" in seen,
            Work.UNKNOWN: any(may_send) and not seen & ENDINGS,
        }[line.work]
        has_applied = "applied" in seen or (writes and "result" in seen)
        assert {
            SideEffect.APPLIED: has_applied,
            SideEffect.NONE: not has_applied and (not writes or never_began or {"pending", "stopped"} <= seen),
            SideEffect.UNKNOWN: writes and not has_applied and not {"pending", "stopped"} <= seen,
        }[line.side_effect]
        if writes and call.is_cut and line.side_effect is not SideEffect.NONE:
            assert driver.open("order") is None, "a write in doubt may be repeated"
    return call.evidence.state, call.evidence.claim, first, frozenset(history), any(may_send)


@pytest.mark.parametrize("semantics", [Semantics.NON_IDEMPOTENT, Semantics.READ_ONLY])
async def test_every_sequence_of_events_keeps_promises_3_to_5(semantics):
    """Sequences that leave a call in the same condition have the same future, so this covers every length."""
    driver, conditions, histories = Driver(), set(), [()]
    driver.plan = msgspec.structs.replace(driver.plan, deadline=datetime.now(UTC) + timedelta(days=1))
    for history in histories:
        if (condition := play(driver, history, semantics)) not in conditions:
            conditions.add(condition)
            histories += [(*history, name) for name in possible_after(history)]
    assert {state for state, *_ in conditions} == set(State)


def test_nothing_leads_back_whatever_is_reported():
    assert lifecycle.after(State.UNSENT, Event.SENT) is State.SENT
    for state, event in product(State, Event):
        after = lifecycle.after(state, event)
        assert after not in OPEN or state in OPEN
        assert after is state or state in OPEN + LISTENING
        assert after not in OPEN or event in (Event.SENT, Event.PROGRESS)
        if state in (State.WORKING, State.CUT_WORKING):
            assert RECORD[after][0] is not Work.NOT_STARTED


def test_a_status_is_proof_only_if_it_is_known_to_be():
    def proofs(kind):
        return {status for status in range(300, 600) if rejection(kind, status) is Event.TURNED_AWAY}

    client_errors = {400, 401, 402, 403, 404, 405, 406, 407, 410, 411, 412, 413, 414, 415, 416, 417, 421, 422, 423}
    assert proofs(Kind.TOOL) == {301, 307, 308, *client_errors, 425, 426, 428, 429, 431, 451, 501, 505, 511}
    assert set(range(300, 600)) - proofs(Kind.MODEL) == {408, 502, 504, 520, 524}


async def test_a_command_that_was_kept_from_starting_has_no_late_result_though_its_agent_reports_one():
    driver, request = Driver(), tool_call("Bash")
    driver.plan = msgspec.structs.replace(driver.plan, deadline=datetime.now(UTC) + timedelta(days=1))
    call = Call(request, driver, Deadline(driver.plan, lambda: 0, list), None, list, lambda _: None)
    call.admit(driver.verdict(request))
    call.sending()
    call.cut(TIMED_OUT)
    call.report(Event.TURNED_AWAY, TIMED_OUT)
    call.answered(TOOL_ERROR)
    assert (call.ending.work, call.ending.late_result) == (Work.NOT_STARTED, False)
