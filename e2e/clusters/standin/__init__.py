"""A stand-in for the kubelet, which runs a pod's containers as plain processes.

It keeps the kubelet's order of events, but has no images and no namespaces. So each pod gets a
127.x address and a folder, and mount paths, declared ports and Services' names are rewritten
wherever they appear in a container's command, arguments, hooks and environment.
"""

import http.client
import signal
import ssl
import sys
from pathlib import Path

from e2e.clusters.api import Object, Refused
from tests.support.daemon import Daemon
from tests.support.programs import REPO

PORT = 20250
# A pod with this annotation reports its value as its address, so nothing reaches the real one.
PUBLISHED_ADDRESS = "e2e.curfew.dev/published-address"
# A pod with this annotation cannot reach that port of a Service, as under a NetworkPolicy.
BLOCKED_PORT = "e2e.curfew.dev/blocked-port"
RESERVED = "curfew.dev/reserved-node"


class Node(Daemon):
    """The stand-in's process. It joins the control plane whose files are in `home`."""

    def __init__(self, home: Path, name: str, *, reserved: bool = False):
        self.name = name
        self.placement = {
            "nodeSelector": {"kubernetes.io/hostname": name},
            "tolerations": [{"key": RESERVED, "operator": "Exists"}],
        }
        command = sys.executable, "-m", "e2e.clusters.standin", home, name, *["--reserved"] * reserved
        super().__init__(home / f"node-{name}.log", *command, stop_with=signal.SIGTERM, cwd=REPO)

    def start(self) -> None:
        super().start()
        self.until(lambda: "registered" in self.log.read_text(), f"node {self.name}")

    def lose(self) -> None:
        """A power cut: every container dies, and the API server is told nothing."""
        self.stop()


def kill_container(pod: Object, container: str) -> None:
    _ask_node("kill", pod, container)


def rotate_log(pod: Object, container: str) -> None:
    _ask_node("rotate", pod, container)


def _ask_node(verb: str, pod: Object, container: str) -> None:
    context = ssl._create_unverified_context()
    connection = http.client.HTTPSConnection(pod["status"]["hostIP"], PORT, context=context, timeout=60)
    connection.request("POST", f"/{verb}/{pod['metadata']['namespace']}/{pod['metadata']['name']}/{container}")
    with connection.getresponse() as response:
        if response.status != 200:
            raise Refused(response.read().decode())
    connection.close()
