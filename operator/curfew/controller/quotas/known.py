"""What this operator has seen of quotas, and the runs that wait for them."""

import asyncio
from bisect import bisect_left, insort
from collections.abc import Callable, Iterator
from contextlib import suppress

from pydantic import ValidationError

from curfew.api.resources.manifest import problems
from curfew.api.resources.quota import ClusterQuotaSpec, QuotaStatus
from curfew.controller.facts import QuotaFacts, RunView
from curfew.controller.observe.pod_view import Raw
from curfew.rules.quotas.count import Quota, QuotaId, WaitingRun

CLUSTER_KIND, NAMESPACED_KIND = "ClusterAgentRunQuota", "AgentRunQuota"


class KnownQuotas:
    def __init__(self, enqueue: Callable[[str], None]) -> None:
        """`enqueue` is told the UID of each run for which something has changed."""
        self._enqueue = enqueue
        # Set whenever anything here changes, which is all that a round reads.
        self.changed = asyncio.Event()
        self.by_id: dict[QuotaId, Quota] = {}
        self.deleted: set[QuotaId] = set()
        # The runs that wait, oldest first, by their quotas. Under () are those whose quotas are not known yet.
        self.lines: dict[tuple[QuotaId, ...], list[WaitingRun]] = {}
        # The same, by UID.
        self.claims: dict[str, WaitingRun] = {}
        # By UID. Live runs that ask for no raise are absent, so a round passes over them, however many they are.
        self.admitted: dict[str, QuotaFacts] = {}

    def quota_seen(self, raw: Raw, *, gone: bool = False) -> None:
        identity = id_of(raw)
        if gone:
            self.quota_gone(identity)
        before = self.by_id.get(identity)
        if identity in self.deleted or (before and before.version >= int(raw["metadata"]["resourceVersion"])):
            return
        quota = self.by_id[identity] = _view_quota(raw)
        self.changed.set()
        for uid in quota.status.holds.keys() ^ (before.status.holds.keys() if before else ()):
            self._enqueue(uid)
        if before is None or _limits(before) != _limits(quota):
            self._enqueue_waiting(identity)

    def quota_gone(self, identity: QuotaId) -> None:
        self.deleted.add(identity)
        self.changed.set()
        if before := self.by_id.pop(identity, None):
            for uid in before.status.holds:
                self._enqueue(uid)
        self._enqueue_waiting(identity)

    def run_seen(self, run: RunView) -> None:
        claim = _claim(run)
        if claim != self.claims.get(run.uid):
            self._leave(run.uid)
            if claim:
                self.claims[run.uid] = claim
                insort(self.lines.setdefault(claim.quotas, []), claim)
                self.changed.set()

    def note(self, uid: str, facts: QuotaFacts | None) -> None:
        if facts != self.admitted.pop(uid, None):
            self.changed.set()
        if facts:
            self.admitted[uid] = facts

    def give_up_on(self, uid: str) -> None:
        """Younger runs no longer wait to hear which quotas this one has."""
        if (claim := self.claims.get(uid)) and not claim.quotas:
            self._leave(uid)

    def of(self, run: RunView) -> list[Quota | None]:
        """The run's quotas that still exist. None is one that has not been seen yet."""
        return [self.by_id.get(one) for one in _quota_ids(run) if one not in self.deleted]

    def unseen(self, ids: tuple[QuotaId, ...]) -> Iterator[QuotaId]:
        return (one for one in ids if one not in self.by_id and one not in self.deleted)

    def _leave(self, uid: str) -> None:
        if claim := self.claims.pop(uid, None):
            self.changed.set()
            line = self.lines[claim.quotas]
            del line[bisect_left(line, claim)]
            if not line:
                del self.lines[claim.quotas]

    def _enqueue_waiting(self, identity: QuotaId) -> None:
        for ids, line in self.lines.items():
            for claim in line if identity in ids else ():
                self._enqueue(claim.uid)


def id_of(raw: Raw) -> QuotaId:
    metadata = raw["metadata"]
    namespace = metadata.get("namespace", "")
    return QuotaId(NAMESPACED_KIND if namespace else CLUSTER_KIND, namespace, metadata["name"], metadata["uid"])


def _view_quota(raw: Raw) -> Quota:
    written, problem = raw.get("spec", {}), None
    try:
        spec = ClusterQuotaSpec.model_validate(written)
    except ValidationError as error:
        spec, problem = ClusterQuotaSpec(), "; ".join(f"spec.{problem}" for problem in problems(error))
        # The API server checks all but the time zone. If more is wrong, the quota selects every run.
        with suppress(ValidationError):
            spec = ClusterQuotaSpec.model_validate({**written, "timeZone": None})
    version, generation = int(raw["metadata"]["resourceVersion"]), raw["metadata"]["generation"]
    return Quota(id_of(raw), version, generation, spec, problem, QuotaStatus.model_validate(raw.get("status", {})))


def _limits(quota: Quota) -> object:
    """All that the status of a run that waits depends on."""
    return quota.generation, [count.resets_at for count in quota.status.limits]


def _quota_ids(run: RunView) -> tuple[QuotaId, ...]:
    return tuple(
        QuotaId(one.kind, "" if one.kind == CLUSTER_KIND else run.namespace, one.name, one.uid)
        for one in run.status.quotas or ()
    )


def _claim(run: RunView) -> WaitingRun | None:
    status = run.status
    is_ending = not run.is_pending or run.deleting or run.stop is not None
    if is_ending or status.pod_uid or run.parent_name or (status.reason and not status.quotas):
        return None
    return WaitingRun(run.created, run.namespace, run.name, run.uid, _quota_ids(run), run.claimed)
