"""The retry guard: it keeps an agent from repeating a write that may have happened."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import asdict, replace

from curfew.api.codes import Outcome, SideEffect
from curfew.api.wire.base import Wire
from curfew.api.wire.handover import CutWrite, Verification
from curfew.api.wire.ledger import CallEnded, CallStarted
from curfew.rules.run.entries import Opened


class Doubt(Verification, kw_only=True):
    fingerprint: str
    # The cut's place in the ledger. A check that began before it proves nothing.
    seq: int


def with_resolutions(writes: list[CutWrite], run: str, resolutions: Mapping[int, bool]) -> Iterator[CutWrite]:
    """Writes that were handed over, and by call whether a person has since said that one of `run` was applied."""
    for write in writes:
        if write.run != run or write.call not in resolutions:
            yield write
        elif resolutions[write.call]:
            yield replace(write, side_effect=SideEffect.APPLIED, awaits=None)


class Guard(Wire, kw_only=True):
    # By fingerprint (server, tool and arguments): each cut call's side effect, oldest first.
    cut: dict[str, dict[int, SideEffect]] = {}
    # By fingerprint: the NonIdempotent call in flight.
    flying: dict[str, int] = {}
    # By call.
    unverified: dict[int, Doubt] = {}
    # Fingerprints that were verified, and may be sent once more.
    passes: set[str] = set()
    # The calls of earlier runs have numbers below 0 here. This has the run and the number that each had.
    inherited: dict[int, tuple[str, int]] = {}

    def objection(self, server: str, tool: str | None, fingerprint: str, *, repeatable: bool) -> str | None:
        """Why this call must not be sent, if it must not."""
        if twin := self.flying.get(fingerprint):
            return f"call {twin}, with the same arguments, is still in flight; wait for its answer"
        earlier = {} if repeatable else self.cut.get(fingerprint, {})
        for call, effect in earlier.items():
            if effect is SideEffect.APPLIED:
                return f"{self._name(call)}, with the same arguments, was cut but did take effect; do not repeat it"
        for call, doubt in self.unverified.items():
            if (doubt.server, doubt.tool) == (server, tool):
                return (
                    f"{self._name(call)} was cut and may have taken effect; call {doubt.verify_with} first to find out"
                )
        for call, effect in earlier.items():
            if effect is SideEffect.UNKNOWN and fingerprint not in self.passes:
                return (
                    f"{self._name(call)}, with the same arguments, was cut and may have taken effect; do not repeat it"
                )
        return None

    def retry_of(self, fingerprint: str | None) -> int | None:
        last = next(reversed(self.cut[fingerprint])) if fingerprint in self.cut else None
        return None if last in self.inherited else last

    def inherit(self, writes: list[CutWrite]) -> None:
        for number, write in enumerate(writes, -len(writes)):
            self.inherited[number] = write.run, write.call
            self.cut.setdefault(write.fingerprint, {})[number] = write.side_effect
            if write.awaits:
                self.unverified[number] = Doubt(**asdict(write.awaits), fingerprint=write.fingerprint, seq=0)
            if write.has_pass:
                self.passes.add(write.fingerprint)

    def to_hand_over(self, run: str, in_flight: Iterable[Opened]) -> Iterator[CutWrite]:
        """The writes in flight count as cut, since the gateway may never see their end."""
        for fingerprint, effects in self.cut.items():
            for number in (number for number, effect in effects.items() if effect is not SideEffect.NONE):
                maker, call = self.inherited.get(number, (run, number))
                doubt = self.unverified.get(number)
                yield CutWrite(
                    run=maker,
                    call=call,
                    fingerprint=fingerprint,
                    side_effect=effects[number],
                    awaits=doubt and Verification(server=doubt.server, tool=doubt.tool, verify_with=doubt.verify_with),
                    has_pass=fingerprint in self.passes,
                )
        for opened in in_flight:
            line, check = opened.line, opened.charges.verify_with
            if opened.charges.writes and opened.charges.fingerprint:
                yield CutWrite(
                    run=run,
                    call=line.call,
                    fingerprint=opened.charges.fingerprint,
                    side_effect=SideEffect.UNKNOWN,
                    awaits=Verification(server=line.server, tool=line.tool, verify_with=check) if check else None,
                )

    def opened(self, opened: Opened) -> None:
        if fingerprint := opened.charges.fingerprint:
            self.passes.discard(fingerprint)
            if opened.charges.exclusive:
                self.flying[fingerprint] = opened.line.call

    def ended(self, opened: Opened, line: CallEnded, *, was_cut: bool) -> None:
        fingerprint, verify_with = opened.charges.fingerprint, opened.charges.verify_with
        if not fingerprint:
            return
        self.flying.pop(fingerprint, None)
        if was_cut:
            if verify_with:
                self.unverified[line.call] = Doubt(
                    server=line.server, tool=line.tool, verify_with=verify_with, fingerprint=fingerprint, seq=line.seq
                )
            self.settled(fingerprint, line.call, line.side_effect)
        elif self.unverified and line.outcome in (Outcome.COMPLETED, Outcome.TOOL_ERROR):
            self._verify(opened.line)

    def settled(self, fingerprint: str, call: int, effect: SideEffect) -> None:
        self.cut.setdefault(fingerprint, {})[call] = effect
        if effect is SideEffect.NONE and call in self.unverified:
            del self.unverified[call]
            # It changed nothing, so if it used up a pass, that comes back.
            self.passes.add(fingerprint)

    def resolved(self, fingerprint: str, call: int, *, is_applied: bool) -> None:
        """A person has looked, so the agent need not."""
        self.cut[fingerprint][call] = SideEffect.APPLIED if is_applied else SideEffect.NONE
        self.unverified.pop(call, None)

    def forget(self, fingerprint: str, call: int) -> None:
        self.unverified.pop(call, None)
        del self.cut[fingerprint][call]
        if not self.cut[fingerprint]:
            del self.cut[fingerprint]
            self.passes.discard(fingerprint)

    def _name(self, number: int) -> str:
        run, call = self.inherited.get(number, (None, number))
        return f"call {call} of the earlier run {run}" if run else f"call {call}"

    def _verify(self, check: CallStarted) -> None:
        for call, doubt in list(self.unverified.items()):
            is_later = check.seq > doubt.seq  # pragma: no mutate, since no two lines have one number
            if is_later and (doubt.server, doubt.verify_with) == (check.server, check.tool):
                del self.unverified[call]
                self.passes.add(doubt.fingerprint)
