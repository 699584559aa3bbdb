"""Reads one run's ledger from its gateway's log, as it grows."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass
from http import HTTPStatus
from typing import Self

from curfew.api.labels import GATEWAY_CONTAINER
from curfew.api.wire.ledger import Record, RunEnded
from curfew.kube import ApiError, Json, Kube, KubeError
from curfew.reports.reader import LedgerReader
from curfew.timeouts import wait_at_most

_LEAST_PAUSE, _MOST_PAUSE = 0.25, 15.0
_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class GatewayPod:
    namespace: str
    name: str
    has_log: bool
    restarts: int
    is_over: bool

    @classmethod
    def of(cls, pod: Json) -> Self:
        status = pod.get("status", {})
        gateways = (one for one in status.get("initContainerStatuses", ()) if one["name"] == GATEWAY_CONTAINER)
        gateway: Json = next(gateways, {})
        has_log = bool(gateway.get("lastState") or gateway.get("state", {}).keys() & {"running", "terminated"})
        is_over = status.get("phase") in ("Succeeded", "Failed")
        return cls(
            pod["metadata"]["namespace"], pod["metadata"]["name"], has_log, gateway.get("restartCount", 0), is_over
        )


class Follower:
    """Each attempt reads the log from its start: so it misses nothing that the node still has."""

    def __init__(
        self, kube: Kube, run_uid: str, pod: GatewayPod, take: Callable[[list[Record]], Awaitable[None]]
    ) -> None:
        self._kube, self._run_uid, self._pod, self._take = kube, run_uid, pod, take
        self._changed = asyncio.Event()
        self._restarts_read = 0
        # Every line up to this one has been handed on.
        self._seq = 0
        self._has_final_report = False

    def see(self, pod: GatewayPod) -> None:
        if pod != self._pod:
            self._pod = pod
            self._changed.set()

    async def follow(self, backlog: asyncio.Semaphore) -> None:
        """Returns when the log has nothing more to give. Only the logs of pods that are over are queued."""
        pause = _LEAST_PAUSE
        while True:
            self._changed.clear()
            pod, seq = self._pod, self._seq
            try:
                async with backlog if pod.is_over else nullcontext():
                    await self._read_containers(pod)
                if (pod.is_over or self._has_final_report) and self._pod.restarts == self._restarts_read:
                    return
            except KubeError as error:
                # A node may be slow to find a container that has just started, but never finds one that it dropped.
                if pod.is_over and _has_no_log(error):
                    return
                if _MOST_PAUSE / 2 <= pause < _MOST_PAUSE:
                    _log.warning("%s/%s: cannot read the ledger, and will try on: %s", pod.namespace, pod.name, error)
            pause = _LEAST_PAUSE if self._seq > seq else min(pause * 2, _MOST_PAUSE)
            await wait_at_most(pause, self._changed.wait())

    async def _read_containers(self, pod: GatewayPod) -> None:
        if pod.restarts != self._restarts_read:
            try:
                await self._read(pod, previous=True)
            except KubeError as error:
                if not _has_no_log(error):
                    raise
            self._restarts_read = pod.restarts
        await self._read(pod, follow=not pod.is_over)

    async def _read(self, pod: GatewayPod, *, previous: bool = False, follow: bool = False) -> None:
        records: list[Record] = []

        def keep(record: Record) -> None:
            if record.run_uid == self._run_uid and record.seq > self._seq:
                records.append(record)
                self._seq += record.seq == self._seq + 1
                self._has_final_report |= isinstance(record, RunEnded)

        reader = LedgerReader(keep, verbatim=True)
        async for chunk in self._kube.log(pod.namespace, pod.name, GATEWAY_CONTAINER, previous=previous, follow=follow):
            reader.feed(chunk)
            await self._take(records)
            records.clear()


def _has_no_log(error: KubeError) -> bool:
    return isinstance(error, ApiError) and error.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND)
