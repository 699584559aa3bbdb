"""The loop: something is seen, a step is decided, the step is taken, and its result is seen."""

import asyncio
import logging
import time
from dataclasses import dataclass
from datetime import datetime, timedelta

import aiohttp

from curfew.api.wire.state import GatewayState
from curfew.controller import status
from curfew.controller.actions import Actions, now
from curfew.controller.causes import first_cause
from curfew.controller.config import Config
from curfew.controller.decide import decide
from curfew.controller.events import Announcer, log_ending
from curfew.controller.facts import Facts
from curfew.controller.metrics.runs import Metrics
from curfew.controller.observe.listener import GatewayListener
from curfew.controller.observe.world import Entry, World
from curfew.controller.queue import WorkQueue
from curfew.controller.quotas.keeper import QuotaKeeper
from curfew.controller.steps import Priority, Step, WritePod, WriteStatus, earliest
from curfew.kube import ApiError, Kube, KubeError

log = logging.getLogger(__name__)

_ROUTINE_GAP = timedelta(seconds=2)
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.05, 5.0
# After so many refusals in a row, a pod that cannot be told to stop is deleted.
_MAX_REFUSED_STOPS = 7
# How long a run that is gone is remembered: watches may still bring its last changes.
_MEMORY = timedelta(minutes=2)
# Lets a stop's request go out between the looks at thousands of other runs.
_LOOKS_AT_ONCE = 20


@dataclass(slots=True)
class _Pace:
    """When a run may next be worked on."""

    written_at: datetime | None = None
    gone_at: datetime | None = None
    is_logged: bool = False
    failures: int = 0
    refusals: int = 0
    # A failed step is put off for a while, but nothing more urgent is.
    put_off: tuple[Priority, datetime] | None = None

    def not_before(self, priority: Priority) -> datetime | None:
        if self.put_off and priority >= self.put_off[0]:
            return self.put_off[1]
        return self.written_at + _ROUTINE_GAP if self.written_at and priority is Priority.ROUTINE else None


