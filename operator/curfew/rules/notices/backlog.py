"""The notices that are not delivered yet. It bounds both what is kept and how fast that is sent.

What does not fit is folded: it is only counted, and one later notice gives the counts.
"""

from collections import Counter, deque
from collections.abc import Container

from curfew.rules.notices.notice import Notice, Topic, notice_id

MOST_WAITING = 50
# Of one topic, about one run.
MOST_ALIKE = 5
# After so many at once, one a second is what chat webhooks take.
BURST, INTERVAL = 10, 1.0
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_ASKED_PAUSE = 0.5, 30.0, 300.0
# The count of folded notices goes out when nothing else waits, or else after so long.
_FOLD_SECONDS = 60.0
_COUNTED_AS = {
    Topic.APPROVAL: "calls that wait for approval",
    Topic.HELD: "held runs",
    Topic.UNRESOLVED: "unresolved writes",
    Topic.ENDED: "runs that ended badly",
    Topic.QUOTA: "quotas that are nearly spent",
}


class Backlog:
    """Times are seconds on any one clock."""

    def __init__(self, overview_command: str) -> None:
        self._overview_command = overview_command
        self._waiting: list[Notice] = []
        self._lately_tried = deque[str](maxlen=BURST)
        self._folded, self._folded_ids, self._folded_at = Counter[Topic](), "", 0.0
        self._summary: Notice | None = None
        self._paid_until = self._paused_until = float("-inf")
        self._pause = _FIRST_PAUSE

    def __len__(self) -> int:
        return len(self._waiting) + bool(self._folded) + bool(self._summary)

    def add(self, notice: Notice, now: float) -> None:
        if any(one.id == notice.id for one in self._waiting):
            return
        if sum((one.about, one.topic) == (notice.about, notice.topic) for one in self._waiting) >= MOST_ALIKE:
            self._fold(notice, now)
            return
        self._waiting.append(notice)
        if len(self._waiting) > MOST_WAITING:
            shares = Counter(one.about for one in self._waiting)
            least = max(reversed(self._waiting), key=lambda one: (shares[one.about], not one.is_urgent))
            self._waiting.remove(least)
            self._fold(least, now)

    def withdraw(self, ids: Container[str]) -> None:
        self._waiting = [one for one in self._waiting if one.id not in ids]

    def wait(self, now: float) -> float:
        """How long until the next may be sent."""
        return max(0.0, self._paused_until - now, self._paid_until - (BURST - 1) * INTERVAL - now)

    def take(self, now: float) -> Notice:
        """The one to send now. It stays until it is `done`. Runs take turns, so that none drowns the others."""
        self._paid_until = max(self._paid_until, now) + INTERVAL
        if self._folded and not self._summary and (not self._waiting or now >= self._folded_at + _FOLD_SECONDS):
            self._summary = self._sum_up()
        candidates = [*filter(None, [self._summary]), *self._waiting]
        notice = min(candidates, key=self._rank)
        self._lately_tried.append(notice.about)
        return notice

    def done(self, notice: Notice) -> None:
        self._pause = _FIRST_PAUSE
        self.withdraw({notice.id})
        if notice is self._summary:
            self._summary = None

    def failed(self, now: float, asked_pause: float = 0.0) -> None:
        self._paused_until = now + max(self._pause, min(asked_pause, _LONGEST_ASKED_PAUSE))
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    def _rank(self, notice: Notice) -> tuple[int, bool]:
        return self._lately_tried.count(notice.about), not (notice.is_urgent or notice is self._summary)

    def _fold(self, notice: Notice, now: float) -> None:
        if not self._folded:
            self._folded_ids, self._folded_at = "", now
        self._folded[notice.topic] += 1
        self._folded_ids = notice_id(self._folded_ids, notice.id)

    def _sum_up(self) -> Notice:
        folded, self._folded = self._folded, Counter()
        counts = "; ".join(f"{_COUNTED_AS[topic]}: {count:,}" for topic, count in folded.items())
        sentence = f"Too many notices came at once, so this one stands for {folded.total():,} more ({counts})."
        data = {"count": folded.total(), "counts": {topic.value: count for topic, count in folded.items()}}
        return Notice(self._folded_ids, Topic.FOLDED, "", sentence, [self._overview_command], data)
