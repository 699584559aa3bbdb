"""Reads and writes quotas, and keeps their counts in step with the runs."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import partial

from curfew.api.codes import Reason
from curfew.api.resources.quota import QuotaStatus
from curfew.controller.facts import Attempt
from curfew.controller.observe.pod_view import Obstacle
from curfew.controller.observe.world import Entry, World
from curfew.controller.quotas.decide import Round, WriteQuota, decide_quotas
from curfew.kube import CLUSTER_QUOTAS, QUOTAS, RUNS, ApiError, Kube, KubeError, Resource
from curfew.kube.runs import namespace_labels
from curfew.rules.quotas.count import Quota, QuotaId
from curfew.rules.quotas.stored import id_of
from curfew.timeouts import wait_at_most

log = logging.getLogger(__name__)

# What no run waits for is written this often: a settlement, a period's end, a queue's length.
_TICK_SECONDS = 2.0
_LEAST_PAUSE = 0.02
# Deciding takes no more than about a tenth of the operator's time.
_PAUSE_FACTOR = 10
_WRITES_AT_ONCE = 8


class QuotaKeeper:
    """All but `run` raise KubeError. An operator that keeps to some namespaces may not read the cluster's quotas."""

    def __init__(self, kube: Kube, world: World, now: Callable[[], datetime], *, is_cluster_wide: bool = True) -> None:
        self._kube, self._world, self._now, self._is_cluster_wide = kube, world, now, is_cluster_wide
        self._is_due = world.quotas.changed
        self.on_written: Callable[[Quota, QuotaStatus], None] = lambda quota, after: None
        self._room = asyncio.Semaphore(_WRITES_AT_ONCE)
        # By namespace, "" for the cluster: how many runs had been seen when its quotas were last listed.
        self._listed_after: dict[str, int] = {}
        self._listing = defaultdict[str, asyncio.Lock](asyncio.Lock)
        # A quota that cannot be written is left alone for a tick.
        self._failing: set[QuotaId] = set()

    async def over(self, entry: Entry) -> list[Quota]:
        """The quotas over a run's namespace, in the order in which it reserves."""
        scopes = (entry.namespace, "") if self._is_cluster_wide else (entry.namespace,)
        for scope in scopes:
            # The watch could miss a quota that was applied just before the run. A burst of runs shares one listing.
            async with self._listing[scope]:
                if self._listed_after.get(scope, 0) < entry.number:
                    await self._list(scope)
        quotas = [quota for quota in self._world.quotas.by_id.values() if quota.id.namespace in scopes]
        if any(quota.spec.namespace_selector for quota in quotas):
            labels = await namespace_labels(self._kube, entry.namespace)
            quotas = [one for one in quotas if not (wanted := one.spec.namespace_selector) or wanted.matches(labels)]
        return sorted(quotas, key=lambda quota: quota.id)

    async def run(self, failed: Callable[[], None]) -> None:
        ticked = 0.0
        while True:
            await wait_at_most(ticked + _TICK_SECONDS - time.monotonic(), self._is_due.wait())
            self._is_due.clear()
            began = time.monotonic()
            if is_tick := began >= ticked + _TICK_SECONDS:
                ticked, self._failing = began, set()
            decided = decide_quotas(self._world, self._now(), recount=is_tick)
            pause = max(_LEAST_PAUSE, _PAUSE_FACTOR * (time.monotonic() - began))
            self.tell_runs(decided)
            tasks = [self._try(one, partial(self.read, one), failed) for one in decided.unseen_quotas]
            tasks += [self._try(step.quota.id, partial(self.write, step), failed) for step in decided.writes]
            tasks += [self._try(new[0].id, partial(self.survey, new), failed) for new in decided.unsurveyed.values()]
            await asyncio.gather(*tasks, asyncio.sleep(pause))

    def tell_runs(self, decided: Round) -> None:
        self._world.quotas.let_go(self._now())
        for uid, reservation in decided.unseen_runs.items():
            self._world.enqueue(self._world.entry(reservation.namespace, reservation.name, uid).uid)
        for uid, (generation, refusal) in decided.raises.items():
            if refusal:
                self._world.entries[uid].refused_raise = generation, refusal
            self._world.enqueue(uid)
        for uid, message in decided.refusals.items():
            entry = self._world.entries[uid]
            if not (entry.attempt and entry.attempt.is_rejection):
                entry.attempt = Attempt(self._now(), Obstacle(Reason.REJECTED, message))
                self._world.enqueue(uid)

    async def write(self, step: WriteQuota) -> None:
        quota, before, after = step.quota, step.quota.status.holds, step.status.holds
        known = self._world.quotas
        if (foreign := known.changed_by_others.get(quota.id)) is None:
            return
        for uid in () if quota.is_new else after.keys() - before.keys():
            # Another operator may have admitted the run and settled with it. That is in none of the versions that
            # were seen before the run was last found unfinished.
            entry = self._world.entries[uid]
            if entry.read_after < foreign:
                await self._read_run(entry)
            if not entry.run or entry.run.is_over:
                return
        changes = {uid: one.as_json() for uid, one in after.items() if one is not before.get(uid)}
        status = step.status.model_dump(mode="json", exclude={"holds"})
        status["holds"] = changes | dict.fromkeys(before.keys() - after.keys())
        body = {"metadata": {"resourceVersion": str(quota.version)}, "status": status}
        try:
            written = await self._kube.patch(_resource(quota.id), quota.id.namespace, quota.id.name, body, "status")
        except ApiError as error:
            if not error.is_outdated:
                raise
            await self.read(quota.id)
        else:
            self.on_written(quota, step.status)
            known.quota_seen(written)
            if (newest := known.by_id.get(quota.id)) and newest.version == int(written["metadata"]["resourceVersion"]):
                known.changed_by_others[quota.id] = foreign

    async def survey(self, quotas: list[Quota]) -> None:
        """Read what some quotas of one scope may adopt. A first count needs what the watch has yet to bring."""
        world = self._world
        if any(quota.is_new for quota in quotas):
            async for found in self._kube.list(RUNS, quotas[0].id.namespace or None):
                entry = world.entries.get(found["metadata"]["uid"])
                if not (entry and entry.run and entry.run.version >= int(found["metadata"]["resourceVersion"])):
                    world.run_seen(found)
        is_asked = any(quota.spec.namespace_selector for quota in quotas)
        names = {entry.namespace for entry in world.entries.values()} if is_asked else set()
        labels = {name: await namespace_labels(self._kube, name) for name in sorted(names)}
        for quota in quotas:
            wanted = quota.spec.namespace_selector
            world.quotas.survey_done(quota.id, {name for name in names if not wanted or wanted.matches(labels[name])})

    async def read(self, identity: QuotaId) -> None:
        may_read = identity.namespace or self._is_cluster_wide
        found = await self._kube.get(_resource(identity), identity.namespace, identity.name) if may_read else None
        if found:
            self._world.quotas.quota_seen(found)
        if not found or id_of(found) != identity:
            self._world.quotas.quota_gone(identity)

    async def find_missed_deletions(self) -> None:
        for scope in {identity.namespace for identity in self._world.quotas.by_id}:
            await self._list(scope)

    async def _list(self, scope: str) -> None:
        known, runs_seen = self._world.quotas, self._world.runs_seen
        missing = {identity for identity in known.by_id if identity.namespace == scope}
        async for found in self._kube.list(QUOTAS if scope else CLUSTER_QUOTAS, scope):
            known.quota_seen(found)
            missing.discard(id_of(found))
        for identity in missing:
            known.quota_gone(identity)
        self._listed_after[scope] = runs_seen

    async def _read_run(self, entry: Entry) -> None:
        versions_seen = self._world.quotas.versions_seen
        self._world.run_read(entry, await self._kube.get(RUNS, entry.namespace, entry.name), self._now())
        entry.read_after = versions_seen

    async def _try(self, identity: QuotaId, act: Callable[[], Awaitable[None]], failed: Callable[[], None]) -> None:
        if identity in self._failing:
            return
        try:
            async with self._room:
                await act()
            self._is_due.set()
        except Exception as error:
            self._failing.add(identity)
            failed()
            is_bug = not isinstance(error, KubeError)
            log.warning("%s: its count is not up to date, and is tried again: %s", identity, error, exc_info=is_bug)


def _resource(identity: QuotaId) -> Resource:
    return QUOTAS if identity.namespace else CLUSTER_QUOTAS
