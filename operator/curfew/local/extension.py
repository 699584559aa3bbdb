"""Raises the limits of a live run: on `curfew extend`, or when a hold asks at the terminal."""

import asyncio
import sys
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from msgspec import structs

from curfew.api.resources.budget import Budget
from curfew.api.resources.run import RunSpec
from curfew.api.resources.status import Action
from curfew.api.text import duration_text
from curfew.api.wire.amounts import DIMENSIONS, Ceilings
from curfew.api.wire.orders import BudgetOrder, EditedLimits, Orders
from curfew.api.wire.state import Cause, GatewayState
from curfew.local.preparation import Prepared
from curfew.local.records.quotas import QuotaAccount
from curfew.local.sidecar import Sidecar
from curfew.local.terminal import ask, is_drawn_on, is_free, keyboard, tell
from curfew.rules.run.actions import budget_action
from curfew.rules.spec.limits import Rejection, extended, read_amount
from curfew.rules.spec.resolve import budget_in_force
from curfew.rules.spec.templates import check_raise

_LONGEST_SLEEP = 60.0
_ENDED = "it has ended, and an ended run stays ended"


class LiveLimits:
    def __init__(self, prepared: Prepared, note: Callable[[Action], None]) -> None:
        self._note = note
        # With each edit in its plan.
        self.prepared, self.generation = prepared, 0
        self._first_timeout = prepared.plan.timeout
        self._enforcers: tuple[Sidecar, QuotaAccount] | None = None

    @property
    def budget(self) -> Budget:
        return budget_in_force(self.prepared.plan, self._first_timeout)

    def postpone(self, wait: timedelta) -> None:
        """With a `queueTimeout`, the run's time begins once its quotas admit it."""
        plan = self.prepared.plan
        self.prepared = replace(self.prepared, plan=structs.replace(plan, deadline=plan.deadline + wait))

    async def deadline_passed(self) -> None:
        # The loop's clock stands still while a laptop sleeps.
        while (left := (self.prepared.plan.deadline - datetime.now(UTC)).total_seconds()) > 0:
            await asyncio.sleep(min(left, _LONGEST_SLEEP))

    def enforce_with(self, sidecar: Sidecar, quotas: QuotaAccount) -> None:
        self._enforcers = sidecar, quotas

    async def extend(self, more: Budget, *, exceeds_template: bool = False) -> None:
        """Returns once the gateway has the new limits. Raises Rejection."""
        if not self._enforcers:
            raise Rejection("it has not started, since it waits for a quota")
        (sidecar, quotas), raised = self._enforcers, extended(self.budget, more)
        if sidecar.state and sidecar.state.cause:
            raise Rejection(_ENDED)
        self._check(Budget.model_validate({name: raised.as_json()[name] for name in more.editable}), exceeds_template)
        quotas.enlarge(Ceilings.of(raised))
        assert raised.timeout
        action = budget_action(self.budget, raised, datetime.now(UTC))
        generation = self.generation = self.generation + 1
        limits = EditedLimits(generation=generation, timeout=raised.timeout, ceilings=Ceilings.of(raised))
        self.prepared = replace(self.prepared, plan=self.prepared.plan.edited(limits))
        sidecar.order(Orders(budget=BudgetOrder(limits=limits)))
        state = await sidecar.state_where(lambda state: state.edit >= generation or state.cause is not None)
        if state.edit < generation:
            raise Rejection(_ENDED)
        if action:
            self._note(action)

    def exceeds_template(self, raised: Budget) -> bool:
        try:
            self._keep_within_template(raised)
        except Rejection:
            return True
        return False

    def _check(self, raised: Budget, exceeds_template: bool) -> None:
        plan, policies = self.prepared.plan, self.prepared.policies
        if plan.parent:
            raise Rejection(f"it is a sub-agent of {plan.parent.name}, and only a root can be extended with no cluster")
        for name, value in raised.editable.items():
            policies.resolve(Budget.field_named(name), value, f"budget.{name}")
        if raised.timeout and raised.timeout > plan.max_timeout:
            most = duration_text(plan.max_timeout)
            raise Rejection(f"budget.timeout: {duration_text(raised.timeout)} is over the run's maxTimeout of {most}")
        if not exceeds_template:
            self._keep_within_template(raised)

    def _keep_within_template(self, raised: Budget) -> None:
        if (ref := self.prepared.run.spec.template_ref) and not ref.exceed_budget:
            templates = {one.id: one for one in self.prepared.tree.manifests.templates}
            try:
                check_raise(RunSpec(templateRef=ref), raised, templates[ref.id], self.prepared.policies)
            except Rejection as rejection:
                raise Rejection(f"{str(rejection).partition(';')[0]}; give `curfew extend` --exceed-template") from None


async def extend_when_held(sidecar: Sidecar, limits: LiveLimits) -> Cause:
    """Returns the hold that the user would not extend."""

    def is_held(state: GatewayState) -> bool:
        return state.hold is not None and state.edit == limits.generation

    while True:
        state = await sidecar.state_where(is_held)
        assert state.hold
        name = next(dimension.name for dimension in DIMENSIONS if dimension.exhausted is state.hold.reason)
        over = asyncio.create_task(sidecar.state_where(lambda now: not now.hold or now.edit != state.edit))  # noqa: B023
        try:
            if is_free() and sys.stdin.isatty():
                if await _declines(name, limits, over):
                    return state.hold
            elif not is_drawn_on():
                plan = limits.prepared.plan
                tell(
                    f"the run waits for its deadline, {plan.deadline:%X} UTC, or for `curfew extend --local {plan.run}`"
                )
            await over
        finally:
            over.cancel()


async def _declines(name: str, limits: LiveLimits, over: asyncio.Task[GatewayState]) -> bool:
    """Asks until there is an answer, here or from another terminal."""
    question = f"to go on, type how much to add to budget.{name}; to stop the run, just press Enter: "
    while True:
        async with keyboard:
            text = None if over.done() else await ask(question, over)
        if text is None:
            if not is_drawn_on():
                tell("the hold is over")
            return False
        if text.lower() in ("", "n", "no"):
            return True
        try:
            # Whoever is at this terminal could have started the run with any budget.
            await limits.extend(read_amount(name, text), exceeds_template=True)
            return False
        except Rejection as rejection:
            tell(str(rejection))
