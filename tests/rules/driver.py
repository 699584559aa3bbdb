"""Drives a run's state by entries alone, as the gateway would."""

from datetime import UTC, datetime
from decimal import Decimal

from curfew.api.codes import Clock, Kind, Outcome, Reason, Semantics
from curfew.api.wire.ledger import CallStarted
from curfew.api.wire.plan import ToolPlan
from curfew.rules.call.admission import CallRequest, admit
from curfew.rules.call.endings import ended_line, settlement
from curfew.rules.call.evidence import Evidence
from curfew.rules.call.lifecycle import COMPLETED, Ending, State
from curfew.rules.run.entries import Charges, Ended, Opened
from curfew.rules.run.meter import Bill
from curfew.rules.run.run_state import RunState
from tests.support.manifests import plan

NOW = datetime(2026, 1, 1, tzinfo=UTC)
TIMED_OUT = Ending(Outcome.TIMED_OUT, Reason.TOTAL_TIMEOUT, "time is up", Clock.TOTAL)


def tool_call(tool, arguments="", semantics=Semantics.NON_IDEMPOTENT, *, server="s", declared=None, **entry):
    return CallRequest(
        kind=Kind.TOOL,
        server=server,
        method="tools/call",
        tool=tool,
        timeout=1,
        idle_timeout=None,
        entry=ToolPlan(name=tool, timeout=1, semantics=declared, **entry),
        semantics=semantics,
        fingerprint=server + tool + arguments,
    )


def model_call(tokens, dollars=None, model="m"):
    bill = Bill(output_tokens=tokens, cost_usd=dollars and Decimal(dollars), output_cap=tokens)
    fields = {"kind": Kind.MODEL, "server": "p", "method": "messages", "timeout": 1, "idle_timeout": None}
    return CallRequest(**fields, model=model, price=lambda left, free: bill)


class Driver:
    def __init__(self, keep=None, **budget):
        self.plan, self.run_state, self.entries, self.now = plan(budget=budget), RunState(), [], NOW
        self._keep = keep or self.entries.append

    def write(self, entry):
        self._keep(entry)
        self.run_state.apply(entry)

    def note_progress(self, now):
        """Only a parent's call cares, and this run has none."""

    def stamp(self):
        return {"v": 1, "seq": self.run_state.seq + 1, "time": self.now, "namespace": "n", "run": "r", "run_uid": "u"}

    def verdict(self, request, *, in_flight=0, wrapping_up=False):
        return admit(request, self.plan, self.run_state, in_flight=in_flight, wrapping_up=wrapping_up)

    def open(self, *args, **entry):
        """None unless the call is admitted."""
        return self.send(tool_call(*args, **entry))

    def send(self, request):
        if not isinstance(charges := self.verdict(request), Charges):
            return None
        fields = {name: getattr(request, name) for name in ("kind", "server", "method", "tool", "model")}
        line = CallStarted(**self.stamp(), call=self.run_state.last_call + 1, **fields)
        self.write(opened := Opened(line=line, charges=charges))
        return opened

    def end(self, opened, ending, evidence):
        self.write(Ended(line=(line := ended_line(self.stamp(), opened, ending, evidence, 1, 1))))
        return line

    def answer(self, opened, ending=COMPLETED):
        return self.end(opened, ending, Evidence(State.SUCCEEDED if ending is COMPLETED else State.FAILED))

    def cut(self, opened, state=State.CUT_SENT):
        return self.end(opened, TIMED_OUT, Evidence(state))

    def settle(self, line, evidence):
        is_late = evidence.state is State.SUCCEEDED
        if settled := settlement(self.stamp(), line, evidence, writes=True, late_result=is_late):
            self.write(settled)
