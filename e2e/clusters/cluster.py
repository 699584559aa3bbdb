"""What a test may ask of any cluster."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from e2e.clusters import api
from e2e.clusters.access import Access
from e2e.clusters.api import Object, Refused
from e2e.clusters.control_plane import ControlPlane
from e2e.clusters.namespace import Namespace
from e2e.clusters.operator import Operator
from e2e.clusters.standin import Node, kill_container
from tests.support import polling, programs
from tests.support.daemon import Daemon

# Names the folder of a cluster that is up, for the processes that test on it.
HOME_VARIABLE = "CURFEW_E2E_HOME"
OURS = "curfew.dev/e2e"


@dataclass
class Cluster(Access):
    # Only in the process that brought up a `local` or `vm` cluster.
    control_plane: ControlPlane | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        polling.patience = 3 if self.lane == "vm" else 1

    @contextmanager
    def connected(self) -> Iterator[Self]:
        """Opens the way to the API for this process, and for those that `attach`."""
        (self.home / "cluster.json").write_text(json.dumps([self.lane, self.image, self.agent_image]))
        command = programs.kubernetes() / "kubectl", "--kubeconfig", self.kubeconfig, "proxy"
        with Daemon(self.home / "proxy.log", *command, "--unix-socket", self.home / "api") as proxy:
            proxy.until((self.home / "api").exists, "kubectl proxy")
            yield self

    @classmethod
    def attach(cls, home: Path) -> Self:
        lane, image, agent_image = json.loads((home / "cluster.json").read_text())
        return cls(lane, home, image, agent_image)

    @property
    def name(self) -> str:
        return self.home.name.replace("_", "0")

    @property
    def operator(self) -> Operator:
        return Operator(self, self.namespace, self.kill_container)

    def namespace(self, name: str = "", labels: dict[str, str] | None = None) -> Namespace:
        """A namespace that is ready for pods: a fresh one, unless `name` exists."""
        namespace = Namespace(self, name or f"e2e-{secrets.token_hex(4)}")
        metadata = {"name": namespace.name, "labels": {OURS: self.name, **(labels or {})}}
        try:
            self.request("POST", api.path("namespaces"), {"metadata": metadata})
        except Refused as error:
            if "AlreadyExists" not in str(error):
                raise
        namespace.wait("serviceaccounts", "default")
        return namespace

    def kill_container(self, pod: Object, container: str) -> None:
        """SIGKILL from outside, as the kernel sends when memory runs out."""
        if self.lane == "local":
            return kill_container(pod, container)
        statuses = pod["status"].get("initContainerStatuses", []) + pod["status"]["containerStatuses"]
        (identifier,) = (s["containerID"].partition("://")[2] for s in statuses if s["name"] == container)
        # A container's first process can only be killed from the node's process namespace.
        script = 'kill -9 $(grep -l "$0" /proc/[0-9]*/cgroup | cut -d/ -f3)'
        killer = {
            "name": "kill",
            "image": self.image,
            "command": ["/bin/sh", "-c", script.replace("$", "$$"), identifier],
            "securityContext": {"privileged": True, "runAsUser": 0},
        }
        spec = {"nodeName": pod["spec"]["nodeName"], "hostPID": True, "restartPolicy": "Never"}
        helpers = self.namespace("e2e-helpers")
        name = f"kill-{identifier[:12]}"
        helpers.create("pods", {"metadata": {"name": name}, "spec": spec | {"containers": [killer]}})
        helpers.wait("pods", name, lambda pod: pod["status"]["phase"] == "Succeeded")
        return None

    @contextmanager
    def spare_node(self) -> Iterator[Node]:
        """On `local`: a node to lose. Only pods whose spec has its `placement` go there."""
        with Node(self.home, f"spare-{secrets.token_hex(3)}", reserved=True) as node:
            yield node
        self.kubectl("delete", "node", node.name, "--ignore-not-found")
