"""What a person is shown, and when they are asked."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from curfew.api.codes import Kind, Reason
from curfew.api.wire.answers import MAX_SHOWN_BYTES, WaitingCall
from curfew.api.wire.ledger import CallAnswered, CallResolved, CallStarted, CallWaiting, RunHeld
from curfew.api.wire.plan import ApprovalPlan
from curfew.rules.call.admission import Ask, Refusal, Wait
from curfew.rules.call.endings import identity
from curfew.rules.call.evidence import Evidence
from curfew.rules.call.lifecycle import State
from curfew.rules.call.questions import CannotBeShown, Question, read_json, shown, strictest
from curfew.rules.fence.shown_requests import describe
from curfew.rules.run import run_state
from curfew.rules.run.entries import Asked, Charges, Opened
from curfew.rules.spec.limits import Rejection
from tests.rules.driver import NOW, Driver, tool_call
from tests.support.manifests import plan

ANY = ApprovalPlan()


@given(st.dictionaries(st.text(max_size=9), st.text(max_size=20), max_size=5))
def test_what_is_shown_is_printable_and_means_what_was_sent(arguments):
    text = shown(read_json(json.dumps(arguments).encode()))
    assert text.isprintable() and json.loads(text) == arguments


def test_escapes_hide_nothing_numbers_stay_exact_and_what_has_no_shape_is_spelled_out():
    sent = '{"a": "\\u0072m ü\u202e\u3164\U000e0041", "b": 0.10000000000000000001}'
    assert shown(read_json(sent.encode())) == '{"a":"rm ü\\u202e\\u3164\\udb40\\udc41","b":0.10000000000000000001}'


@pytest.mark.parametrize(
    ("sent", "why"),
    [
        (b'[{"a": 1, "\\u0061": 2}]', "one key twice"),
        (b'"%b"' % (b"x" * (MAX_SHOWN_BYTES - 1)), "longer than"),
        (b'"%b"' % ("\u202e" * 1000).encode(), "longer than"),
        (b'"\\ud800"', "not valid text"),
        (b"[" * 50_000, "not valid JSON"),
        (b'"\xff"', "not valid JSON"),
    ],
    ids=["twins", "long", "long once spelled out", "half a character", "deep", "no UTF-8"],
)
def test_what_cannot_be_shown_says_why(sent, why):
    with pytest.raises(CannotBeShown, match=why):
        shown(read_json(sent))


@pytest.mark.parametrize("body", [b"amount=9", b"0001", b"00ffshort", b"0005\xff"])
def test_only_a_real_push_is_shown_by_a_digest(body):
    with pytest.raises(CannotBeShown):
        describe("https://a.test/git-receive-pack", [], body, is_a_push=True)


def test_of_several_entries_the_shortest_wait_counts():
    assert strictest([None, None]) is None and strictest([None, ANY]) == ANY
    assert strictest([ANY, ApprovalPlan(timeout=9), ApprovalPlan(timeout=5)]).timeout == 5


def test_a_held_run_still_asks_but_not_in_vain_and_a_yes_does_not_end_the_hold():
    run, request = Driver(toolCalls=1), tool_call("pay", approval=ANY)
    assert run.verdict(request) == Ask()
    assert run.verdict(request, wrapping_up=True).reason is Reason.WRAP_UP
    run.open("look")
    assert run.verdict(request).reason is Reason.TOOL_CALLS_EXHAUSTED

    run.write(RunHeld(**run.stamp(), reason=Reason.HOLD_REQUESTED, message=""))
    assert run.verdict(request) == Ask()
    assert run.verdict(tool_call("pay", approval=ANY, max_calls=0)).reason is Reason.MAX_CALLS_REACHED
    request.is_approved = True
    assert run.verdict(request) == Wait(is_held=True)


def test_a_call_that_needs_approval_gets_its_question_or_is_refused():
    plain, asking, garbled = tool_call("t"), *(tool_call("t", approval=ApprovalPlan(timeout=5)) for _ in range(2))
    for request in plain, asking:
        request.show(lambda: {"to": "b"})
    garbled.show(lambda: read_json(b"{"))
    assert (plain.question, asking.question) == (None, Question('{"to":"b"}', 5))
    why = "it needs a person's approval, and cannot be shown: it is not valid JSON"
    assert Driver().verdict(garbled) == Refusal(Reason.CANNOT_BE_SHOWN, why)


def test_a_call_waits_in_the_state_until_it_is_answered_or_opened_and_is_in_flight_once(monkeypatch):
    monkeypatch.setattr(run_state, "MAX_LISTED_APPROVALS", 1)
    run, asked = Driver(), []
    calls = [{"call": number, "kind": Kind.TOOL, "server": "s", "method": "m"} for number in (1, 2)]
    for call in calls:
        run.write(CallWaiting(**run.stamp(), **call))
        asked.append(WaitingCall(id="id", call=call["call"], server="s", method="m", since=NOW, deadline=NOW))
        run.write(Asked(waiting=asked[-1]))

    def waits():
        state = run.run_state.state("pod")
        return state.pending_approval_count, state.pending_approvals, state.usage.in_flight, state.seq

    assert waits() == (2, asked[:1], 2, 2)
    run.write(CallAnswered(**run.stamp(), **calls[0], approved=True))
    assert waits() == (1, asked[1:], 2, 3)
    run.write(Opened(line=CallStarted(**run.stamp(), **calls[1]), charges=Charges()))
    assert waits() == (0, [], 2, 4)


def test_a_persons_word_gives_way_only_to_news_that_the_write_happened():
    run = Driver()
    line = run.cut(run.open("pay"))
    run.write(CallResolved(**run.stamp(), **identity(line), applied=False))
    run.settle(line, Evidence(State.CUT_WORKING, task_id="t"))
    assert not run.run_state.handover("r").writes and not run.run_state.unresolved_count

    run.settle(line, Evidence(State.SUCCEEDED))
    assert "did take effect" in run.verdict(tool_call("pay")).message and not run.run_state.unresolved_count


@pytest.mark.parametrize(
    ("spec", "why"),
    [
        ({"network": {"allow": [{"url": "https://a.test", "approvalTimeout": "1m"}]}}, "has no effect without"),
        ({"agent_field": {"preset": "Codex", "tools": [{"name": "Bash", "approvalTimeout": "1m"}]}}, "has no effect"),
        ({"agent_field": {"preset": "Codex", "tools": [{"name": "exec", "approval": "Required"}]}}, "calls no hook"),
        ({"agent_field": {"tools": [{"name": "Bash", "approval": "Required"}]}}, "needs a preset"),
    ],
)
def test_an_approval_that_would_do_nothing_is_rejected(spec, why):
    with pytest.raises((Rejection, ValueError), match=why):
        plan(**spec)
