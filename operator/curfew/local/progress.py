"""Shows what a live run has spent: always in its record, and at its terminal while that is free."""

import asyncio
import math
import time
from collections.abc import Callable

from curfew.api.resources.status import RunStatus
from curfew.api.wire.amounts import COST, DIMENSIONS, Amount, Ceilings
from curfew.local.records.keeping import OpenRecord
from curfew.local.terminal import is_free, tell

_NOTE_INTERVAL = 0.25
# Whole lines, since the agent prints there too. So they must be few.
_TELL_INTERVAL = 15.0


async def keep_showing(current: Callable[[], RunStatus], kept: OpenRecord) -> None:
    noted, told, told_at = None, Amount(), -math.inf
    while True:
        await asyncio.sleep(_NOTE_INTERVAL)
        status = current()
        # A condition is dated anew each time, until the run enters its next phase.
        if (news := (status.model_dump(exclude={"conditions"}), [one.message for one in status.conditions])) != noted:
            kept.note(status)
            noted = news
        is_due = status.spent != told and time.monotonic() >= told_at + _TELL_INTERVAL
        if is_due and not status.reason and status.budget and is_free():
            told, told_at = status.spent, time.monotonic()
            tell(f"{kept.record.name}: {_spent_text(told, Ceilings.of(status.budget))}")


def _spent_text(spent: Amount, ceilings: Ceilings) -> str:
    parts = []
    for dimension in reversed(DIMENSIONS):
        size, limit = dimension.of(spent), dimension.limit_in(ceilings)
        text = dimension.quantity(round(spent.cost_usd, 4) if dimension is COST else size)
        if size or limit is not None:
            parts.append(text if limit is None else f"{text} of {dimension.quantity(limit)}")
    return f"spent so far: {', '.join(parts)}"
