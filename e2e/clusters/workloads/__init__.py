"""What the tests run in a cluster: one shared tool server, and AgentRuns with a scripted agent."""

import json
import textwrap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from curfew.api.labels import GATEWAY_CONTAINER
from e2e.clusters import api
from e2e.clusters.api import Object, Refused
from e2e.clusters.cluster import Cluster
from e2e.clusters.namespace import Namespace, is_ready
from tests.support.polling import until
from tests.support.workloads import python

RESTRICTED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}


def json_lines(log: str) -> list[Object]:
    return [json.loads(line) for line in log.splitlines(keepends=True) if line[0] + line[-2:] == "{}\n"]


def matching(records: list[Object], **fields: object) -> list[Object]:
    return [record for record in records if fields.items() <= record.items()]


@dataclass
class ToolServer:
    namespace: Namespace
    url: str

    @classmethod
    def shared(cls, cluster: Cluster) -> Self:
        namespace = cluster.namespace("e2e-tools")
        container = {
            "name": "tools",
            "image": cluster.agent_image,
            "command": python("tool_server.py", "0.0.0.0:8000"),
            "ports": [{"containerPort": 8000}],
            "startupProbe": {"tcpSocket": {"port": 8000}, "periodSeconds": 1, "failureThreshold": 300},
        }
        try:
            namespace.create("pods", {"metadata": {"name": "tools"}, "spec": {"containers": [container]}})
        except Refused as error:
            if "AlreadyExists" not in str(error):
                raise
        pod = namespace.wait("pods", "tools", is_ready, timeout=170)
        return cls(namespace, f"http://{pod['status']['podIP']}:8000/mcp")

    def entry(self, **fields: object) -> Object:
        """This server as an entry of `toolServers`."""
        return {"name": "tools", "http": {"url": self.url}, "timeout": "10m", **fields}

    def events(self, **fields: object) -> list[Object]:
        """Its log: `event` (started, finished, cancelled), `tool`, `tag`, `time`, `reason`, `headers`."""
        return matching(json_lines(self.namespace.logs("tools")), **fields)

    def wait(self, event: str, run: "Run", count: int = 1, **fields: object) -> Object:
        """The run's `count`-th such event."""
        return until(
            lambda: self.events(event=event, tag=run.tag, **fields)[count - 1 :],
            lambda: f"{event} at the tool server, which has {self.events(tag=run.tag)}",
        )[0]


@dataclass
class Run:
    namespace: Namespace
    name: str

    @property
    def tag(self) -> str:
        """What its agent's calls go by in the tool server's log."""
        return f"{self.namespace.name}/{self.name}"

    def manifest(
        self,
        script: str,
        *,
        agent: Object | None = None,
        pod: Object | None = None,
        agent_field: Object | None = None,
        **spec: object,
    ) -> Object:
        """`script` is Python for agent.py. `agent` and `pod` add to the container and the pod's spec."""
        container = {
            "name": "agent",
            "image": self.namespace.cluster.agent_image,
            "command": python("agent.py", textwrap.dedent(script)),
            "securityContext": RESTRICTED,
            **(agent or {}),
        }
        container["env"] = [{"name": "E2E_TAG", "value": self.tag}, *container.get("env", [])]
        template = {"spec": {**(pod or {}), "containers": [container, *(pod or {}).get("containers", [])]}}
        spec = {"budget": {"timeout": "10m"}, "agent": agent_field, "template": template, **spec}
        return {
            "apiVersion": "curfew.dev/v1alpha1",
            "kind": "AgentRun",
            "metadata": {"name": self.name},
            "spec": {key: value for key, value in spec.items() if value is not None},
        }

    def create(self, script: str, **spec: object) -> Self:
        self.namespace.create("agentruns", self.manifest(script, **spec))
        return self

    def stop(self, reason: str = "the test says so") -> None:
        self.namespace.patch("agentruns", self.name, {"metadata": {"annotations": {"curfew.dev/stop": reason}}})

    def evict(self) -> None:
        """As a drain does."""
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": self.pod_name}}
        self.namespace.cluster.request(
            "POST", f"{api.path('pods', self.pod_name, self.namespace.name)}/eviction", eviction
        )

    def successor(self) -> "Run":
        return Run(self.namespace, self.wait(lambda status: status["resumedBy"]["uid"])["resumedBy"]["name"])

    def status(self) -> Object:
        return self.namespace.get("agentruns", self.name).get("status", {})

    def wait(self, holds: Callable[[Object], object], timeout: float = 90) -> Object:
        """Its status, once that `holds`."""
        return self.namespace.wait("agentruns", self.name, lambda run: holds(run["status"]), timeout)["status"]

    def running(self) -> Object:
        return self.wait(lambda status: status["phase"] == "Running")

    def finished(self, timeout: float = 90) -> Object:
        return self.wait(lambda status: condition(status, "Finished") == "True", timeout)

    @property
    def pod_name(self) -> str:
        return self.wait(lambda status: status["podName"])["podName"]

    def pod(self, holds: Callable[[Object], object] = bool, timeout: float = 90) -> Object:
        return self.namespace.wait("pods", self.pod_name, holds, timeout)

    def ledger(self, **fields: object) -> list[Object]:
        return matching(json_lines(self.namespace.logs(self.pod_name, GATEWAY_CONTAINER)), **fields)

    def agent_events(self, **fields: object) -> list[Object]:
        """What the agent logged: `event` is started, answer, SIGTERM, or the script's own."""
        return matching(json_lines(self.namespace.logs(self.pod_name, "agent")), **fields)

    def agent_said(self, event: str, **fields: object) -> Object:
        def look() -> list[Object] | None:
            with suppress(Refused):  # the agent has not started
                return self.agent_events(event=event, **fields)

        return until(look, f"the agent to log {event}")[0]


def condition(status: Object, kind: str) -> str | None:
    return next((c["status"] for c in status.get("conditions", []) if c["type"] == kind), None)


def ending(status: Object) -> tuple[str, str]:
    return status["phase"], status["reason"]
