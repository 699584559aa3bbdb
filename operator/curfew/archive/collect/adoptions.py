"""A new quota counts the older runs that still exist. Their status does not say so, so it is worked out here."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import product
from typing import NamedTuple

from curfew.api.resources.quota import ClusterQuotaSpec
from curfew.archive.collect.updates import Adopted, Sighting
from curfew.kube import Json


class _Root(NamedTuple):
    uid: str
    namespace: str
    created: datetime
    labels: dict[str, str]


class _Quota(NamedTuple):
    namespace: str
    name: str
    created: datetime
    spec: ClusterQuotaSpec


class Adoptions:
    """Runs and quotas may be seen in any order, after the namespaces. Each pair is judged once."""

    def __init__(self) -> None:
        # By UID.
        self.roots: dict[str, _Root] = {}
        self.quotas: dict[str, _Quota] = {}
        # Their metadata, by name.
        self._namespaces: dict[str, Json] = {}

    def namespace_seen(self, body: Json) -> None:
        self._namespaces[body["metadata"]["name"]] = body["metadata"]

    def namespace_gone(self, uid: str) -> None:
        self._namespaces = {name: one for name, one in self._namespaces.items() if one["uid"] != uid}

    def run_seen(self, run: Sighting) -> list[Adopted]:
        if run.run_uid in self.roots or run.status.parent_uid or not run.status.pod_uid:
            return []
        root = self.roots[run.run_uid] = _Root(run.run_uid, run.namespace, run.time, run.labels)
        return list(self._among([root], self.quotas.values()))

    def quota_seen(self, body: Json) -> list[Adopted]:
        """Raises ValueError."""
        metadata = body["metadata"]
        if metadata["uid"] in self.quotas:
            return []
        selectors = {name: body["spec"].get(name) for name in ("selector", "namespaceSelector")}
        created, spec = (
            datetime.fromisoformat(metadata["creationTimestamp"]),
            ClusterQuotaSpec.model_validate(selectors),
        )
        quota = self.quotas[metadata["uid"]] = _Quota(metadata.get("namespace", ""), metadata["name"], created, spec)
        return list(self._among(self.roots.values(), [quota]))

    def _among(self, roots: Iterable[_Root], quotas: Iterable[_Quota]) -> Iterator[Adopted]:
        for root, quota in product(roots, quotas):
            if root.created <= quota.created and quota.namespace in ("", root.namespace):
                namespaces, its_own = quota.spec.namespace_selector, self._namespaces.get(root.namespace, {})
                is_covered = not namespaces or namespaces.matches(its_own.get("labels", {}))
                if is_covered and quota.spec.selects(root.labels):
                    yield Adopted(root.uid, quota.namespace, quota.name)
