"""kopf watches runs, their pods and quotas, and that is all it does: it writes nothing and adds no finalizer."""

import asyncio
import logging
import time
from collections.abc import Collection, Sequence
from typing import Any

import aiohttp
import kopf

from curfew.api.resources.base import GROUP, VERSION
from curfew.controller.actions import now
from curfew.controller.pod.annotations import RUN_UID_LABEL
from curfew.controller.reconciler import Reconciler
from curfew.kube import CLUSTER_QUOTAS, PODS, QUOTAS, RUNS, Kube, KubeError

log = logging.getLogger(__name__)

# The API server ends each watch after this long, so a healthy one is seen to start again and again.
_WATCH_SECONDS = 60
_STALLED_SECONDS = 3 * _WATCH_SECONDS
_RETRY_SECONDS = 1
# kopf begins all its watches together.
_BEGINNING_SECONDS = 10


class Watches:
    def __init__(self, kube: Kube, namespaces: Sequence[str], reconciler: Reconciler) -> None:
        self._kube = kube
        self._namespaces = namespaces
        self._scopes: Sequence[str | None] = namespaces or [None]
        self._reconciler = reconciler
        paths = [resource.path(scope) for resource in (RUNS, PODS, QUOTAS) for scope in self._scopes]
        paths += [] if namespaces else [CLUSTER_QUOTAS.path(None)]
        self._started_at = dict.fromkeys(paths, time.monotonic())
        self._not_asked_for, self._not_started = set(paths), set(paths)
        self._has_begun = asyncio.Event()
        self._relisted = asyncio.Event()
        # All that existed at the start has been listed.
        self.synced = asyncio.Event()

    @property
    def stalled(self) -> list[str]:
        return [path for path, since in self._started_at.items() if time.monotonic() - since > _STALLED_SECONDS]

    async def start(self) -> Collection[asyncio.Task[Any]]:
        """kopf's tasks. One of them returns on SIGTERM or SIGINT, and one raises if a watch fails for good."""
        return await kopf.spawn_tasks(
            registry=self._registry(),
            settings=_settings(),
            standalone=True,
            # Unused without peering. kopf would make one from the user's name, which a container's user lacks.
            identity="curfew",  # type: ignore[arg-type]
            clusterwide=not self._namespaces,
            namespaces=self._namespaces,
        )

    async def check_discovery(self) -> None:
        """kopf looks resources up once, and an API server that has just started may not list its CRDs yet."""
        await self._has_begun.wait()
        await asyncio.sleep(_BEGINNING_SECONDS)
        if self._not_asked_for:
            raise KubeError(f"the API server's discovery lacks {', '.join(sorted(self._not_asked_for))}")

    async def find_missed_deletions(self) -> None:
        """A watch that broke starts over with a list, which says nothing of what was deleted meanwhile."""
        while await self._relisted.wait():
            self._relisted.clear()
            entries = list(self._reconciler.world.entries.values())
            try:
                present = await self._list_uids()
                await self._reconciler.quotas.find_missed_deletions()
            except KubeError as error:
                log.warning("cannot look for missed deletions yet: %s", error)
                await asyncio.sleep(_RETRY_SECONDS)
                self._relisted.set()
                continue
            for entry in entries:
                views = (entry.run, *entry.pods.values())
                if any(view and not view.gone and view.uid not in present for view in views):
                    self._reconciler.suspect(entry)

    async def _list_uids(self) -> set[str]:
        return {
            found["metadata"]["uid"]
            for resource, labels in ((RUNS, ""), (PODS, RUN_UID_LABEL))
            for scope in self._scopes
            async for found in self._kube.list(resource, scope, labels)
        }

    def _registry(self) -> kopf.OperatorRegistry:
        registry = kopf.OperatorRegistry()

        @kopf.on.login(registry=registry)
        async def log_in(**_: Any) -> kopf.AiohttpSession:
            login = self._kube.login
            return kopf.AiohttpSession(server=login.server, aiohttp_session=login.session(self._observe))

        @kopf.on.event(GROUP, VERSION, RUNS.plural, registry=registry)
        async def run_changed(event: kopf.RawEvent, **_: Any) -> None:
            self._reconciler.world.run_seen(event["object"], gone=event["type"] == "DELETED")

        @kopf.on.event("", "v1", PODS.plural, registry=registry)
        async def pod_changed(event: kopf.RawEvent, **_: Any) -> None:
            self._reconciler.world.pod_seen(event["object"], now(), gone=event["type"] == "DELETED")

        async def quota_changed(event: kopf.RawEvent, **_: Any) -> None:
            self._reconciler.world.quotas.quota_seen(event["object"], gone=event["type"] == "DELETED")

        for quotas in (QUOTAS,) if self._namespaces else (QUOTAS, CLUSTER_QUOTAS):
            kopf.on.event(GROUP, VERSION, quotas.plural, id=quotas.plural, registry=registry)(quota_changed)
        return registry

    async def _observe(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        """kopf does not tell when a watch starts or lists again, but its requests do."""
        path = next((path for path in self._started_at if request.url.path.endswith(path)), None)
        if path:
            self._not_asked_for.discard(path)
            self._has_begun.set()
        response = await send(request)
        if path and response.ok:
            if "watch" in request.url.query:
                self._started_at[path] = time.monotonic()
                self._not_started.discard(path)
                if not self._not_started:
                    self.synced.set()
            elif path not in self._not_started:
                self._relisted.set()
        return response


class _NoDiffBase(kopf.DiffBaseStorage):
    """kopf would copy and compare every object that it sees, for handlers that Curfew does not have."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    # Scanning would need the right to list namespaces and CRDs.
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.persistence.diffbase_storage = _NoDiffBase()
    settings.watching.label_selectors["", "v1", PODS.plural] = RUN_UID_LABEL
    settings.watching.server_timeout = _WATCH_SECONDS
    settings.watching.chunk_size = 250
    # Until it leaves, an object's worker holds the whole object.
    settings.queueing.idle_timeout = 0.1
    # Stops wait for the watches, so these come back as soon as the API server does.
    settings.networking.error_backoffs = [_RETRY_SECONDS] * _STALLED_SECONDS
    return settings
