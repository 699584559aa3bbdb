"""Takes steps against the API server, and puts what it answers into the world."""

import logging
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import assert_never

from curfew.api.resources.status import RunStatus
from curfew.api.wire.sub_agents import Answer
from curfew.controller import steps
from curfew.controller.admission import admit, judge_edit
from curfew.controller.chains import succession
from curfew.controller.config import Config
from curfew.controller.events import Announcer
from curfew.controller.facts import Attempt, Facts
from curfew.controller.observe.world import Entry, World
from curfew.controller.pod.annotations import PodNotes
from curfew.controller.quotas.keeper import QuotaKeeper
from curfew.controller.tree import children
from curfew.kube import PODS, RUNS, Kube

log = logging.getLogger(__name__)


def now() -> datetime:
    return datetime.now(UTC)


class Actions:
    """Methods raise KubeError."""

    def __init__(self, kube: Kube, config: Config, world: World, announcer: Announcer, quotas: QuotaKeeper) -> None:
        self._kube = kube
        self._config = config
        self._world = world
        self._announcer = announcer
        self._quotas = quotas

    async def take(self, step: steps.Step, entry: Entry, facts: Facts) -> None:
        kube, run = self._kube, facts.run
        match step:
            case steps.Admit():
                outcome = await admit(kube, self._config, facts, partial(self._quotas.over, entry), now())
                if isinstance(outcome, Attempt):
                    entry.attempt = replace(outcome, generation=run.generation)
                else:
                    self._world.pod_seen(outcome, now())
            case steps.WriteStatus(status):
                # Nulls are kept: in a merge patch they remove what no longer holds.
                body = {"metadata": {"resourceVersion": str(run.version)}, "status": status.model_dump(mode="json")}
                versions_seen = self._world.quotas.versions_seen
                self._world.run_seen(await kube.patch(RUNS, run.namespace, run.name, body, "status"))
                entry.read_after = versions_seen
                self._announcer.announce(run, status, now())
            case steps.WritePod():
                await self._write_pod(step, facts)
            case steps.MakeSubAgent(number):
                made = await children.make(kube, facts, number)
                if isinstance(made, Answer):
                    report = children.report_for(facts, {number: made}, now())
                    await self._write_pod(steps.WritePod(PodNotes(sub_agents=report)), facts)
                else:
                    self._world.run_seen(made)
            case steps.MakeSuccessor():
                successor = await succession.make_successor(kube, run)
                if isinstance(successor, RunStatus):
                    await self.take(steps.WriteStatus(successor, step.priority), entry, facts)
                elif successor:
                    self._world.run_seen(successor)
                else:
                    await self.read(entry)
            case steps.JudgeEdit():
                # The spec is not kept once a run has its pod.
                found = await kube.get(RUNS, run.namespace, run.name)
                self._world.run_read(entry, found, now())
                if found and (found["metadata"]["uid"], found["metadata"]["generation"]) == (run.uid, run.generation):
                    edits = await judge_edit(kube, self._config, facts, found["spec"])
                    await self._write_pod(steps.WritePod(PodNotes(budget=edits)), facts)
            case steps.DeletePod(uid, version):
                deleted = await kube.delete(PODS, run.namespace, run.pod_name, uid=uid, resourceVersion=str(version))
                self._world.pod_seen(deleted, now(), gone="deletionTimestamp" not in deleted["metadata"])
            case steps.DeleteRun():
                # The version guards against a TTL that was just made longer.
                await kube.delete(RUNS, run.namespace, run.name, uid=run.uid, resourceVersion=str(run.version))
                run.deleting = True
                log.info("%s/%s: deleted, since its ttlAfterFinished is over", run.namespace, run.name)
            case steps.Reread():
                await self.read(entry)
            case _:
                assert_never(step)

    async def read(self, entry: Entry) -> None:
        """Read a run and its pod live. Only this, or a watch's own word, shows that one is gone."""
        self._world.run_read(entry, await self._kube.get(RUNS, entry.namespace, entry.name), now())
        assert entry.run
        # Taken before the read, so that a pod which is created meanwhile is not given up for lost.
        expected = {*entry.pods, *filter(None, [entry.run.status.pod_uid])}
        pod = await self._kube.get(PODS, entry.namespace, entry.run.pod_name)
        if pod and self._world.pod_seen(pod, now()) is entry:
            expected.discard(pod["metadata"]["uid"])
        self._world.pods_missing(entry, expected, now())

    async def _write_pod(self, step: steps.WritePod, facts: Facts) -> None:
        assert facts.pod
        # A stop must not lose a race with the kubelet's next status, so it asks only for the same pod.
        precondition = {"uid": facts.pod.uid} if step.ends_the_run else {"resourceVersion": str(facts.pod.version)}
        # Once this is cleared, the API server stops tracking who wrote each field, which is much of a write's cost.
        metadata = {**precondition, "annotations": step.notes.annotations(step.replaced), "managedFields": [{}]}
        body = {"metadata": metadata, "spec": step.spec}
        self._world.pod_seen(await self._kube.patch(PODS, facts.run.namespace, facts.pod.name, body), now())
