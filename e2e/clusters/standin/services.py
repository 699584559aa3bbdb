"""In place of DNS and kube-proxy: a Service's name in a URL becomes the address of one of its pods."""

import re
from collections.abc import Callable, Iterable

from e2e.clusters.api import Object

AUTHORITY = re.compile(r"(?<=//)([a-z][a-z0-9-]*)(?:\.([a-z0-9-]+)(?:\.svc(?:\.cluster\.local)?)?)?:(\d+)")
BY_ADDRESS = re.compile(r"(?<=//)(10\.96\.\d+\.\d+):(\d+)")


class NotServed(Exception):
    """The Service has no ready pod. A name is resolved only once, so the container waits for one."""


class Services:
    def __init__(self, ready_pods: Callable[[], Iterable[Object]]):
        self._ready_pods = ready_pods
        self._specs: dict[tuple[str, str], Object] = {}

    def put(self, service: Object) -> None:
        self._specs[service["metadata"]["namespace"], service["metadata"]["name"]] = service["spec"]

    def drop(self, service: Object) -> None:
        self._specs.pop((service["metadata"]["namespace"], service["metadata"]["name"]), None)

    def resolve(self, text: str, namespace: str, blocked_port: str | None) -> str:
        """A Service's own address must never be dialled. At `blocked_port`, nothing answers."""

        def by_address(found: re.Match[str]) -> str:
            names = (name for name, spec in self._specs.items() if spec.get("clusterIP") == found[1])
            if not (name := next(names, None)) or not (endpoint := self._endpoint(*name, int(found[2]))):
                raise NotServed
            return f"{endpoint.partition(':')[0]}:1" if found[2] == blocked_port else endpoint

        text = BY_ADDRESS.sub(by_address, text)
        return AUTHORITY.sub(lambda m: self._endpoint(m[2] or namespace, m[1], int(m[3])) or m[0], text)

    def _endpoint(self, namespace: str, name: str, port: int) -> str | None:
        spec = self._specs.get((namespace, name), {})
        target = next((entry["targetPort"] for entry in spec.get("ports", []) if entry["port"] == port), None)
        if not target or "selector" not in spec:
            return None
        for pod in self._ready_pods():
            metadata = pod["metadata"]
            if metadata["namespace"] == namespace and spec["selector"].items() <= metadata.get("labels", {}).items():
                ports = (entry for container in pod["spec"]["containers"] for entry in container.get("ports", []))
                named = {entry.get("name"): entry["containerPort"] for entry in ports}
                return f"{pod['status']['podIP']}:{named.get(target, target)}"
        raise NotServed
