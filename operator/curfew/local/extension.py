"""Asks at the terminal whether to extend a run that is held."""

import asyncio
import os
import sys
import termios

from curfew.api.resources.budget import Budget
from curfew.api.resources.status import RunStatus
from curfew.api.wire.amounts import DIMENSIONS, Ceilings
from curfew.api.wire.orders import BudgetOrder, EditedLimits, Orders
from curfew.api.wire.state import Cause
from curfew.local.sidecar import Sidecar
from curfew.local.terminal import tell
from curfew.rules.spec.limits import Policies, Rejection, extended, read_addition


async def extend_when_held(sidecar: Sidecar, status: RunStatus, policies: Policies) -> Cause:
    """Keeps `status.budget` at what is in force. Returns the hold that the user would not extend."""
    generation = 0
    while True:
        state = await sidecar.state_where(lambda state: state.hold is not None and state.edit == generation)  # noqa: B023
        assert state.hold and status.budget and status.budget.timeout
        name = next(dimension.name for dimension in DIMENSIONS if dimension.exhausted is state.hold.reason)
        if not (_is_in_front() and sys.stderr.isatty()):
            tell(f"with no terminal to extend it at, the run waits for its deadline, {status.deadline:%X} UTC")
            await asyncio.Future()
        if not (budget := await _ask(name, status.budget, policies)):
            return state.hold
        ceilings = Ceilings.of(budget)
        generation += 1
        limits = EditedLimits(generation=generation, timeout=status.budget.timeout, ceilings=ceilings)
        sidecar.order(Orders(budget=BudgetOrder(limits=limits)))
        status.budget = budget


async def _ask(name: str, budget: Budget, policies: Policies) -> Budget | None:
    field = f"budget.{name}"
    # What was typed while the agent worked is no answer.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    while True:
        tell(f"to go on, type how much to add to {field}; to stop the run, just press Enter: ", end="")
        if (text := (await _line()).strip()).lower() in ("", "n", "no"):
            return None
        try:
            raised = extended(budget, read_addition(name, text))
            policies.resolve(Budget.field_named(name), raised.editable[name], field)
            return raised
        except Rejection as rejection:
            tell(str(rejection))


def _is_in_front() -> bool:
    """A background job that read its terminal would be suspended."""
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False


async def _line() -> str:
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(0, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(0)
    return os.read(0, 4096).decode(errors="replace")
