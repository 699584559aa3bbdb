"""Watches quotas, runs and their pods, and sets a follower on each gateway's log as soon as it has one."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from curfew.api.labels import RUN_LABEL
from curfew.archive.collect.adoptions import Adoptions
from curfew.archive.collect.follower import Follower, GatewayPod
from curfew.archive.collect.inbox import Inbox
from curfew.archive.collect.updates import Count, Gone, Read, Sighting
from curfew.kube import CLUSTER_QUOTAS, NAMESPACES, PODS, QUOTAS, RUNS, TEMPLATES, Json, Kube, KubeError, Resource

_OLD_LOGS_AT_ONCE = 8
_RETRY_SECONDS = 1
_log = logging.getLogger(__name__)


class Collector:
    """For one namespace, or with None for all."""

    def __init__(self, kube: Kube, inbox: Inbox, namespace: str | None, known: dict[str, bool]) -> None:
        """`known` has the runs that were there when the archive last looked, and whether each one's log was read."""
        self._kube, self._inbox, self._namespace = kube, inbox, namespace
        self._runs = set(known)
        # Runs that have or had a follower.
        self._followed = {uid for uid, is_read in known.items() if is_read}
        # All by the pod's UID. Only the pod that a run's status names is believed: labels are anyone's to write.
        self._owners: dict[str, str] = {}
        self._pods: dict[str, GatewayPod] = {}
        self._followers: dict[str, Follower] = {}
        # By namespace and name. Those of a deleted template stay, for its runs that are still pending.
        self._template_labels: dict[tuple[str, str], dict[str, str]] = {}
        self._adoptions = Adoptions()
        self._has_tried: defaultdict[Resource, asyncio.Event] = defaultdict(asyncio.Event)
        self._backlog = asyncio.Semaphore(_OLD_LOGS_AT_ONCE)
        self._tasks = asyncio.TaskGroup()
        # What is not being watched, and why.
        self.troubles: dict[Resource, str] = {}

    async def collect(self) -> None:
        async with self._tasks:
            await self._watch_first(TEMPLATES, self._template_seen, lambda _: None)
            if not self._namespace:
                await self._watch_first(NAMESPACES, self._adoptions.namespace_seen, self._adoptions.namespace_gone)
            self._tasks.create_task(self._keep_watching(RUNS, "", self._run_seen, self._run_gone, self._runs))
            self._tasks.create_task(self._keep_watching(PODS, RUN_LABEL, self._pod_seen, self._pod_gone, set()))
            for quotas in [QUOTAS] if self._namespace else [QUOTAS, CLUSTER_QUOTAS]:
                self._tasks.create_task(self._keep_watching(quotas, "", self._quota_seen, self._quota_gone, set()))

    async def _watch_first(self, resource: Resource, seen: Callable[[Json], None], gone: Callable[[str], None]) -> None:
        self._tasks.create_task(self._keep_watching(resource, "", seen, gone, set()))
        await self._has_tried[resource].wait()

    async def _keep_watching(
        self,
        resource: Resource,
        labels: str,
        seen: Callable[[Json], None],
        gone: Callable[[str], None],
        present: set[str],
    ) -> None:
        while True:
            unlisted = set(present)
            try:
                async for change, body in self._kube.changes(resource, self._namespace, labels):
                    if change == "LISTED":
                        self.troubles.pop(resource, None)
                        self._has_tried[resource].set()
                        missing = unlisted
                    else:
                        present.add(uid := body["metadata"]["uid"])
                        unlisted.discard(uid)
                        seen(body)
                        missing = {uid} if change == "DELETED" else set()
                    for uid in missing:
                        present.remove(uid)
                        gone(uid)
            except KubeError as error:
                trouble = f"cannot watch {resource.plural}: {error}"
                if self.troubles.get(resource) != trouble:
                    _log.warning("%s; trying on", trouble)
                self.troubles[resource] = trouble
                self._has_tried[resource].set()
                await asyncio.sleep(_RETRY_SECONDS)

    def _template_seen(self, body: Json) -> None:
        metadata = body["metadata"]
        self._template_labels[metadata["namespace"], metadata["name"]] = metadata.get("labels", {})

    def _quota_seen(self, body: Json) -> None:
        try:
            for adopted in self._adoptions.quota_seen(body):
                self._inbox.put(adopted)
            for count in Count.all_of(body):
                self._inbox.put(count)
        except ValueError:
            _log.warning("quota %(name)s: it cannot be read; upgrade the archive", body["metadata"])

    def _quota_gone(self, uid: str) -> None:
        self._adoptions.quotas.pop(uid, None)

    def _run_seen(self, body: Json) -> None:
        try:
            sighting = Sighting.of(body)
        except ValueError:
            _log.warning("%(namespace)s/%(name)s: its status cannot be read; upgrade the archive", body["metadata"])
            return
        if sighting.status.labels is None:
            # An older operator admitted it, whose quotas went by its template's labels too.
            of_template = self._template_labels.get((sighting.namespace, sighting.template), {})
            sighting = replace(sighting, labels=sighting.labels | of_template)
        self._inbox.put(sighting)
        for adopted in self._adoptions.run_seen(sighting):
            self._inbox.put(adopted)
        if (pod_uid := sighting.status.pod_uid) and sighting.run_uid not in self._followed:
            self._owners[pod_uid] = sighting.run_uid
            self._follow(pod_uid)

    def _run_gone(self, uid: str) -> None:
        """Its follower goes on, since the pod of a run that was deleted in flight has its final report still to say."""
        self._inbox.put(Gone(uid))
        self._followed.discard(uid)
        self._adoptions.roots.pop(uid, None)
        for pod_uid in [pod for pod, run in self._owners.items() if run == uid and pod not in self._pods]:
            del self._owners[pod_uid]

    def _pod_seen(self, body: Json) -> None:
        uid = body["metadata"]["uid"]
        self._pods[uid] = GatewayPod.of(body)
        self._follow(uid)

    def _pod_gone(self, uid: str) -> None:
        pod = self._pods.pop(uid)
        self._owners.pop(uid, None)
        if follower := self._followers.get(uid):
            follower.see(replace(pod, is_over=True))

    def _follow(self, pod_uid: str) -> None:
        pod = self._pods.get(pod_uid)
        if pod and (follower := self._followers.get(pod_uid)):
            follower.see(pod)
        elif pod and pod.has_log and (run_uid := self._owners.pop(pod_uid, None)):
            self._followed |= {run_uid} & self._runs
            self._followers[pod_uid] = Follower(self._kube, run_uid, pod, self._inbox.put_lines)
            self._tasks.create_task(self._read(pod_uid, run_uid))

    async def _read(self, pod_uid: str, run_uid: str) -> None:
        await self._followers[pod_uid].follow(self._backlog)
        del self._followers[pod_uid]
        self._inbox.put(Read(run_uid))
