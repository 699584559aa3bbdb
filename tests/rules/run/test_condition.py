from datetime import timedelta
from itertools import product

import pytest

from curfew.api.codes import Reason
from curfew.api.wire.ledger import RunEnded, RunHeld
from curfew.api.wire.state import Cause
from curfew.rules.run.condition import RunCondition, Stage, drained_at
from curfew.rules.run.entries import Caused, Closed, Closing, Finishing
from tests.rules.driver import NOW

STAMP = {"v": 1, "seq": 1, "time": NOW, "namespace": "n", "run": "r", "run_uid": "u"}
SPENT, STOP = (Cause(reason=why, message="", time=NOW) for why in (Reason.COST_EXHAUSTED, Reason.STOP_REQUESTED))
HELD = RunHeld(**STAMP, reason=Reason.HOLD_REQUESTED, message="")
ENDED = RunEnded(**STAMP, reason=Reason.RUN_ENDED, message="", unresolved_calls=[])
FINISHING = Finishing(reason=Reason.COST_EXHAUSTED, message="")
MOVES = HELD, FINISHING, Caused(cause=SPENT), Caused(cause=STOP), Closing(), Closed(time=NOW), ENDED


def after(*moves):
    condition = RunCondition()
    for move in moves:
        condition.apply(move)
    return condition


def test_a_spent_run_goes_through_every_stage():
    moves = HELD, Caused(cause=SPENT), Closing(), Closed(time=NOW), ENDED
    seen = [after(*moves[: count + 1]) for count in range(len(moves))]
    assert [one.stage for one in seen] == list(Stage)
    assert [(one.is_running, one.is_open) for one in seen[:3]] == [(True, True), (False, True), (False, False)]
    assert (seen[-1].cause, seen[-1].closed_at, seen[-1].hold.reason) == (SPENT, NOW, Reason.HOLD_REQUESTED)


def test_no_moves_lead_back_change_the_cause_or_hold_a_run_that_is_over():
    for *moves, last in product(MOVES, repeat=4):
        old, new = after(*moves), after(*moves, last)
        assert list(Stage).index(new.stage) >= list(Stage).index(old.stage)
        assert old.cause in (None, new.cause)
        assert old.is_running or (new.holds, new.finishing) == (old.holds, old.finishing)


def test_a_run_that_closed_with_no_cause_takes_one_until_it_has_ended():
    assert after(Closing(), Closed(time=NOW), Caused(cause=STOP)).cause == STOP
    assert after(Closing(), Closed(time=NOW), ENDED, Caused(cause=STOP)).cause is None


@pytest.mark.parametrize(("cause", "wrap_up", "seconds"), [(SPENT, 60, 60), (SPENT, 0, 10), (STOP, 60, 0)])
def test_only_a_spent_run_drains_and_for_the_longer_of_its_wrap_up_and_its_grace(cause, wrap_up, seconds):
    assert drained_at(cause, wrap_up=wrap_up, grace_period=10) == NOW + timedelta(seconds=seconds)
