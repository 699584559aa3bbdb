"""The real reconciler against the fakes, on virtual time. A run gets a step only once something has woken it."""

from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

from curfew.api.wire.orders import STOP_ANNOTATION
from curfew.controller import reconciler
from curfew.controller.config import Config, GatewayDefaults
from curfew.controller.decide import decide
from curfew.controller.events import Announcer
from curfew.controller.quotas.decide import decide_quotas
from curfew.controller.reconciler import Reconciler
from curfew.controller.steps import WritePod
from curfew.kube import CLUSTER_QUOTAS, PODS, QUOTAS, RUNS, KubeError
from tests.controller.fake_api import FakeApi
from tests.controller.fake_node import FakePod
from tests.support.manifests import manifest

WATCHED = RUNS, PODS, QUOTAS, CLUSTER_QUOTAS


def complete(coroutine):
    """The fakes never wait, so no event loop is needed."""
    with suppress(StopIteration):
        coroutine.send(None)
        raise AssertionError("it waited")


def name_of(step):
    """A write to a pod is named for what it does."""
    if isinstance(step, WritePod) and step.ends_the_run:
        return "Terminate" if step.spec else "OrderStop"
    return "LiftGate" if isinstance(step, WritePod) and "schedulingGates" in step.spec else type(step).__name__


class Idle:
    """Stands for a part that no decision depends on."""

    def __init__(self, *arguments):
        pass

    def __getattr__(self, name):
        return Idle


class Operator(Reconciler):
    """Starts with a listing, and learns more only when told to watch or to listen. Tests stand in for its tasks."""

    def __init__(self, simulation):
        self._simulation, self._api = simulation, simulation.api
        super().__init__(self._api, simulation.config, None, is_cluster_wide=True)
        self._actions._announcer = simulation.announcer
        self._queued, self._alarm_times, self._last_round = {}, {}, None
        self._queue = SimpleNamespace(put=self._queued.__setitem__)
        self._watched = {resource: len(self._api.history[resource]) for resource in WATCHED}
        for resource in WATCHED:
            for found in self._api.objects[resource].values():
                self._see(resource, found, gone=False)

    def _see(self, resource, found, *, gone):
        seen = {RUNS: self.world.run_seen, PODS: partial(self.world.pod_seen, now=self._api.now)}
        seen.get(resource, self.world.quotas.quota_seen)(found, gone=gone)

    def _set_alarm(self, entry, at):
        self._alarm_times[entry] = at

    def _put_off(self, entry, pace, step, error):
        if not isinstance(error, KubeError):
            raise error
        super()._put_off(entry, pace, step, error)

    async def _take(self, step, entry, facts, pace):
        self._taken = name_of(step)
        await super()._take(step, entry, facts, pace)

    @property
    def wake_at(self):
        return {entry.name: at for entry, at in self._alarm_times.items()}

    def watch(self, resource):
        for found, gone in self._api.history[resource][self._watched[resource] :]:
            self._see(resource, found, gone=gone)
        self._watched[resource] = len(self._api.history[resource])

    def listen(self):
        """A poll is answered when the state changes, and is made anew when the gateway becomes unready."""
        for pod in self._simulation.pods():
            if pod.is_running and (entry := self.world.entries.get(pod.plan.run_uid)):
                unready_since = entry.pod and entry.pod.unready_since
                if entry.polled is not pod.state or (unready_since and entry.polled_at < unready_since):
                    self._gateway_heard(entry, pod.state)

    def look(self, entry=None):
        """At one run or all, if they were woken or their alarms are due."""
        for one, at in self._alarm_times.items():
            if at and at <= self._api.now:
                self._wake(one)
        while (one := entry or next(reversed(self._changed), None)) in self._changed:
            del self._changed[one]
            self._look_at(one)

    def step(self, entry):
        """The name of what it did for a run, if anything."""
        self.look(entry)
        if self._queued.pop(entry, None) is None:
            return None
        self._taken = "Read"
        complete(self._work_on(entry))
        return self._taken

    def overlooked(self):
        """By run, the steps that are due and that nothing will bring about."""
        world, now = self.world, self._api.now
        woken = (one for one, pace in self._paces.items() if not (pace.put_off or world.unknown_relatives(one)))
        steps = {entry.name: decide(world.facts(entry, now), now, self._least_ttl).step for entry in woken}
        return {name: step for name, step in steps.items() if step}

    def is_round_due(self):
        self.look()
        return self.world.quotas.changed.is_set() or self._last_round != self._api.now

    def keep_quotas(self):
        """A round, if something has woken the quotas or time has passed."""
        if not self.is_round_due():
            return []
        self.world.quotas.changed.clear()
        self._last_round = self._api.now
        return [complete(step()) or "WriteQuota" for step in self.quota_steps()]

    def quota_steps(self, *, recount=True):
        """One round's requests, for the caller to make: all of them, some, or much later."""
        self.look()
        decided = decide_quotas(self.world, self._api.now, recount=recount)
        self.quotas.tell_runs(decided)
        reads = [partial(self.quotas.read, one) for one in sorted(decided.unseen_quotas)]
        reads += [partial(self.quotas.survey, quotas) for quotas in decided.unsurveyed.values()]
        return reads + [partial(self.quotas.write, step) for step in decided.writes]


class Simulation:
    def __init__(self, api):
        self.api = api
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

    def entry(self, name="run"):
        return next(entry for entry in self.operator.world.entries.values() if entry.name == name)

    def facts(self, name="run"):
        return self.operator.world.facts(self.entry(name), self.api.now)

    def events(self):
        """Those posted since the last call, as (type, reason, message)."""
        backlog = self.announcer._backlog
        posted = [backlog.get_nowait()[1] for _ in range(backlog.qsize())]
        return [(event["type"], event["reason"], event["message"]) for event in posted]

    def ending(self, name="run"):
        """Phase, reason, and whether the teardown is confirmed."""
        status = self.status(name)
        [teardown] = (one for one in status["conditions"] if one["type"] == "TeardownConfirmed")
        return status["phase"], status.get("reason"), teardown["status"]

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
        for _ in range(300):
            for resource in WATCHED:
                self.operator.watch(resource)
            if self.is_port_open:
                self.operator.listen()
            steps = self.operator.keep_quotas()
            steps += filter(None, map(self.operator.step, list(self.operator.world.entries.values())))
            if not (steps or self.operator.is_round_due()):
                assert not (overlooked := self.operator.overlooked()), f"a wake-up was forgotten: {overlooked}"
                return taken
            taken += steps
        raise AssertionError(f"the operator never rests: {taken[-10:]}")

    def until_woken(self, name="run"):
        """Jump to the alarm that the operator set, and settle."""
        self.api.now = self.operator.wake_at[name]
        return self.settle()


@contextmanager
def simulation():
    api = FakeApi()
    with (
        patch("curfew.controller.actions.now", lambda: api.now),
        patch.multiple(reconciler, now=lambda: api.now, _ROUTINE_GAP=timedelta(0), Metrics=Idle, GatewayListener=Idle),
    ):
        yield Simulation(api)
