"""A quota's count within one round."""

from datetime import timedelta
from decimal import Decimal

import pytest

from curfew.api.wire.amounts import Amount
from tests.rules.driver import NOW
from tests.rules.quotas.balances import balance, daily, dollars, next_round, waiting

TOMORROW = NOW + timedelta(days=1)


def paid(cost):
    return Amount(cost_usd=Decimal(cost))


def assert_left(quota, cost):
    assert quota.lack(dollars(cost + 1)).startswith(f"it has ${cost}.00 left")


def test_what_is_settled_or_adopted_counts_in_the_same_round():
    quota = balance(running={"x": dollars(3), "y": dollars(4)}, limits=daily(costUSD=10), maxRunning=3)
    quota.settle("x", paid(1), Amount())
    assert_left(quota, 5)
    quota.adopt("z", "n", "z", dollars(2), None)
    assert_left(quota, 3)
    quota.adopt("w", "n", "w", dollars(0), None)
    assert quota.lack(dollars(0)) == "it has 3 running, and allows 3"


def test_a_run_that_was_raised_today_gives_back_only_todays_part():
    quota = next_round(balance(running={"x": dollars(5)}, limits=daily(costUSD=10)), TOMORROW)
    quota.begin_periods(unstarted=())
    quota.enlarge("x", dollars(8), paid(4))
    assert_left(quota, 6)
    quota.settle("x", paid(5), Amount())
    assert_left(quota, 9)


def test_an_overdrawn_quota_has_nothing_left():
    quota = balance(running={"x": dollars(3)}, limits=daily(costUSD=2))
    quota.settle("x", paid(3), Amount())
    assert_left(quota, 0)
    assert [left for *_, left in next_round(quota).quota.unspent()] == [0]


def test_it_is_written_only_after_a_change():
    quota = balance()
    quota.begin_periods(unstarted=())
    assert (quota.is_changed, quota.has_new_period) == (False, False)
    assert next_round(quota, generation=2).is_changed and next_round(quota, problem="unreadable").is_changed
    quota.correct(Amount())
    assert quota.is_changed


def test_a_reservation_is_timed_in_whole_seconds_as_kubernetes_stores_them():
    quota = balance(now=NOW + timedelta(seconds=0.5))
    quota.reserve(waiting(1))
    assert quota.reservations["1"].time == NOW


def test_a_new_time_zone_moves_the_end_of_the_period_that_has_begun():
    in_tokyo = balance(timeZone="Asia/Tokyo", limits=daily(costUSD=1)).quota.spec
    quota = next_round(balance(limits=daily(costUSD=1)), generation=2, spec=in_tokyo)
    quota.begin_periods(unstarted=())
    [day] = quota.status(0).limits
    assert (day.since, day.resets_at) == (NOW, NOW + timedelta(hours=15))


def test_a_raise_needs_room_only_for_the_limits_that_it_raises():
    quota = balance(running={"x": dollars(5, tokens=1)}, limits=daily(costUSD=4, tokens=9, toolCalls=1))
    assert quota.lack_of_budget(dollars(5, tokens=9), quota.reservations["x"]) is None
    assert "9 tokens left" in quota.lack_of_budget(dollars(5, tokens=10), quota.reservations["x"])


@pytest.mark.parametrize(
    ("limits", "fullest"),
    [
        ({"costUSD": 100, "tokens": 10}, "10 tokens"),
        ({"costUSD": 10, "tokens": 100}, "$10.00"),
        ({"costUSD": 10, "tokens": 7}, "7 tokens"),
        ({"costUSD": 7, "toolCalls": 0}, "0 calls"),
        ({"costUSD": 4, "toolCalls": 0}, "$4.00"),
    ],
)
def test_the_fullest_limit_has_the_largest_share_spent_or_held(limits, fullest):
    quota = balance(running={"x": dollars(5), "y": dollars(1, tokens=5)}, limits=daily(**limits))
    quota.settle("x", paid(5), Amount())
    assert quota.status(0).fullest.limit == fullest
