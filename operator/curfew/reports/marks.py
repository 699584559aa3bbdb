"""What happened to a run as a whole, between its calls: holds, and edits of its budget."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from curfew.api.wire.ledger import BudgetChanged, RunHeld, RunResumed
from curfew.reports.history import RunHistory

_MILLISECOND = timedelta(milliseconds=1)


@dataclass(slots=True)
class Mark:
    line: RunHeld | BudgetChanged
    # From the start of the timeline's root.
    start_ms: float
    # A hold's: until it is resumed, else until the end of the run's ledger.
    duration_ms: float
    is_resumed: bool = False


def marks(history: RunHistory, origin: datetime, end: datetime) -> list[Mark]:
    found: list[Mark] = []
    # By reason, since holds for different ones may overlap.
    holds: dict[str, Mark] = {}
    for line in sorted(history.changes, key=lambda line: line.seq):
        start_ms = (line.time - origin) / _MILLISECOND
        if isinstance(line, RunHeld):
            holds[line.reason] = Mark(line, start_ms, (end - line.time) / _MILLISECOND)
            found.append(holds[line.reason])
        elif not isinstance(line, RunResumed):
            found.append(Mark(line, start_ms, 0))
        elif hold := holds.pop(line.reason, None):
            hold.duration_ms, hold.is_resumed = max(0, start_ms - hold.start_ms), True
    return found
