"""Quotas and waiting runs, with no cluster around them."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

from curfew.api.resources.quota import ClusterQuotaSpec, QuotaStatus
from curfew.api.wire.amounts import Ceilings
from curfew.rules.quotas.count import Balance, Quota, QuotaId, WaitingRun
from tests.rules.driver import NOW


def dollars(most, **others):
    return Ceilings(cost_usd=Decimal(most), **others)


def daily(**limits):
    return [{"period": "Day", **limits}]


def balance(name="a", running=None, now=NOW, **spec):
    """`running` has each run's budget by its UID."""
    quota = Quota(QuotaId("Quota", "n", name, name), 1, 1, ClusterQuotaSpec.model_validate(spec), None, QuotaStatus())
    first = Balance(quota, now)
    for uid, budget in (running or {}).items():
        first.adopt(uid, "n", uid, budget, None)
    return next_round(first, now)


def next_round(balance, now=NOW, **changes):
    return Balance(replace(balance.quota, status=balance.status(0), **changes), now)


def waiting(number, *balances, cost=1):
    """A lower number is older."""
    ids = tuple(one.quota.id for one in balances)
    return WaitingRun(NOW + timedelta(seconds=number), "n", str(number), str(number), ids, dollars(cost))
