"""The order in which waiting runs are admitted, and the raises of live ones."""

from curfew.api.wire.amounts import Amount
from curfew.rules.quotas import admission
from curfew.rules.quotas.admission import admit_next, reach, take_more
from tests.rules.quotas.balances import balance, daily, dollars, waiting

LIVE = {"live": dollars(5)}


def admitted(balances, *lines, begun=()):
    assert admit_next({one.quota.id: one for one in balances}, begun, map(iter, lines)) == {}
    return sorted(uid for one in balances for uid in one.reservations if uid != "live")


def test_the_oldest_goes_first_whichever_line_it_is_in():
    shared, own = balance("a", maxRunning=2), balance("b")
    lines = [waiting(1, shared), waiting(3, shared)], [waiting(2, shared, own)]
    assert admitted([shared, own], *lines) == ["1", "2"]


def test_a_small_run_does_not_pass_a_large_one_that_waits_for_the_same_money():
    shared, own = balance("a", LIVE, limits=daily(costUSD=10)), balance("b")
    assert admitted([shared, own], [waiting(1, shared, cost=6)], [waiting(2, shared, own)]) == []


def test_room_for_one_run_is_kept_in_a_quota_that_only_overlaps_the_full_one():
    full, other = balance("a", LIVE, maxRunning=1), balance("b", maxRunning=2)
    assert admitted([full, other], [waiting(1, full, other)], [waiting(2, other), waiting(3, other)]) == ["2"]


def test_no_room_is_kept_in_a_quota_that_has_all_the_runs_of_the_full_one():
    full, wider = balance("a", LIVE, maxRunning=1), balance("b", LIVE, maxRunning=2)
    assert admitted([full, wider], [waiting(1, full, wider)], [waiting(2, wider)]) == ["2"]


def test_a_round_admits_only_so_many_of_a_line_and_lets_no_newer_run_take_the_next_ones_place(monkeypatch):
    monkeypatch.setattr(admission, "_MAX_ADMISSIONS", 2)
    busy, other = balance("a"), balance("b")
    lines = [waiting(number, busy) for number in (1, 2, 3)], [waiting(4, busy, other)], [waiting(5, other)]
    assert admitted([busy, other], *lines) == ["1", "2", "5"]


def test_a_run_that_has_begun_to_reserve_goes_before_an_older_one(monkeypatch):
    monkeypatch.setattr(admission, "_MAX_ADMISSIONS", 1)
    quota = balance(maxRunning=1)
    assert admitted([quota], [waiting(1, quota)], begun=[waiting(2, quota)]) == ["2"]


def test_the_tightest_period_says_which_runs_keep_their_place():
    assert reach(balance(limits=[*daily(costUSD=3), {"period": "Month", "costUSD": 10}]).quota) == dollars(3)


def test_a_suspended_quota_takes_no_raise_but_leaves_what_is_reserved():
    quota = balance(running=LIVE, suspend=True)
    assert take_more([quota], "live", dollars(5), Amount()) is None
    refusal = "spec.budget: the raise does not fit in Quota a: it is suspended"
    assert take_more([quota], "live", dollars(6), Amount()) == refusal
    assert not quota.is_changed
