"""The controller's own decisions and actions against the fakes, on virtual time."""

from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from unittest.mock import patch

from curfew.api.wire.orders import STOP_ANNOTATION
from curfew.controller.actions import Actions
from curfew.controller.config import Config, GatewayDefaults
from curfew.controller.decide import decide
from curfew.controller.events import Announcer
from curfew.controller.observe.world import World
from curfew.controller.quotas.decide import decide_quotas
from curfew.controller.quotas.keeper import QuotaKeeper
from curfew.controller.quotas.known import id_of
from curfew.kube import CLUSTER_QUOTAS, PODS, QUOTAS, RUNS, ApiError
from tests.controller.fake_api import FakeApi
from tests.controller.fake_node import FakePod
from tests.support.manifests import manifest

WATCHED = RUNS, PODS, QUOTAS, CLUSTER_QUOTAS


def complete(coroutine):
    """The fakes never wait, so no event loop is needed."""
    with suppress(StopIteration):
        coroutine.send(None)
        raise AssertionError("it waited")


class Operator:
    """Starts with a listing, and learns more only when told to watch or to listen."""

    def __init__(self, simulation):
        self._simulation, self._api, self.world = simulation, simulation.api, World()
        self.quotas = QuotaKeeper(self._api, self.world, lambda: self._api.now)
        self._actions = Actions(self._api, simulation.config, self.world, simulation.announcer, self.quotas)
        self._watched = {resource: len(self._api.history[resource]) for resource in WATCHED}
        self.wake_at = {}
        for resource in WATCHED:
            for found in self._api.objects[resource].values():
                self._see(resource, found, gone=False)

    def _see(self, resource, found, *, gone):
        if resource is RUNS:
            self.world.run_seen(found, gone=gone)
        elif resource is PODS:
            self.world.pod_seen(found, self._api.now, gone=gone)
        elif gone:
            self.world.quotas.quota_gone(id_of(found))
        else:
            self.world.quotas.quota_seen(found)

    def watch(self, resource):
        for found, gone in self._api.history[resource][self._watched[resource] :]:
            self._see(resource, found, gone=gone)
        self._watched[resource] = len(self._api.history[resource])

    def listen(self):
        for pod in self._simulation.pods():
            if pod.is_running and (entry := self.world.entries.get(pod.plan.run_uid)):
                entry.polled, entry.polled_at = pod.state, self._api.now

    def step(self, entry):
        """The name of what it did for a run, if anything."""
        if unknown := self.world.unknown_relatives(entry):
            complete(self._actions.read(unknown[0]))
            return "Read"
        facts = self.world.facts(entry)
        step, self.wake_at[entry.name] = decide(facts, self._api.now)
        try:
            if step:
                complete(self._actions.take(step, entry, facts))
        except ApiError:
            complete(self._actions.read(entry))
        return step and type(step).__name__

    def quota_steps(self):
        """One round's requests, for the caller to make: all of them, some, or much later."""
        decided = decide_quotas(self.world, self._api.now)
        self.quotas.tell_runs(decided)
        reads = [partial(self.quotas.read, one) for one in sorted(decided.unseen_quotas)]
        return reads + [partial(self.quotas.write, step) for step in decided.writes]


class Simulation:
    def __init__(self):
        self.api = FakeApi()
        self.config, self.announcer = Config(gateway=GatewayDefaults(image="curfew")), Announcer(self.api)
        self.is_port_open = True
        self._pods = {}
        self.operator = Operator(self)

    def restart_operator(self):
        self.operator = Operator(self)

    def pods(self):
        """All that ever were."""
        for pod, _ in self.api.history[PODS]:
            if pod["metadata"]["uid"] not in self._pods:
                self._pods[pod["metadata"]["uid"]] = FakePod(self.api, pod)
        return list(self._pods.values())

    def pod(self, name="run"):
        return [pod for pod in self.pods() if pod.plan.run == name][-1]

    def status(self, name="run"):
        return self.api.objects[RUNS][name].get("status", {})

    def events(self):
        """Those posted since the last call, as (type, reason, message)."""
        backlog = self.announcer._backlog
        posted = [backlog.get_nowait()[1] for _ in range(backlog.qsize())]
        return [(event["type"], event["reason"], event["message"]) for event in posted]

    def ending(self, name="run"):
        """Phase, reason, and whether the teardown is confirmed."""
        status = self.status(name)
        return status["phase"], status.get("reason"), status["conditions"][-1]["status"]

    def create(self, name="run", parent=None, **spec):
        self.api.add(RUNS, manifest(name, **spec, **({"parentRef": {"name": parent}} if parent else {})))

    def running(self, name="run", parent=None, **spec):
        self.create(name, parent, **spec)
        self.settle()
        if parent:
            self.pod(parent).obey()
            self.settle()
        self.pod(name).start()
        self.settle()
        return self.pod(name)

    def stop(self, name="run", why="enough"):
        self.api.change(RUNS, name, {"metadata": {"annotations": {STOP_ANNOTATION: why}}})

    def pass_time(self, seconds):
        self.api.now += timedelta(seconds=seconds)

    def settle(self, after=0):
        """The steps that an operator with prompt watches takes until it has nothing to do."""
        self.pass_time(after)
        taken = []
        while len(taken) < 1000:
            for resource in WATCHED:
                self.operator.watch(resource)
            if self.is_port_open:
                self.operator.listen()
            steps = [complete(step()) or "WriteQuota" for step in self.operator.quota_steps()]
            steps += filter(None, map(self.operator.step, list(self.operator.world.entries.values())))
            if not steps:
                return taken
            taken += steps
        raise AssertionError(f"the operator never rests: {taken[-10:]}")

    def until_woken(self, name="run"):
        """Jump to the alarm that the operator set, and settle."""
        self.api.now = self.operator.wake_at[name]
        return self.settle()


@contextmanager
def simulation():
    made = Simulation()
    with patch("curfew.controller.actions.now", lambda: made.api.now):
        yield made
