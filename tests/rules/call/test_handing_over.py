"""What the retry guard leaves for the run that resumes its own, and what that run makes of it."""

import pytest

from curfew.api.codes import Reason, Semantics, SideEffect
from curfew.api.wire.handover import Conversation, CutWrite, Handover, Verification
from curfew.api.wire.ledger import CallResolved
from curfew.rules.call.endings import identity
from curfew.rules.call.evidence import Evidence
from curfew.rules.call.guard import with_resolutions
from curfew.rules.call.lifecycle import State
from curfew.rules.run import run_state
from curfew.rules.run.entries import Conversing, TookOver
from tests.rules.driver import Driver, model_call, tool_call

CHECK = Verification(server="s", tool="order", verify_with="check")


def write(call, fingerprint, effect=SideEffect.UNKNOWN, run="first", **fields):
    return CutWrite(run=run, call=call, fingerprint=fingerprint, side_effect=effect, **fields)


def resuming(*writes, conversation=None):
    run = Driver()
    run.write(TookOver(handover=Handover(writes=list(writes), conversation=conversation)))
    assert run.run_state.has_taken_over
    return run


def test_every_write_that_may_have_happened_is_handed_over_those_in_flight_too():
    run = Driver()
    run.cut(run.open("pay", verify_with="balance"))
    run.answer(run.open("balance", "", Semantics.READ_ONLY))
    run.settle(run.cut(run.open("mail")), Evidence(State.SUCCEEDED))
    run.cut(run.open("unsent"), State.NOT_STARTED)
    cut = run.open("order", "a", verify_with="check")
    run.open("order", "b", verify_with="check")
    run.open("push")
    run.open("read", "", Semantics.READ_ONLY)
    run.cut(cut)
    assert run.run_state.handover("first").writes == [
        write(1, "spay", has_pass=True),
        write(3, "smail", SideEffect.APPLIED),
        write(5, "sordera", awaits=CHECK),
        write(6, "sorderb", awaits=CHECK),
        write(7, "spush"),
    ]


def test_inherited_writes_go_on_under_their_own_run_and_number_and_the_newest_are_kept(monkeypatch):
    writes = [write(9, "sordera", awaits=CHECK), write(1, "spay", has_pass=True), write(2, "smail", SideEffect.APPLIED)]
    run = resuming(*writes)
    run.cut(run.open("push"))
    assert run.run_state.handover("second").writes == [*writes, write(1, "spush", run="second")]
    monkeypatch.setattr(run_state, "MAX_REMEMBERED_CUTS", 1)
    assert run.run_state.handover("second").writes == [write(1, "spush", run="second")]


def test_an_inherited_doubt_names_its_run_and_the_very_first_call_may_verify_it():
    run = resuming(write(7, "sordera", awaits=CHECK))
    assert run.verdict(tool_call("order", "b")).message.startswith("call 7 of the earlier run first was cut")
    run.answer(run.open("check", "", Semantics.READ_ONLY))
    assert run.run_state.guard.retry_of("sordera") is None, "this ledger has no such call"
    assert run.open("order", "a")


def test_an_inherited_write_is_not_taken_for_one_of_the_runs_own():
    run = resuming(write(1, "smail", SideEffect.APPLIED))
    run.cut(run.open("push"))
    inherited, own = (run.verdict(tool_call(tool)) for tool in ("mail", "push"))
    assert inherited.message.startswith("call 1 of the earlier run first, with")
    assert own.message.startswith("call 1, with") and own.reason is Reason.RETRY_BLOCKED


@pytest.mark.parametrize("applied", [True, False])
def test_a_persons_word_takes_the_place_of_the_check(applied):
    run = Driver()
    line = run.cut(run.open("order", "a", verify_with="check"))
    run.write(CallResolved(**run.stamp(), **identity(line), applied=applied))
    assert run.open("order", "b")
    assert bool(run.open("order", "a")) is not applied


def test_a_word_given_after_the_run_changes_only_its_own_calls():
    others = [write(1, "c", run="other"), write(3, "d")]
    writes = [write(1, "a", awaits=CHECK), write(2, "b"), *others]
    resolved = with_resolutions(writes, "first", {1: True, 2: False})
    assert list(resolved) == [write(1, "a", SideEffect.APPLIED), *others]


def test_a_new_conversation_is_handed_over_only_once_a_model_was_called():
    earlier, own = Conversation(session="earlier"), Conversation(session="own")
    run = resuming(conversation=earlier)
    run.write(Conversing(conversation=own))
    run.open("look")
    assert run.run_state.handover("r").conversation == earlier
    assert run.send(model_call(1)) and run.send(model_call(1))
    assert (run.run_state.handover("r").conversation, run.run_state.models.calls) == (own, 2)

    unnamed = Driver()
    unnamed.send(model_call(1))
    assert unnamed.run_state.handover("r").conversation == Conversation()
