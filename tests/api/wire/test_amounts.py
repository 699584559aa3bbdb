from decimal import Decimal

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from curfew.api.resources.budget import Budget
from curfew.api.wire.amounts import DIMENSIONS, Amount, Ceilings

COUNTS, DOLLARS = st.integers(0, 5), st.integers(0, 5).map(lambda cents: Decimal(cents) / 100)
AMOUNTS = st.builds(Amount, tool_calls=COUNTS, tokens=COUNTS, cost_usd=DOLLARS, unpriced_calls=COUNTS)
CEILINGS = st.builds(Ceilings, tool_calls=st.none() | COUNTS, tokens=st.none() | COUNTS, cost_usd=st.none() | DOLLARS)


@given(CEILINGS)
def test_the_table_names_each_limit_as_the_wire_and_a_budget_do(ceilings):
    assert ceilings.by_name() == msgspec.to_builtins(ceilings, builtin_types=[Decimal])
    assert Ceilings.of(Budget().with_ceilings(ceilings)) == ceilings


@given(AMOUNTS)
def test_an_amount_in_full_has_every_number(amount):
    assert len(amount.in_full()) == len(set(Amount.__struct_fields__) - {"incomplete"})
    assert msgspec.convert(amount.in_full(), Amount) == amount


@given(CEILINGS, CEILINGS, AMOUNTS)
def test_what_fits_the_stricter_of_two_ceilings_fits_both(first, second, wanted):
    fits_both = not first.overrun(wanted) and not second.overrun(wanted)
    assert (first.within(second).overrun(wanted) is None) == fits_both


@given(CEILINGS, CEILINGS)
def test_a_raise_lowers_no_limit_and_adds_none(own, other):
    raised = own.raised_to(other).limited
    assert raised == {one: max(size, one.of(other)) for one, size in own.limited.items()}


@given(CEILINGS, CEILINGS)
def test_a_child_claims_only_what_its_parent_limits(child, parent):
    claim = child.claim_on(parent)
    assert [one.of(claim) for one in DIMENSIONS] == [one.of(child) * (one in parent.limited) for one in DIMENSIONS]


def test_dollars_that_are_assumed_are_an_estimate():
    reported = Amount(tool_calls=9, cost_usd=Decimal(2), estimated_cost_usd=Decimal("0.5"))
    assumed = reported.assuming(Amount(tool_calls=4, cost_usd=Decimal(5)))
    assert assumed == Amount(tool_calls=9, cost_usd=Decimal(5), estimated_cost_usd=Decimal("3.5"))
