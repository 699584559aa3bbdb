"""Whether a call may be sent now, must wait, needs a person's approval, or is refused."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from curfew.api.codes import Kind, OnExhausted, Reason, Semantics
from curfew.api.text import duration_text
from curfew.api.wire.amounts import Amount, Ceilings
from curfew.api.wire.plan import Plan, ToolPlan
from curfew.rules.bills.reservation import Demand
from curfew.rules.call import loops
from curfew.rules.call.questions import CannotBeShown, Question, shown
from curfew.rules.run.causes import stop_sentence
from curfew.rules.run.entries import Charges
from curfew.rules.run.exhaustion import useful_turn
from curfew.rules.run.meter import Bill
from curfew.rules.run.run_state import RunState

MAX_CALLS_IN_FLIGHT = 4096
MAX_COUNTED_TOOLS = 10_000
_NO_CEILINGS = Ceilings()


@dataclass(frozen=True, slots=True)
class Refusal:
    reason: Reason
    message: str
    # Whether this refusal ends the run.
    exhausts: bool = False


@dataclass(frozen=True, slots=True)
class Wait:
    """The call fits the budget, but not beside what others have reserved. Or the run is held."""

    # Then the call's own clocks stand still.
    is_held: bool = False


@dataclass(frozen=True, slots=True)
class Ask:
    """Nothing refuses the call for now, but a person must approve it. It is then judged again."""


@dataclass(slots=True, kw_only=True)
class CallRequest:
    """What an adapter knows of a call before it is sent."""

    kind: Kind
    server: str
    method: str
    timeout: float
    idle_timeout: float | None
    # Whether the agent asked for less time than the manifest gives.
    timeout_is_agents: bool = False
    request_id: int | str | None = None
    # On a tool call: the tool, the limits that apply to it, and what is known of its effects.
    tool: str | None = None
    entry: ToolPlan | None = None
    # On a shell command or an HTTP request: the entries that match it. `entry` has all their limits but `maxCalls`.
    command_entries: Sequence[ToolPlan] = ()
    waiting: loops.Waiting | None = None
    semantics: Semantics = Semantics.READ_ONLY
    fingerprint: str | None = None
    recorded: dict[str, Any] = field(default_factory=dict)
    # On an HTTP request, with no query.
    url: str | None = None
    # Whether the call is only read from the model traffic. It then happens whatever the gateway says, on no clock.
    is_observed: bool = False
    # On a model call that costs anything: its worst case, shaped to fit what is left and what of that is free.
    model: str | None = None
    price: Callable[[Ceilings, Ceilings], Bill] | None = None
    demand: Demand | None = None
    # Where its entry requires approval: what a person is asked, and whether they have said yes.
    question: Question | None = None
    is_approved: bool = False
    # Set by an adapter that already knows the call cannot be sent.
    refusal: Refusal | None = None
    # What the model is told to do next if the call ends for that reason, in place of the usual words.
    advice: Mapping[Reason, str] | None = None
    handle: dict[str, Any] = field(default_factory=dict)
    # W3C trace context, as the agent sent it.
    trace: Mapping[str, str] | None = None

    def show(self, arguments: Callable[[], object]) -> None:
        """Give a call that needs approval its question, or its refusal. `arguments` raises CannotBeShown."""
        if self.entry and self.entry.approval:
            try:
                self.question = Question(shown(arguments()), self.entry.approval.timeout)
            except CannotBeShown as why:
                self.cannot_be_shown(str(why))

    def cannot_be_shown(self, why: str) -> None:
        self.refusal = Refusal(Reason.CANNOT_BE_SHOWN, f"it needs a person's approval, and cannot be shown: {why}")

    @property
    def lacks_approval(self) -> bool:
        return bool(self.entry and self.entry.approval and not self.is_approved)

    @property
    def ends_at_wrap_up(self) -> bool:
        return self.entry is not None and not self.entry.allow_during_wrap_up and not self.is_observed

    @property
    def max_calls(self) -> dict[str, int]:
        """By the name that each is counted under."""
        limits = {self.tool or "": self.entry.max_calls if self.entry else None}
        limits |= {entry.name: entry.max_calls for entry in self.command_entries}
        return {name: most for name, most in limits.items() if most is not None}


def is_looping(request: CallRequest, plan: Plan, run_state: RunState) -> bool:
    return not request.waiting and run_state.loops.is_looping(request.fingerprint, plan.max_repeats)


def admit(
    request: CallRequest, plan: Plan, run_state: RunState, *, in_flight: int, wrapping_up: bool
) -> Charges | Wait | Ask | Refusal:
    if request.is_observed and request.entry:
        return _tool_charges(request, request.entry)
    condition, is_paid = run_state.condition, request.entry or request.price
    if not (condition.is_running if is_paid else condition.is_open):
        return Refusal(*stop_sentence(condition.cause))
    if request.refusal:
        return request.refusal
    if wrapping_up and request.ends_at_wrap_up:
        return Refusal(Reason.WRAP_UP, wrap_up_sentence(plan.wrap_up))
    if in_flight >= MAX_CALLS_IN_FLIGHT:
        return Refusal(Reason.OVERLOADED, f"{MAX_CALLS_IN_FLIGHT} calls are in flight, which is the limit")
    if plan.max_repeats and is_looping(request, plan, run_state):
        return Refusal(Reason.LOOPING, loops.refusal_sentence(plan.max_repeats))
    if condition.holds and is_paid:
        # A person may answer during a hold.
        return (_tool_refusal(request, run_state) or Ask()) if request.lacks_approval else Wait(is_held=True)
    if request.entry:
        refusal = _tool_refusal(request, run_state) or _need_to_finish(request, plan, run_state)
        verdict = refusal or _within_budget(_tool_charges(request, request.entry), plan, run_state)
        return Ask() if request.lacks_approval and not isinstance(verdict, Refusal) else verdict
    if request.price:
        verdict = _within_budget(Charges(reservation=_reservation(request, plan, run_state)), plan, run_state)
        return Wait() if isinstance(verdict, Charges) and _must_go_alone(request, plan, run_state) else verdict
    return Charges()


def wrap_up_sentence(wrap_up: float) -> str:
    return f"the run is in its last {duration_text(wrap_up)} (budget.wrapUp), which are kept for finishing"


def _reservation(request: CallRequest, plan: Plan, run_state: RunState) -> Bill:
    assert request.price
    left, free = plan.ceilings - run_state.spent, plan.ceilings - run_state.committed
    if request.demand and plan.on_exhausted is not OnExhausted.STOP:
        useful = useful_turn(request.demand)
        if plan.on_exhausted is OnExhausted.HOLD and left.overrun(useful.amount):
            return useful
        # No answer may use up what the last one needs.
        if not run_state.condition.finishing and not (left - run_state.turn).overrun(useful.amount):
            left, free = left - run_state.turn, free - run_state.turn
    return request.price(left, free)


def _need_to_finish(request: CallRequest, plan: Plan, run_state: RunState) -> Refusal | None:
    """A tool's result takes a turn to read. That turn may ask for another tool, and only the next hears to finish."""
    if plan.on_exhausted is not OnExhausted.FINISH or not request.ends_at_wrap_up:
        return None
    if finishing := run_state.condition.finishing:
        return Refusal(finishing.reason, finishing.message, exhausts=True)
    assert request.entry
    needed = run_state.turn + run_state.turn + Amount(cost_usd=request.entry.cost_per_call_usd)
    if run_state.turn.tokens and (budget := (plan.ceilings - run_state.spent).overrun(needed)):
        message = f"{budget.usage_text(plan.ceilings, run_state.spent)}, and the rest is kept for finishing"
        return Refusal(budget.exhausted, message, exhausts=True)
    return None


