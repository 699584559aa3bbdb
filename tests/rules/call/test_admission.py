"""Which calls are sent, which wait, and what the others are told."""

from decimal import Decimal

import msgspec
import pytest

from curfew.api.codes import Kind, Outcome, Reason
from curfew.api.wire.amounts import Amount, Ceilings
from curfew.api.wire.ledger import BudgetChanged, RunHeld, RunResumed
from curfew.api.wire.plan import ToolPlan
from curfew.api.wire.state import Cause
from curfew.rules.bills.reservation import Demand, Rate, Tariff
from curfew.rules.call import admission
from curfew.rules.call.admission import CallRequest, Refusal, Wait
from curfew.rules.call.evidence import Evidence
from curfew.rules.call.lifecycle import COMPLETED, Ending, State
from curfew.rules.call.loops import Waiting
from curfew.rules.run import run_state
from curfew.rules.run.entries import Caused, Charges, Closing, Finishing, Returned, Turned
from curfew.rules.run.exhaustion import next_turn
from curfew.rules.run.meter import Bill
from tests.rules.driver import NOW, Driver, model_call, tool_call

TARIFF = Tariff((Rate(0, Decimal("0.0001"), Decimal("0.0002")),))
LISTING = CallRequest(kind=Kind.TOOL, server="s", method="tools/list", timeout=1, idle_timeout=None)


def test_a_run_with_a_cause_pays_for_nothing_more_and_a_closed_one_sends_nothing():
    run = Driver()
    run.write(Caused(cause=Cause(reason=Reason.COST_EXHAUSTED, message="no money", time=NOW)))
    run.write(Caused(cause=Cause(reason=Reason.STOP_REQUESTED, message="too late", time=NOW)))
    refusal = Refusal(Reason.COST_EXHAUSTED, "the run was stopped: no money")
    assert [run.verdict(one) for one in (tool_call("t"), model_call(1), LISTING)] == [refusal, refusal, Charges()]
    run.write(Closing())
    assert run.verdict(LISTING) == refusal


@pytest.mark.parametrize("reason", [None, Reason.COMPLETED, Reason.AGENT_FAILED])
def test_a_run_that_ends_by_itself_is_not_said_to_be_stopped(reason):
    run = Driver()
    run.run_state.condition.cause = reason and Cause(reason=reason, message="it exited", time=NOW)
    run.write(Closing())
    assert run.verdict(LISTING).reason is (reason or Reason.RUN_ENDED)
    assert run.verdict(LISTING).message.startswith("the run has ended: it exited" if reason else "the run is ending")


def test_wrap_up_refuses_only_tools_that_are_not_allowed_in_it():
    run = Driver(wrapUp="1m")
    refusal = run.verdict(tool_call("t"), wrapping_up=True)
    assert refusal.reason is Reason.WRAP_UP and "last 1m" in refusal.message
    for request in tool_call("t", allow_during_wrap_up=True), model_call(1), LISTING:
        assert isinstance(run.verdict(request, wrapping_up=True), Charges)


def test_the_limits_on_calls_in_flight_and_on_counted_tools(monkeypatch):
    monkeypatch.setattr(admission, "MAX_COUNTED_TOOLS", 1)
    run = Driver()
    assert run.verdict(LISTING, in_flight=4095) == Charges()
    assert run.verdict(LISTING, in_flight=4096) == Refusal(
        Reason.OVERLOADED, "4096 calls are in flight, which is the limit"
    )
    assert run.open("a", "1", max_calls=2) and run.open("uncounted")
    assert run.verdict(tool_call("b", max_calls=2)) == Refusal(
        Reason.OVERLOADED, "maxCalls is counted for 1 tools, the limit"
    )
    assert run.open("a", "2", max_calls=2)
    assert run.verdict(tool_call("a", max_calls=2)) == Refusal(
        Reason.MAX_CALLS_REACHED, "its maxCalls is 2 and 2 is used"
    )


def test_a_call_that_has_repeated_too_often_is_refused():
    run = Driver(maxRepeats=1)
    for _ in range(2):
        assert isinstance(run.verdict(tool_call("t")), Charges)
        run.write(Returned(fingerprint="st", result="same"))
    refusal = run.verdict(tool_call("t"))
    assert refusal.reason is Reason.LOOPING and "repeated once" in refusal.message
    run.write(Returned(fingerprint="st", result="same", waiting=Waiting.PAUSES))
    assert isinstance(run.verdict(tool_call("t")), Charges)


