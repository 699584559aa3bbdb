"""The runs that wait, in one line for each set of quotas."""

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Iterator

from curfew.api.wire.amounts import Amount, Ceilings
from curfew.rules.quotas.count import QuotaId, WaitingRun

Ids = tuple[QuotaId, ...]


class Lines:
    """A run that cannot fit before a reset steps out of line, so that no round has to look past it."""

    def __init__(self) -> None:
        # By UID.
        self.claims: dict[str, WaitingRun] = {}
        # Oldest first. Under () are those whose quotas are not known yet.
        self.in_line: dict[Ids, list[WaitingRun]] = {}
        self._out_of_line = defaultdict[Ids, set[str]](set)
        self._reaches: dict[QuotaId, Ceilings] = {}

    def put(self, uid: str, claim: WaitingRun | None) -> bool:
        """Whether that changed anything."""
        if claim == (before := self.claims.get(uid)):
            return False
        if before:
            self._remove(before)
        if claim:
            self._add(claim)
        return True

    def set_reach(self, quota: QuotaId, reach: Ceilings) -> list[str]:
        """Returns the runs that step out of line, or back."""
        before = self._reaches.pop(quota, Ceilings())
        if reach.limited:
            self._reaches[quota] = reach
        if reach == before:
            return []
        # Within a period it only shrinks, which brings no run back.
        waiting = self._under(quota, only_in_line=reach.within(before) == reach)
        moved = [claim for claim in waiting if self.is_in_line(claim) != self._is_in_reach(claim)]
        for claim in moved:
            self._remove(claim)
            self._add(claim)
        return [claim.uid for claim in moved]

    def is_in_line(self, claim: WaitingRun) -> bool:
        return claim.uid not in self._out_of_line.get(claim.quotas, ())

    def _under(self, quota: QuotaId, *, only_in_line: bool) -> Iterator[WaitingRun]:
        for ids, line in self.in_line.items():
            yield from line if quota in ids else ()
        for ids, uids in self._out_of_line.items():
            yield from (self.claims[uid] for uid in uids) if quota in ids and not only_in_line else ()

    def lengths(self) -> Counter[QuotaId]:
        lengths = Counter[QuotaId]()
        for ids, runs in (*self.in_line.items(), *self._out_of_line.items()):
            lengths.update(dict.fromkeys(ids, len(runs)))
        return lengths

    def _is_in_reach(self, claim: WaitingRun) -> bool:
        wanted = Amount.of(claim.budget)
        return not any(reach.overrun(wanted) for one in claim.quotas if (reach := self._reaches.get(one)))

    def _add(self, claim: WaitingRun) -> None:
        self.claims[claim.uid] = claim
        if self._is_in_reach(claim):
            insort(self.in_line.setdefault(claim.quotas, []), claim)
        else:
            self._out_of_line[claim.quotas].add(claim.uid)

    def _remove(self, claim: WaitingRun) -> None:
        del self.claims[claim.uid]
        if self.is_in_line(claim):
            line = self.in_line[claim.quotas]
            del line[bisect_left(line, claim)]
            if not line:
                del self.in_line[claim.quotas]
        else:
            self._out_of_line[claim.quotas].remove(claim.uid)
            if not self._out_of_line[claim.quotas]:
                del self._out_of_line[claim.quotas]
