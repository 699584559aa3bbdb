"""Clusters that other tools provide: kind, or any that a kubeconfig names."""

import json
import os
import secrets
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from e2e.clusters.api import Refused
from e2e.clusters.cluster import OURS, Cluster
from tests.support import programs

IMAGE_VARIABLES = "CURFEW_E2E_IMAGE", "CURFEW_E2E_AGENT_IMAGE"
# Built for kind 0.31. kind's own default is newer than our kubectl supports, and changes with each release.
NODE_IMAGE = "kindest/node:v1.34.3@sha256:08497ee19eace7b4b5348db5c6a1591d7752b164530a36f855cb0f2bdcbadd48"


@contextmanager
def kind(home: Path) -> Iterator[Cluster]:
    if missing := [program for program in ("docker", "kind") if not shutil.which(program)]:
        raise SystemExit(f"The kind lane needs {' and '.join(missing)} on the PATH. CLUSTER=local needs neither.")
    cluster, name = Cluster("kind", home), f"--name=curfew-{secrets.token_hex(3)}"
    kubeconfig = f"--kubeconfig={cluster.kubeconfig}"

    def run(*command: str) -> None:
        subprocess.run(command, cwd=programs.REPO, check=True)

    run("docker", "build", "--tag", cluster.image, ".")
    run("docker", "build", "--tag", cluster.agent_image, "--file", "e2e/clusters/workloads/Dockerfile", ".")
    try:
        run("kind", "create", "cluster", name, f"--image={NODE_IMAGE}", kubeconfig, "--wait=5m")
        run("kind", "load", "docker-image", name, cluster.image, cluster.agent_image)
        with cluster.connected():
            yield cluster
    finally:
        run("kind", "delete", "cluster", name, kubeconfig)


@contextmanager
def up(home: Path, kubeconfig: Path) -> Iterator[Cluster]:
    """Uses the kubeconfig's current context, and removes the release and its own namespaces afterwards."""
    if not all(map(os.environ.get, IMAGE_VARIABLES)):
        raise SystemExit(f"Set {' and '.join(IMAGE_VARIABLES)} to images that the cluster can pull (docs/testing.md).")
    cluster = Cluster("existing", home, *map(os.environ.get, IMAGE_VARIABLES))
    view = "config", "view", "--raw", "--minify", "--flatten"
    cluster.kubeconfig.touch(0o600)
    cluster.kubeconfig.write_bytes(
        subprocess.check_output([programs.kubernetes() / "kubectl", "--kubeconfig", kubeconfig, *view])
    )
    with cluster.connected():
        everywhere = "/apis/apps/v1/deployments?labelSelector=app.kubernetes.io/name=curfew"
        if json.loads(cluster.request("GET", everywhere))["items"]:
            raise SystemExit("This cluster already has Curfew, and the suite would kill and uninstall it.")
        try:
            yield cluster
        finally:
            with suppress(Refused):  # it was never installed
                cluster.operator.uninstall()
            cluster.kubectl("delete", "namespaces", f"--selector={OURS}={cluster.name}")