def test_a_call_that_is_only_observed_is_charged_whatever_is_left():
    run, request = Driver(toolCalls=1), tool_call("t")
    run.open("first")
    request.is_observed = True
    assert run.verdict(request).is_tool_call


def test_a_budget_may_be_spent_exactly_and_the_call_past_it_exhausts_the_run():
    run, paid = Driver(toolCalls=3, costUSD=1), {"cost_per_call_usd": Decimal("0.5")}
    assert run.open("a", **paid) and run.open("b", **paid)
    message = "budget.costUSD is $1.00 and $1.00 is used, and the next call needs $0.50"
    assert run.verdict(tool_call("c", **paid)) == Refusal(Reason.COST_EXHAUSTED, message, exhausts=True)
    assert run.open("free")
    assert run.verdict(tool_call("d")).reason is Reason.TOOL_CALLS_EXHAUSTED


def test_a_call_waits_for_what_is_only_reserved_and_is_priced_for_what_is_left_and_free():
    run, rooms = Driver(tokens=100), []
    run.end(run.send(model_call(30)), COMPLETED, Evidence(State.SUCCEEDED, bill=lambda: Bill(output_tokens=10)))
    run.send(model_call(60))
    assert run.verdict(model_call(31)) == run.verdict(model_call(90)) == Wait()
    assert run.verdict(model_call(91)).reason is Reason.TOKENS_EXHAUSTED
    request = model_call(30)
    request.price = lambda *both: rooms.extend(both) or Bill(output_tokens=30)
    assert run.verdict(request) == Charges(reservation=Bill(output_tokens=30))
    assert rooms == [Ceilings(tokens=90), Ceilings(tokens=30)]


@pytest.mark.parametrize(
    ("budget", "tokens", "cost", "goes_alone"),
    [({"tokens": 99}, 11, 1, True), ({"tokens": 99}, 10, 2, True), ({"tokens": 99}, 10, 1, False), ({}, 11, 2, False)],
)
def test_a_model_that_cost_more_than_it_reserved_takes_one_call_at_a_time(budget, tokens, cost, goes_alone):
    run, bill = Driver(**budget), Bill(input_tokens=tokens, cost_usd=Decimal(cost))
    run.end(run.send(model_call(10, 1)), COMPLETED, Evidence(State.SUCCEEDED, bill=lambda: bill))
    assert run.send(model_call(1, model="other")) and run.send(model_call(1, model="other")) and run.send(model_call(1))
    assert (run.verdict(model_call(1)) == Wait()) == goes_alone


def turn(input_tokens, cap):
    request = model_call(0)
    request.demand = Demand(input_tokens=input_tokens, cap=cap, default_cap=4096, tariff=TARIFF)
    request.price = request.demand.reserve
    return request


@pytest.mark.parametrize(("cap", "useful"), [(32_000, 8192), (500, 500), (None, 2048)])
def test_with_hold_a_turn_is_not_sent_with_too_little_room_to_answer(cap, useful):
    assert Driver(tokens=1000 + useful, onExhausted="Hold").verdict(turn(1000, cap)).reservation.output_tokens == useful
    assert Driver(tokens=999 + useful, onExhausted="Hold").verdict(turn(1000, cap)).exhausts
    assert Driver(tokens=999 + useful).verdict(turn(1000, cap)).reservation.output_cap == useful - 1


def test_a_held_run_holds_all_that_costs_and_nothing_else():
    run = Driver()
    for reason in Reason.HOLD_REQUESTED, Reason.COST_EXHAUSTED:
        run.write(RunHeld(**run.stamp(), reason=reason, message="why"))
    assert run.run_state.state("pod").hold == Cause(reason=Reason.COST_EXHAUSTED, message="why", time=NOW)
    run.write(RunResumed(**run.stamp(), reason=Reason.COST_EXHAUSTED))
    assert [run.verdict(one) for one in (tool_call("t"), model_call(1), LISTING)] == [Wait(True), Wait(True), Charges()]
    run.write(RunResumed(**run.stamp(), reason=Reason.HOLD_REQUESTED))
    assert run.open("t").line.seq == 5


