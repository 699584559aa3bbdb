from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from curfew.api.codes import Reason
from curfew.api.wire.amounts import Amount, Ceilings
from curfew.api.wire.orders import Children
from curfew.api.wire.state import Cause, Grant, Totals, Verdict
from curfew.rules.run.entries import Caused, Closing
from curfew.rules.run.grants import share_out
from curfew.rules.run.run_state import RunState
from tests.rules.driver import NOW

CEILINGS = Ceilings(tool_calls=100)


def test_a_claim_that_can_never_fit_is_told_what_to_write():
    children = Children(claims={"a": Amount(tool_calls=50)}, spent=Amount(tool_calls=70))
    grant = share_out(children, CEILINGS, RunState()).grants["a"]
    assert grant.verdict is Verdict.REFUSED
    assert "spec.budget.toolCalls" in grant.message and "write 30 or less" in grant.message


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 60), st.booleans()), max_size=40))
def test_a_tree_never_holds_more_than_the_budget_whichever_annotations_the_gateway_sees(steps):
    run_state, claims, spent = RunState(), {}, Amount()
    for number, (is_new, size, is_seen) in enumerate(steps):
        if is_new:
            claims[str(number)] = Amount(tool_calls=size)
        elif running := [uid for uid in claims if uid in run_state.shares.reserved]:
            spent += Amount(tool_calls=min(size, claims.pop(running[0]).tool_calls))
        if is_seen:
            granted_before = set(run_state.shares.reserved) & set(claims)
            run_state.apply(share_out(Children(claims=dict(claims), spent=spent), CEILINGS, run_state))
            assert granted_before <= set(run_state.shares.reserved)
            waiting = [
                claims[uid] for uid, grant in run_state.shares.grants.items() if grant.verdict is Verdict.WAITING
            ]
            assert all(run_state.committed.tool_calls + claim.tool_calls > 100 for claim in waiting)
        assert (
            spent.tool_calls + sum(claims[uid].tool_calls for uid in run_state.shares.reserved if uid in claims) <= 100
        )


def granted(run_state, claims, spent=None):
    run_state.apply(share_out(Children(claims=claims, spent=spent), CEILINGS, run_state))
    return {uid for uid, grant in run_state.shares.grants.items() if grant.verdict is Verdict.GRANTED}


def test_a_grant_is_counted_once_however_often_its_claim_is_seen():
    run_state, claims = RunState(), {"a": Amount(tool_calls=60)}
    assert granted(run_state, claims) == granted(run_state, claims) == {"a"}
    assert run_state.shares.grants["a"] == Grant(verdict=Verdict.GRANTED)
    assert granted(run_state, claims | {"b": Amount(tool_calls=40), "c": Amount(tool_calls=1)}) == {"a", "b"}
    assert run_state.committed.tool_calls == 100


def test_what_a_child_did_not_spend_comes_back_and_what_it_spent_never_does():
    run_state, spent = RunState(), Amount(tool_calls=10, tokens=20, cost_usd=Decimal(3))
    assert granted(run_state, {"a": Amount(tool_calls=60), "b": Amount(tool_calls=90)}) == {"a"}
    assert granted(run_state, {"b": Amount(tool_calls=90)}, spent) == {"b"}
    for stale in spent, Amount(), None:
        granted(run_state, {}, stale)
        assert run_state.committed == run_state.spent == spent


def test_a_claim_waits_for_the_parents_own_reservations_and_is_refused_for_its_spending():
    run_state = RunState(usage=Totals(tool_calls=30), reserved=Amount(tool_calls=20))
    granted(run_state, {str(size): Amount(tool_calls=size) for size in (71, 70, 51, 50)})
    assert [grant.verdict for grant in run_state.shares.grants.values()] == ["Refused", "Waiting", "Waiting", "Granted"]


@pytest.mark.parametrize("ending", [Closing(), Caused(cause=Cause(reason=Reason.STOP_REQUESTED, message="", time=NOW))])
def test_an_ending_parent_keeps_its_grants_and_gives_no_new_one(ending):
    run_state, one = RunState(), Amount(tool_calls=1)
    granted(run_state, {"a": one})
    run_state.apply(ending)
    assert granted(run_state, {"a": one, "b": one}) == {"a"}
    assert run_state.shares.grants["b"] == Grant(verdict=Verdict.WAITING, message="the parent is ending")


def test_a_larger_claim_needs_only_the_difference_and_keeps_its_grant_until_that_fits():
    run_state, other = RunState(), {"b": Amount(tool_calls=30)}
    for size, verdict, reserved in (60, "Granted", 60), (71, "Waiting", 60), (70, "Granted", 70), (20, "Granted", 20):
        children = Children(claims=other | {"a": Amount(tool_calls=size)}, edits={"a": size})
        run_state.apply(share_out(children, CEILINGS, run_state))
        grant = run_state.shares.grants["a"]
        assert (grant.verdict, grant.edit, run_state.shares.reserved["a"].tool_calls) == (verdict, size, reserved)
        assert grant.message.startswith("11 of the parent's budget.toolCalls") == (verdict == "Waiting")
