"""The operator as the chart installs it. On every cluster it is the pod of the chart's Deployment."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from e2e.clusters.access import Access
from e2e.clusters.api import Object, Refused
from e2e.clusters.namespace import Namespace, is_ready
from tests.support.polling import until
from tests.support.programs import REPO

CHART = REPO / "charts" / "curfew"
RELEASE = "curfew"


class Operator:
    def __init__(self, cluster: Access, make_namespace: Callable[..., Namespace], kill: Callable[[Object, str], None]):
        self._cluster, self._make_namespace, self._kill = cluster, make_namespace, kill
        self.namespace = Namespace(cluster, "curfew-system")

    def install(self, **values: object) -> str:
        """`helm upgrade --install` with these values and no earlier ones. Returns what helm printed."""
        self._make_namespace(self.namespace.name, {"pod-security.kubernetes.io/enforce": "restricted"})
        repository, _, tag = self._cluster.image.rpartition(":")
        values = {"image": {"repository": repository, "tag": tag}, **values}
        upgrade = "upgrade", "--install", "--reset-values", "--force-conflicts", "--values=-"
        said = self._helm(*upgrade, RELEASE, str(CHART), stdin=json.dumps(values))
        self.wait_ready()
        return said

    def uninstall(self) -> None:
        self._helm("uninstall", RELEASE)
        until(lambda: not self.pods(), "the operator to be gone")

    def _helm(self, *args: str, stdin: str | None = None) -> str:
        return self._cluster.helm("--namespace", self.namespace.name, *args, stdin=stdin)

    def pods(self) -> list[Object]:
        return self.namespace.list("pods", labelSelector="app.kubernetes.io/name=curfew")

    def logs(self) -> str:
        logs = ""
        for pod in self.pods():
            for previous in True, False:
                with suppress(Refused):  # it has not started, or never restarted
                    logs += self.namespace.logs(pod["metadata"]["name"], previous=previous)
        return logs

    def wait_ready(self) -> None:
        """Until the pods that the Deployment now asks for are ready, and no others are left."""

        def settled() -> bool:
            deployment = self.namespace.wait("deployments", RELEASE)
            status, pods = deployment["status"], self.pods()
            return (
                status.get("observedGeneration") == deployment["metadata"]["generation"]
                and status.get("updatedReplicas", 0) == deployment["spec"]["replicas"] == len(pods)
                and all(is_ready(pod) and "deletionTimestamp" not in pod["metadata"] for pod in pods)
            )

        def state() -> str:
            pods = [(pod["metadata"].get("deletionTimestamp"), pod["status"]) for pod in self.pods()]
            return f"the operator. Its pods: {pods}\nIts log ends:\n{self.logs()[-3000:]}"

        until(settled, state, timeout=170)

    def scale(self, replicas: int) -> None:
        self.namespace.patch("deployments", RELEASE, {"spec": {"replicas": replicas}})
        self.wait_ready()

    def kill(self) -> None:
        """SIGKILL, and it stays down until `start`."""
        for pod in self.pods():
            self._kill(pod, "operator")
        self.scale(0)

    def start(self) -> None:
        self.scale(1)

    @contextmanager
    def down(self) -> Iterator[None]:
        self.kill()
        try:
            yield
        finally:
            self.start()