def test_with_finish_two_turns_are_kept_from_tools_and_one_from_the_model_until_it_is_told():
    needed = next_turn(turn(1, 32_000).demand, 8000)
    assert needed == Amount(tokens=12_048, cost_usd=Decimal("1.4096"))
    run = Driver(tokens=24_096, costUSD=3, onExhausted="Finish")
    for size in needed, Amount(tokens=1):
        run.write(Turned(turn=size))
    assert run.verdict(tool_call("dear", cost_per_call_usd=Decimal("0.2"))).reason is Reason.COST_EXHAUSTED
    assert run.verdict(tool_call("t")).is_tool_call
    run.plan = msgspec.structs.replace(run.plan, ceilings=Ceilings(tokens=24_095))
    message = "budget.tokens is 24095 and 0 is used, and the rest is kept for finishing"
    assert run.verdict(tool_call("t")) == Refusal(Reason.TOKENS_EXHAUSTED, message, exhausts=True)
    assert run.verdict(tool_call("save", allow_during_wrap_up=True)).is_tool_call
    assert run.verdict(turn(1000, 32_000)).reservation.amount.tokens == 12_047

    run.write(Finishing(reason=Reason.COST_EXHAUSTED, message="first"))
    run.write(Finishing(reason=Reason.TOKENS_EXHAUSTED, message="second"))
    assert run.verdict(turn(1000, 32_000)).reservation.amount.tokens == 24_095
    assert run.verdict(tool_call("t")) == Refusal(Reason.COST_EXHAUSTED, "first", exhausts=True)
    assert run.run_state.condition.refusals_to_finish == 2
    run.write(BudgetChanged(**run.stamp(), deadline=NOW, budget=Ceilings(), generation=4))
    assert (
        run.run_state.condition.finishing,
        run.run_state.condition.refusals_to_finish,
        run.run_state.state("pod").edit,
    ) == (None, 0, 4)


def test_calls_in_flight_add_up_their_reservations():
    run = Driver(tokens=100)
    assert run.send(model_call(40)) and run.send(model_call(40))
    assert run.verdict(model_call(40)) == Wait()


def test_a_run_counts_as_wrapped_up_until_an_ordinary_tool_is_admitted_again():
    run = Driver()
    run.end(run.open("work"), Ending(Outcome.TIMED_OUT, Reason.WRAP_UP, "late"), Evidence(State.CUT_SENT))
    run.answer(run.open("save", allow_during_wrap_up=True))
    run.answer(run.open("save again", allow_during_wrap_up=True))
    assert run.run_state.state("pod").wrapped_up_calls == 1
    run.open("more")
    assert run.run_state.state("pod").wrapped_up_calls == 0


def test_what_is_kept_for_the_last_turn_is_neither_left_nor_free_unless_this_turn_needs_it():
    def rooms(tokens, request):
        run, offered = Driver(tokens=tokens, onExhausted="Finish"), []
        run.write(Turned(turn=Amount(tokens=500)))
        run.send(model_call(100))
        request.price = lambda *both: offered.extend(room.tokens for room in both) or Bill()
        run.verdict(request)
        return offered

    assert rooms(2000, turn(1000, 500)) == [1500, 1400]
    assert rooms(1999, turn(1000, 500)) == [1999, 1899]
    assert rooms(1499, turn(1000, 500)) == [1499, 1399]
    assert rooms(2000, model_call(1)) == [2000, 1900]


def test_only_so_many_models_are_remembered_for_costing_more_than_they_reserved(monkeypatch):
    monkeypatch.setattr(run_state, "MAX_OVERSPENDERS", 1)
    run, dearer = Driver(), Evidence(State.SUCCEEDED, bill=lambda: Bill(input_tokens=2))
    for model in "ab":
        run.end(run.send(model_call(1, model=model)), COMPLETED, dearer)
    assert run.run_state.overspenders == {"p/a"}


def test_what_is_spent_brings_the_finish_nearer():
    run = Driver(costUSD=3, onExhausted="Finish")
    run.write(Turned(turn=Amount(tokens=1, cost_usd=Decimal(1))))
    assert run.open("paid", cost_per_call_usd=Decimal(1))
    assert run.verdict(tool_call("t", cost_per_call_usd=Decimal("0.01"))).exhausts


def test_a_command_over_its_entrys_max_calls_is_told_which_entry():
    request = tool_call("Bash")
    request.command_entries = [ToolPlan(name="Bash(git push *)", max_calls=0)]
    assert Driver().verdict(request).message == "the maxCalls of Bash(git push *) is 0 and 0 is used"
