"""Sorts records, which may come twice or out of order, into runs and their calls."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import reduce
from itertools import pairwise

from curfew.api.resources.status import Action, RunStatus
from curfew.api.wire.amounts import Amount, Ceilings
from curfew.api.wire.ledger import (
    BudgetChanged,
    CallAnswered,
    CallEnded,
    CallResolved,
    CallSettled,
    CallStarted,
    Record,
    RunEnded,
    RunHeld,
    RunResumed,
    RunStarted,
)
from curfew.reports import ReportError
from curfew.reports.reader import MAX_LINE_BYTES, LedgerReader
from curfew.reports.wording import count_text, shown
from curfew.rules.call.endings import settle
from curfew.rules.run.actions import action_of

_MAX_GAPS_NAMED = 5


@dataclass
class RunHistory:
    namespace: str
    name: str
    uid: str
    first_time: datetime
    last_time: datetime
    parent_uid: str | None = None
    # Known only for a run that was read from a cluster.
    status: RunStatus | None = None
    # If it resumes a run: the first of its chain.
    chain_uid: str | None = None
    # What the archive knows that the run and its descendants spent.
    archived: Amount = field(default_factory=Amount)
    # Why lines that the ledger had are not here.
    omission: str | None = None
    # Why its pod's log could not be read.
    unreadable: str | None = None
    # In flight, so that its status is not its last state.
    is_deleted: bool = False
    started: RunStarted | None = None
    ended: RunEnded | None = None
    changes: list[BudgetChanged | RunHeld | RunResumed] = field(default_factory=list)
    # By call number.
    starts: dict[int, CallStarted] = field(default_factory=dict)
    seqs: set[int] = field(default_factory=set)
    _answers: list[CallAnswered | CallResolved] = field(default_factory=list)
    _endings: dict[int, CallEnded] = field(default_factory=dict)
    _settlements: dict[int, list[CallSettled]] = field(default_factory=dict)

    def add(self, record: Record) -> None:
        if record.seq in self.seqs:
            return
        self.seqs.add(record.seq)
        self.first_time = min(self.first_time, record.time)
        self.last_time = max(self.last_time, record.time)
        match record:
            case RunStarted():
                self.started = record
                self.parent_uid = record.parent.uid if record.parent else None
                self.chain_uid = record.chain.uid if record.chain else None
            case RunEnded():
                self.ended = record
            case BudgetChanged() | RunHeld() | RunResumed():
                self.changes.append(record)
            case CallStarted():
                # The line of a call that waits gives way to that of its start.
                if record.call not in self.starts or self.starts[record.call].seq < record.seq:
                    self.starts[record.call] = record
            case CallEnded():
                self._endings[record.call] = record
            case CallAnswered() | CallResolved():
                self._answers.append(record)
            case CallSettled():
                self._settlements.setdefault(record.call, []).append(record)

    @property
    def budget(self) -> Ceilings | None:
        """The last that was in force."""
        lines = [line for line in (self.started, *self.changes) if isinstance(line, RunStarted | BudgetChanged)]
        return max(lines, key=lambda line: line.seq).budget if lines else None

    @property
    def actions(self) -> list[Action]:
        """A status has only the latest answers, and a ledger nothing else."""
        recorded = (self.status and self.status.actions) or []
        known = {(one.action, one.call) for one in recorded}
        return [*recorded, *(one for one in map(action_of, self._answers) if (one.action, one.call) not in known)]

    @property
    def is_over(self) -> bool:
        return bool(self.ended or self.is_deleted or (self.status and self.status.phase.is_final))

    @property
    def is_live(self) -> bool:
        """Only a cluster can tell: a file with no final report may as well be cut short."""
        return bool(self.status) and not self.is_over

    def endings(self) -> dict[int, CallEnded]:
        """By call number, each with what was learned after it."""
        return {
            call: reduce(settle, sorted(self._settlements.get(call, ()), key=lambda line: line.seq), ending)
            for call, ending in self._endings.items()
        }

    def warnings(self) -> list[str]:
        """What is known to be missing from the run's ledger."""
        if self.omission:
            return [f"{shown(self.name)}: {shown(self.omission)}"]
        warnings = [self.unreadable] if self.unreadable and not self.ended else []
        gaps = [(before + 1, after - 1) for before, after in pairwise([0, *sorted(self.seqs)]) if after > before + 1]
        if gaps:
            named = [str(first) if first == last else f"{first}-{last}" for first, last in gaps[:_MAX_GAPS_NAMED]]
            more = ", ..." if len(gaps) > _MAX_GAPS_NAMED else ""
            missing = count_text(sum(last - first + 1 for first, last in gaps), "line")
            warnings.append(f"the ledger lacks {missing} (seq {', '.join(named)}{more})")
        if not self.ended and not self.status:
            warnings.append("the ledger has no run.ended: the run was still going, or its last lines are missing")
        elif not self.ended and self.seqs and self.is_over:
            warnings.append("the run has finished but its ledger has no run.ended: the last lines are missing")
        return [f"{shown(self.name)}: {warning}" for warning in warnings]


@dataclass
class Histories:
    """All that was read."""

    # By UID.
    runs: dict[str, RunHistory] = field(default_factory=dict)
    # What went wrong in reading, as sentences that are fit to show.
    warnings: list[str] = field(default_factory=list)

    def add(self, record: Record) -> None:
        uid = record.run_uid
        if uid not in self.runs:
            self.runs[uid] = RunHistory(record.namespace, record.run, uid, record.time, record.time)
        self.runs[uid].add(record)

    def finish_file(self, name: str, reader: LedgerReader) -> None:
        self.finish_reading(name, reader)
        if not reader.records:
            self.warnings.append(f"{name}: holds no ledger line")

    def nothing_found(self) -> ReportError:
        hint = "A ledger is the log of the container curfew-gateway. Export it as UTF-8 text or JSON, not as CSV."
        return ReportError("\n".join([*self.warnings, hint]))

    def finish_reading(self, source: str, reader: LedgerReader) -> None:
        reader.end_line()
        if reader.damaged_lines:
            self.warnings.append(f"{source}: skipped {count_text(reader.damaged_lines, 'cut or damaged ledger line')}")
        if reader.is_cut:
            self.warnings.append(f"{source}: is cut or damaged, and was read only up to there")
        if reader.oversized_lines:
            lines = count_text(reader.oversized_lines, "line")
            self.warnings.append(f"{source}: skipped {lines} over the limit of {MAX_LINE_BYTES // 2**20} MiB")