def _must_go_alone(request: CallRequest, plan: Plan, run_state: RunState) -> bool:
    """A model that has cost more than it reserved may do so again, and then by one call's excess at most."""
    if not plan.ceilings.limits_models or f"{request.server}/{request.model}" not in run_state.overspenders:
        return False
    return any((one.line.server, one.line.model) == (request.server, request.model) for one in run_state.open.values())


def _tool_refusal(request: CallRequest, run_state: RunState) -> Refusal | None:
    repeatable = request.semantics is not Semantics.NON_IDEMPOTENT
    fingerprint = request.fingerprint or ""  # pragma: no mutate, since any text that is no call's would do
    if objection := run_state.guard.objection(request.server, request.tool, fingerprint, repeatable=repeatable):
        return Refusal(Reason.RETRY_BLOCKED, objection)
    for name, most in request.max_calls.items():
        used = run_state.calls_by_tool.get(f"{request.server}/{name}", 0)
        if used >= most:
            limit = "its maxCalls" if name == request.tool else f"the maxCalls of {name}"
            return Refusal(Reason.MAX_CALLS_REACHED, f"{limit} is {most} and {used} is used")
        if not used and len(run_state.calls_by_tool) >= MAX_COUNTED_TOOLS:
            return Refusal(Reason.OVERLOADED, f"maxCalls is counted for {MAX_COUNTED_TOOLS} tools, the limit")
    return None


def _tool_charges(request: CallRequest, entry: ToolPlan) -> Charges:
    return Charges(
        is_tool_call=request.kind is Kind.TOOL,
        fee=entry.cost_per_call_usd or None,
        counts_for=tuple(request.max_calls),
        ends_at_wrap_up=request.ends_at_wrap_up,
        writes=request.semantics is not Semantics.READ_ONLY,
        fingerprint=request.fingerprint,
        exclusive=entry.semantics is Semantics.NON_IDEMPOTENT,
        verify_with=entry.verify_with,
    )


def _within_budget(charges: Charges, plan: Plan, run_state: RunState) -> Charges | Wait | Refusal:
    if plan.ceilings == _NO_CEILINGS:
        return charges
    wanted = (
        charges.reservation.amount
        if charges.reservation
        else Amount(tool_calls=int(charges.is_tool_call), cost_usd=charges.fee or Decimal(0))
    )
    if budget := (plan.ceilings - run_state.spent).overrun(wanted):
        message = (
            f"{budget.usage_text(plan.ceilings, run_state.spent)}, and the next call needs {budget.number(wanted)}"
        )
        return Refusal(budget.exhausted, message, exhausts=True)
    return Wait() if (plan.ceilings - run_state.committed).overrun(wanted) else charges
