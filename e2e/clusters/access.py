"""The ways to a cluster's API server."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from e2e.clusters import api
from e2e.clusters.api import Object, Refused
from tests.support import programs


@dataclass
class Access:
    lane: str  # local, vm, kind or existing
    home: Path
    image: str = "localhost/curfew:e2e"
    agent_image: str = "localhost/curfew-e2e:e2e"  # has python, the MCP SDK and curfew; no entry point

    @property
    def kubeconfig(self) -> Path:
        return self.home / "kubeconfig"

    def kubectl(self, *args: str, stdin: str | None = None) -> str:
        return self._run("kubectl", "--cache-dir", str(self.home / "discovery"), *args, stdin=stdin)

    def helm(self, *args: str, stdin: str | None = None) -> str:
        return self._run("helm", *args, stdin=stdin)

    def _run(self, program: str, *args: str, stdin: str | None) -> str:
        command = [programs.kubernetes() / program, "--kubeconfig", self.kubeconfig, *args]
        done = subprocess.run(command, input=stdin or "", capture_output=True, text=True)
        if done.returncode:
            raise Refused(done.stderr or done.stdout)
        return done.stdout

    def request(self, method: str, url: str, body: Object | None = None) -> str:
        return api.request(self.home / "api", method, url, body)
