"""The meter alone, with no clock and no network."""

from datetime import UTC, datetime
from decimal import Decimal

import msgspec
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from curfew.api.codes import Kind, Outcome, Work
from curfew.api.wire.amounts import Amount, Ceilings
from curfew.api.wire.base import encode
from curfew.api.wire.ledger import CallStarted
from curfew.api.wire.plan import ToolPlan
from curfew.rules.bills.reservation import Demand, Rate, Tariff
from curfew.rules.call.admission import CallRequest, Refusal, Wait, admit
from curfew.rules.call.endings import ended_line
from curfew.rules.call.evidence import Evidence
from curfew.rules.call.lifecycle import Ending, State
from curfew.rules.run.entries import Ended, Entry, Opened
from curfew.rules.run.meter import Bill
from curfew.rules.run.run_state import RunState
from tests.support.manifests import plan

TARIFF = Tariff((Rate(0, Decimal("3e-6"), Decimal("15e-6")), Rate(2000, Decimal("6e-6"), Decimal("22.5e-6"))))
FEE = Decimal("0.01")
PLAN = plan()
demands = st.builds(
    Demand,
    input_tokens=st.integers(1, 3000),
    allowance=st.sampled_from([0, 0, 5000]),
    cap=st.none() | st.integers(1, 8000),
    choices=st.integers(1, 3),
    least_cap=st.sampled_from([1, 16, 1025]),
    default_cap=st.just(4096),
    tariff=st.just(TARIFF),
)


class Meter(RuleBasedStateMachine):
    """`billed` is the providers' own account, which nothing but a request that was sent adds to."""

    @initialize(limits=st.sampled_from([(20_000, None), (None, "0.2"), (30_000, "0.15")]))
    def begin(self, limits):
        self.ceilings = Ceilings(tokens=limits[0], cost_usd=limits[1] and Decimal(limits[1]))
        self.plan = msgspec.structs.replace(PLAN, ceilings=self.ceilings)
        self.run_state, self.billed, self.bills = RunState(), Amount(), {}
        self.snapshot, self.journal = encode(self.run_state), []

    @rule(demand=demands, fullness=st.sampled_from([0.1, 0.9, 1]), is_rejected=st.booleans())
    def call_model(self, demand, fullness, is_rejected):
        if not (opened := self.ask(kind=Kind.MODEL, price=demand.reserve)):
            return
        reservation = opened.charges.reservation
        cap = reservation.output_cap or demand.cap
        assert cap == demand.cap or demand.least_cap <= cap <= (demand.cap or demand.default_cap)
        assert reservation.input_tokens >= demand.input_tokens
        used = (int(reservation.input_tokens * fullness), int(cap * demand.choices * fullness))
        bill = Bill(input_tokens=used[0], output_tokens=used[1], cost_usd=TARIFF.cost(*used))
        if is_rejected:
            self.end(opened.line.call, Evidence(State.NOT_STARTED))
        else:
            self.bills[opened.line.call] = bill
            self.billed += bill.amount

    @rule()
    def call_paid_tool(self):
        if opened := self.ask(kind=Kind.TOOL, tool="t", entry=ToolPlan(name="t", timeout=1, cost_per_call_usd=FEE)):
            self.bills[opened.line.call] = None
            self.billed += Amount(cost_usd=FEE)

    @precondition(lambda self: self.run_state.open)
    @rule(data=st.data(), is_cut=st.booleans())
    def end_call(self, data, is_cut):
        call = data.draw(st.sampled_from(sorted(self.run_state.open)))
        self.end(call, Evidence(State.CUT_SENT) if is_cut else Evidence(State.SUCCEEDED, bill=lambda: self.bills[call]))

    @rule()
    def restart(self):
        run_state = msgspec.json.decode(self.snapshot, type=RunState)
        for line in self.journal:
            run_state.apply(msgspec.json.decode(line, type=Entry))
        assert (run_state.spent, run_state.committed) == (self.run_state.spent, self.run_state.committed)
        self.run_state, self.snapshot, self.journal = run_state, encode(run_state), []
        for call in list(run_state.open):
            self.end(call, Evidence(State.CUT_SENT))

    @invariant()
    def the_bill_is_within_what_is_committed_and_that_within_the_budget(self):
        committed = self.run_state.committed
        assert self.billed.tokens <= committed.tokens and self.billed.cost_usd <= committed.cost_usd
        assert self.ceilings.overrun(committed) is None

    @invariant()
    def only_open_calls_hold_reservations(self):
        held = (opened.charges.reservation for opened in self.run_state.open.values())
        assert self.run_state.reserved == sum((bill.amount for bill in held if bill), Amount())

    def ask(self, **fields):
        ask = CallRequest(server="s", method="m", timeout=1, idle_timeout=None, **fields)
        verdict = admit(ask, self.plan, self.run_state, in_flight=0, wrapping_up=False)
        if isinstance(verdict, Wait):
            assert self.run_state.reserved != Amount()
        elif not isinstance(verdict, Refusal):
            line = CallStarted(**self.stamp(), call=self.run_state.last_call + 1, kind=ask.kind, server="s", method="m")
            self.write(opened := Opened(line=line, charges=verdict))
            return opened
        elif ask.price:
            demand = ask.price.__self__
            least = (demand.input_tokens, min(demand.least_cap, demand.cap or demand.least_cap) * demand.choices)
            need = Amount(tokens=sum(least), cost_usd=TARIFF.cost(*least))
            assert (self.ceilings - self.run_state.spent).overrun(need), "a call that fits was refused"
        return None

    def end(self, call, seen):
        why = Ending(Outcome.COMPLETED if seen.work is Work.COMPLETED else Outcome.UPSTREAM_LOST)
        self.write(Ended(line=ended_line(self.stamp(), self.run_state.open[call], why, seen, 0, 0)))

    def write(self, entry):
        self.journal.append(encode(entry))
        self.run_state.apply(entry)

    def stamp(self):
        return {
            "v": 1,
            "seq": self.run_state.seq + 1,
            "time": datetime.now(UTC),
            "namespace": "",
            "run": "",
            "run_uid": "",
        }


TestMeter = Meter.TestCase
TestMeter.settings = settings(max_examples=60, stateful_step_count=30)
