"""What this operator has seen of quotas, and which runs are under them.

A run is under the quotas that its status names, and under any younger quota that selects it. Its status then names
that one too.
"""

import asyncio
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

from curfew.api.wire.amounts import Ceilings
from curfew.controller.facts import QuotaFacts, RunView, Suspension
from curfew.controller.observe.pod_view import Raw
from curfew.controller.quotas.lines import Ids, Lines
from curfew.rules.quotas.admission import reach
from curfew.rules.quotas.count import Quota, QuotaId, WaitingRun
from curfew.rules.quotas.stored import CLUSTER_KIND, id_of, view_quota

# So long the runs of a deleted quota wait for one of the same name, as `kubectl replace --force` makes.
REPLACEMENT_WAIT = timedelta(seconds=10)
# As the generation of a quota that is deleted.
_LAST_GENERATION = 2**53


class KnownQuotas:
    def __init__(self, enqueue: Callable[[str], None]) -> None:
        """`enqueue` is told the UID of each run for which something has changed."""
        self._enqueue = enqueue
        # Set whenever anything here changes, which is all that a round reads.
        self.changed = asyncio.Event()
        self.by_id: dict[QuotaId, Quota] = {}
        # Those that a run names, and that must be read live.
        self.unseen: set[QuotaId] = set()
        # Once the runs and namespaces that a quota may adopt have been read: the namespaces that it selects.
        self.surveyed: dict[QuotaId, set[str]] = {}
        self.lines = Lines()
        # By UID: admitted runs that have ended, and live ones that ask for more room. A round passes over all others.
        self.ended: dict[str, QuotaFacts] = {}
        self.asking: dict[str, QuotaFacts] = {}
        # How many versions of quotas have been seen, and the count when each quota was last changed by someone else.
        self.versions_seen = 0
        self.changed_by_others: dict[QuotaId, int] = {}
        self._deleted: set[QuotaId] = set()
        # The deleted ones that may yet be replaced, and since when.
        self._leaving: dict[QuotaId, datetime | None] = {}
        self._youngest: datetime | None = None
        # By UID: each run that has no parent and has not finished, with its quotas.
        self._runs: dict[str, tuple[RunView, Ids]] = {}
        # By UID: the quota that a run's pod is held for.
        self._held_for: dict[str, QuotaId] = {}

    # Quotas

    def quota_seen(self, raw: Raw, *, gone: bool = False) -> None:
        identity = id_of(raw)
        if gone:
            self.quota_gone(identity)
        before = self.by_id.get(identity)
        if identity in self._deleted or (before and before.version >= int(raw["metadata"]["resourceVersion"])):
            return
        quota = self.by_id[identity] = view_quota(raw)
        self.unseen.discard(identity)
        self.versions_seen = self.changed_by_others[identity] = self.versions_seen + 1
        self._youngest = max(filter(None, (self._youngest, quota.created)))
        self.changed.set()
        reserving = quota.status.holds.keys() ^ (before.status.holds.keys() if before else ())
        for uid in (*self.lines.set_reach(identity, reach(quota)), *reserving):
            self._enqueue(uid)
        if before is None or _limits(before) != _limits(quota):
            self._refresh(identity)

    def quota_gone(self, identity: QuotaId) -> None:
        if identity not in self._deleted:
            self._deleted.add(identity)
            self._leaving[identity] = None
            self.unseen.discard(identity)
            self.surveyed.pop(identity, None)
            self.changed_by_others.pop(identity, None)
            if before := self.by_id.pop(identity, None):
                for uid in before.status.holds:
                    self._enqueue(uid)
            self.changed.set()

    def let_go(self, now: datetime) -> None:
        """Free the runs of deleted quotas that have been replaced, or will not be."""
        for identity, since in list(self._leaving.items()):
            since = self._leaving[identity] = since or now
            namesakes = (quota for one, quota in self.by_id.items() if one[:-1] == identity[:-1])
            if now >= since + REPLACEMENT_WAIT or any(not self.needs_survey(quota) for quota in namesakes):
                del self._leaving[identity]
                self.lines.set_reach(identity, Ceilings())
                self._refresh(identity)

    def needs_survey(self, quota: Quota) -> bool:
        return quota.id not in self.surveyed and bool(quota.is_new or quota.spec.namespace_selector)

    def survey_done(self, identity: QuotaId, namespaces: set[str]) -> None:
        if identity in self.by_id:
            self.surveyed[identity] = namespaces
            self._refresh(identity)

    def is_gone(self, identity: QuotaId) -> bool:
        return identity in self._deleted and identity not in self._leaving

    # Runs

    def run_seen(self, run: RunView) -> None:
        ids: Ids = ()
        if run.is_over or run.parent_name:
            self._runs.pop(run.uid, None)
        else:
            self._runs[run.uid] = run, (ids := self.ids_of(run))
            self._look_for(ids)
        if self.lines.put(run.uid, _claim(run, ids)):
            self.changed.set()

    def note(self, uid: str, facts: QuotaFacts | None) -> None:
        if facts != (self.ended.pop(uid, None) or self.asking.pop(uid, None)):
            self.changed.set()
        if facts:
            (self.ended if facts.final_cost else self.asking)[uid] = facts

    def note_hold(self, uid: str, quota: QuotaId | None) -> None:
        """No status may name it yet, if the operator that held the pod died at once."""
        self._held_for.pop(uid, None)
        if quota:
            self._held_for[uid] = quota
            self._look_for([quota])

    def give_up_on(self, uid: str) -> None:
        """Younger runs no longer wait to hear which quotas this one has."""
        if (claim := self.lines.claims.get(uid)) and not claim.quotas and self.lines.put(uid, None):
            self.changed.set()

    def ids_of(self, run: RunView) -> Ids:
        ids = _named_by(run)
        if self._youngest and run.created <= self._youngest:
            ids |= {identity for identity, quota in self.by_id.items() if self.adopts(quota, run)}
        return tuple(sorted(ids))

    def of(self, run: RunView) -> list[Quota | None]:
        """The run's quotas that still exist. None is one that has not been seen yet, or may be about to be replaced."""
        return [self.by_id.get(one) for one in self.ids_of(run) if not self.is_gone(one)]

    def adopts(self, quota: Quota, run: RunView) -> bool:
        """Whether it selects a run that is older. Any other run finds its quotas when it is admitted."""
        status, spec = run.status, quota.spec
        is_older = quota.created and run.created <= quota.created
        if not (is_older and quota.id.namespace in ("", run.namespace) and (status.quotas or status.pod_uid)):
            return False
        if run.parent_name or (spec.namespace_selector and run.namespace not in self.surveyed.get(quota.id, ())):
            return False
        if status.labels is not None:
            return spec.selects(status.labels)
        # An earlier release kept no record of the labels that came from a template.
        return spec.selects(run.labels) or any(one[:-1] == quota.id[:-1] for one in _named_by(run))

    def suspension(self, ids: Iterable[QuotaId]) -> Suspension:
        generations, by = {}, None
        for identity in ids:
            if quota := self.by_id.get(identity):
                generations[identity.uid], by = quota.generation, by or (identity if quota.spec.suspend else None)
            elif self.is_gone(identity):
                generations[identity.uid] = _LAST_GENERATION
        return Suspension(by, generations)

    def _look_for(self, ids: Iterable[QuotaId]) -> None:
        for identity in ids:
            if identity not in self.by_id and identity not in self._deleted and identity not in self.unseen:
                self.unseen.add(identity)
                self.changed.set()

    def _refresh(self, identity: QuotaId) -> None:
        quota = self.by_id.get(identity)
        runs = [run for run, ids in self._runs.values() if identity in ids or (quota and self.adopts(quota, run))]
        # The last to be woken is looked at first, and a suspension is urgent for those that have a pod.
        for run in sorted(runs, key=lambda run: run.status.pod_uid is not None):
            self.run_seen(run)
            self._enqueue(run.uid)
        for uid in [uid for uid, one in self._held_for.items() if one == identity]:
            self._enqueue(uid)
        self.changed.set()


def _limits(quota: Quota) -> object:
    """All that the status of a run that waits depends on, beside its place in line."""
    return quota.generation, [count.resets_at for count in quota.status.limits]


def _named_by(run: RunView) -> set[QuotaId]:
    return {
        QuotaId(one.kind, "" if one.kind == CLUSTER_KIND else run.namespace, one.name, one.uid)
        for one in run.status.quotas or ()
    }


def _claim(run: RunView, ids: Ids) -> WaitingRun | None:
    status = run.status
    is_ending = not run.is_pending or run.deleting or run.stop is not None
    if is_ending or status.pod_uid or run.parent_name or (status.reason and not status.quotas):
        return None
    return WaitingRun(run.created, run.namespace, run.name, run.uid, ids, run.claimed)