class Reconciler:
    def __init__(self, kube: Kube, config: Config, gateways: aiohttp.ClientSession, *, is_cluster_wide: bool) -> None:
        self.world = World(self._wake, names_are_vouched=config.names_are_vouched)
        self.quotas = QuotaKeeper(kube, self.world, now, is_cluster_wide=is_cluster_wide)
        self._queue = WorkQueue(self._work_on)
        self.metrics = Metrics(lambda: len(self._queue), lambda: list(self.world.quotas.by_id.values()))
        self.announcer = Announcer(kube)
        self._actions = Actions(kube, config, self.world, self.announcer, self.quotas)
        self._listener = GatewayListener(gateways, self._gateway_heard)
        self._least_ttl = timedelta(seconds=config.keep_finished_runs)
        self._paces: dict[Entry, _Pace] = {}
        self._alarms: dict[Entry, asyncio.TimerHandle] = {}
        self._suspects: set[Entry] = set()
        self._changed: dict[Entry, None] = {}
        self._has_changes = asyncio.Event()

    def suspect(self, entry: Entry) -> None:
        """Have a run read live, since its deletion or its pod's may have been missed."""
        self._suspects.add(entry)
        self._wake(entry)

    async def run(self) -> None:
        await asyncio.gather(
            self._queue.run(), self.announcer.run(), self.quotas.run(self.metrics.failed), self._look_at_changes()
        )

    def _gateway_heard(self, entry: Entry, state: GatewayState) -> None:
        entry.polled, entry.polled_at = state, now()
        self._wake(entry)

    def _wake(self, entry: Entry) -> None:
        self._changed.pop(entry, None)
        self._changed[entry] = None
        self._has_changes.set()

    async def _look_at_changes(self) -> None:
        while await self._has_changes.wait():
            # The newest first: a stop is not kept waiting by a relisting.
            for _ in range(min(len(self._changed), _LOOKS_AT_ONCE)):
                entry, _ = self._changed.popitem()
                try:
                    self._look_at(entry)
                except Exception:
                    # One odd object must not end the care for all the others.
                    log.exception("%s/%s: no step could be decided", entry.namespace, entry.name)
                    self.world.quotas.give_up_on(entry.uid)
                    self.metrics.failed()
            if not self._changed:
                self._has_changes.clear()
            await asyncio.sleep(0)

    def _look_at(self, entry: Entry) -> None:
        """Queue a run by its next step's priority, and set its alarm."""
        if self.world.entries.get(entry.uid) is not entry:
            return
        pace, moment = self._paces.setdefault(entry, _Pace()), now()
        priority: Priority | None = Priority.TEARDOWN
        wake_at = None
        if not self._to_read(entry):
            facts = self.world.look(entry, moment)
            self._spread(entry, facts, pace)
            step, wake_at = decide(facts, moment, self._least_ttl)
            priority = step.priority if step else None
            if isinstance(step, WritePod) and step.notes.stop is not None:
                self.metrics.stop_ordered(entry.uid, moment)
        if priority is not None and (not_before := pace.not_before(priority)) and not_before > moment:
            priority, wake_at = None, earliest(wake_at, not_before)
        self._queue.put(entry, priority)
        if entry.is_gone:
            pace.gone_at = pace.gone_at or moment
            if (wake_at := pace.gone_at + _MEMORY) <= moment:
                self.world.forget(entry)
                del self._paces[entry]
        self._set_alarm(entry, wake_at if wake_at and wake_at > moment else None)

    def _set_alarm(self, entry: Entry, at: datetime | None) -> None:
        if timer := self._alarms.pop(entry, None):
            timer.cancel()
        if at:
            # The loop's timers may fire a little early.
            delay = (at - now()).total_seconds() + 0.002
            self._alarms[entry] = asyncio.get_running_loop().call_later(delay, self._wake, entry)

    def _to_read(self, entry: Entry) -> list[Entry]:
        return [entry] if entry in self._suspects else self.world.unknown_relatives(entry)

    def _spread(self, entry: Entry, facts: Facts, pace: _Pace) -> None:
        """Pass a change on to the metrics and the listener."""
        run, pod, state = facts.run, facts.pod, facts.state
        if run.gone:
            self.metrics.run_gone(run.uid)
            self._log_deletion(facts, pace)
        else:
            self.metrics.run_seen(run.uid, run.namespace, run.status)
            for heard in filter(None, (facts.polled, state)):
                self.metrics.gateway_seen(run.uid, heard)
        self._listener.update(entry)
        if run.status.phase.is_final and pod and pod.termination_state and pod.termination_state.final:
            entry.polled = None

    def _log_deletion(self, facts: Facts, pace: _Pace) -> None:
        """A run that is deleted in flight gets no final status, so its last line is all that tells what it spent."""
        run, pod = facts.run, facts.pod
        if run.version and not (run.status.phase.is_final or pace.is_logged) and (pod is None or pod.is_over):
            cause, pace.is_logged = first_cause(facts, now()), True
            assert cause
            log_ending(run, status.final(facts, cause, now()))

    async def _work_on(self, entry: Entry) -> None:
        pace, started, step = self._paces.get(entry), time.monotonic(), None
        if pace is None:
            return
        try:
            if unread := self._to_read(entry):
                for one in unread:
                    await self._read(one)
            elif step := decide(facts := self.world.facts(entry, now()), now(), self._least_ttl).step:
                await self._take(step, entry, facts, pace)
            pace.failures, pace.refusals, pace.put_off = 0, 0, None
        except Exception as error:
            self._put_off(entry, pace, step, error)
        self.metrics.reconciled(time.monotonic() - started)
        self._wake(entry)

    async def _take(self, step: Step, entry: Entry, facts: Facts, pace: _Pace) -> None:
        try:
            await self._actions.take(step, entry, facts)
        except ApiError as error:
            if error.is_outdated or error.is_refusal:
                await self._read(entry)
            raise
        if isinstance(step, WriteStatus):
            pace.written_at = now()

    async def _read(self, entry: Entry) -> None:
        await self._actions.read(entry)
        self._suspects.discard(entry)

    def _put_off(self, entry: Entry, pace: _Pace, step: Step | None, error: Exception) -> None:
        pace.failures += 1
        # Losing a race is ordinary, and what was just read leads to the next step.
        if isinstance(error, ApiError) and error.is_outdated and pace.failures <= 3:
            return
        self.world.quotas.give_up_on(entry.uid)
        delay = min(_FIRST_RETRY_SECONDS * 2 ** min(pace.failures, 10), _LAST_RETRY_SECONDS)
        pace.put_off = step.priority if step else Priority.TEARDOWN, now() + timedelta(seconds=delay)
        if isinstance(step, WritePod) and step.ends_the_run and isinstance(error, ApiError) and error.is_refusal:
            pace.refusals += 1
            entry.pod_is_locked = pace.refusals >= _MAX_REFUSED_STOPS
        self.metrics.failed()
        what = type(step).__name__ if step else "Reading"
        is_bug = not isinstance(error, KubeError)
        log.warning(
            "%s/%s: %s failed, and is tried again: %s", entry.namespace, entry.name, what, error, exc_info=is_bug
        )
