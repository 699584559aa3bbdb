"""One namespace of a cluster. Kinds go by their plural: `pods`, `agentruns`."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlencode

import yaml

from e2e.clusters import api
from e2e.clusters.access import Access
from e2e.clusters.api import NotFound, Object
from tests.support.polling import until


@dataclass
class Namespace:
    cluster: Access
    name: str

    def kubectl(self, *args: str, stdin: str | None = None) -> str:
        return self.cluster.kubectl("--namespace", self.name, *args, stdin=stdin)

    def apply(self, *objects: Object) -> str:
        return self.kubectl("apply", "--filename=-", stdin=yaml.safe_dump_all(objects))

    def _send(self, method: str, plural: str, name: str = "", body: Object | None = None) -> Object:
        return json.loads(self.cluster.request(method, api.path(plural, name, self.name), body))

    def create(self, plural: str, body: Object) -> Object:
        return self._send("POST", plural, body=body)

    def patch(self, plural: str, name: str, merge: Object) -> Object:
        return self._send("PATCH", plural, name, merge)

    def delete(self, plural: str, name: str, **options: object) -> None:
        self._send("DELETE", plural, name, options or None)

    def get(self, plural: str, name: str) -> Object | None:
        try:
            return self._send("GET", plural, name)
        except NotFound:
            return None

    def list(self, plural: str, **query: str) -> list[Object]:
        return json.loads(self.cluster.request("GET", f"{api.path(plural, '', self.name)}?{urlencode(query)}"))["items"]

    def wait(self, plural: str, name: str, holds: Callable[[Object], object] = bool, timeout: float = 90) -> Object:
        """The object, once it exists and `holds`. A key that `holds` misses means "not yet"."""

        def look() -> Object | None:
            found = self.get(plural, name)
            try:
                return found if found and holds(found) else None
            except LookupError:
                return None

        def failure() -> str:
            last = self.get(plural, name)
            return f"{plural}/{name}, whose status is:\n{yaml.safe_dump(last and last.get('status'))}"

        return until(look, failure, timeout)

    def wait_gone(self, plural: str, name: str, timeout: float = 90) -> None:
        until(lambda: self.get(plural, name) is None, f"{plural}/{name} to be gone", timeout)

    def logs(self, pod: str, container: str = "", *, previous: bool = False) -> str:
        query = urlencode({"container": container, "previous": str(previous).lower()})
        return self.cluster.request("GET", f"{api.path('pods', pod, self.name)}/log?{query}")

    def remove(self) -> None:
        """Starts the namespace's deletion. Its runs and pods go first, since that takes a while."""
        for plural in "agentruns", "pods":
            try:
                self._send("DELETE", plural, body={"gracePeriodSeconds": 1})
            except NotFound:
                continue  # the CRDs are not installed
        self.cluster.request("DELETE", api.path("namespaces", self.name))


def is_ready(pod: Object) -> bool:
    return any(c["type"] == "Ready" and c["status"] == "True" for c in pod["status"].get("conditions", []))
