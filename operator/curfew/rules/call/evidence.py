"""All that was seen of the server's side of one call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import Raw

from curfew.api.codes import SideEffect, Work
from curfew.api.text import clip
from curfew.api.wire.ledger import CallPhase
from curfew.rules.call.lifecycle import RECORD, Claim, State, side_effect
from curfew.rules.run.meter import Bill

MAX_PHASES = 32
MAX_PHASE_BYTES = 100
MAX_PROGRESS_BYTES = 300


@dataclass(slots=True)
class Evidence:
    state: State = State.UNSENT
    # What the tool said while it worked.
    progress_count: int = 0
    last_progress: str | None = None
    claim: Claim | None = None
    # Each phase's name and start, in milliseconds from the call's.
    phase_starts: list[tuple[str, int]] = field(default_factory=list)
    # What an adapter adds.
    recorded: dict[str, Any] = field(default_factory=dict)
    # The parts of its result that make two the same, until the call has ended.
    result: Sequence[bytes | Raw] | None = None
    task_id: str | None = None
    task_status: str | None = None
    server_version: str | None = None
    is_credential_refused: bool = False
    # What a model call costs if it ends now. Where there is none, it pays its reservation.
    bill: Callable[[], Bill | None] | None = None

    @property
    def work(self) -> Work:
        return RECORD[self.state][0]

    def side_effect(self, *, writes: bool) -> SideEffect:
        return side_effect(self.state, self.claim, writes=writes)

    def note(self, elapsed_ms: int, progress: str | None, phase: str | None, claim: str | None) -> None:
        self.progress_count += 1
        if progress:
            self.last_progress = clip(progress, MAX_PROGRESS_BYTES)
        if phase and (name := clip(phase, MAX_PHASE_BYTES)) != self.phase:
            # Past the limit the newest replaces the one before it: where a call ended matters most.
            self.phase_starts[MAX_PHASES - 1 :] = [(name, elapsed_ms)]
        if claim in (Claim.PENDING, Claim.APPLIED) and self.claim is not Claim.APPLIED:
            self.claim = Claim(claim)

    @property
    def phase(self) -> str | None:
        return self.phase_starts[-1][0] if self.phase_starts else None

    def phases(self, end_ms: int) -> list[CallPhase]:
        ends = iter([start for _, start in self.phase_starts[1:]] + [end_ms])
        return [
            CallPhase(name=name, start_ms=start, duration_ms=next(ends) - start) for name, start in self.phase_starts
        ]
