"""Containers for stdio servers that bring their own image. Each talks to the gateway through two FIFOs."""

from hashlib import sha256
from importlib.resources import files

from curfew.api.resources.run import RunSpec
from curfew.api.resources.servers import Stdio
from curfew.api.text import literal
from curfew.controller.config import GatewayDefaults
from curfew.controller.pod.containers import (
    NO_TOKEN_MOUNT,
    UNPRIVILEGED,
    environment,
    from_gateway_image,
    merged_resources,
)
from curfew.kube import Json

_BUSYBOX = "/usr/local/bin/busybox"
_PIPES = "/var/run/curfew/pipes"
_MAX_NAME_LENGTH = 63

_PREPARE = """\
set -e
for folder; do
  "$0" cp "$0" "$folder/busybox"
  "$0" rm -f "$folder/in" "$folder/out"
  "$0" mkfifo -m 666 "$folder/in" "$folder/out"
done
"""
SUPERVISE = files(__package__).joinpath("supervise.sh").read_text(encoding="utf-8")

_PREPARE_RESOURCES = {"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"cpu": "500m", "memory": "64Mi"}}
_SERVER_RESOURCES = {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "512Mi"}}
# Taken from the agent, so that both can use the files of a shared volume.
_IDENTITY = ("runAsUser", "runAsGroup", "runAsNonRoot")


def contained_servers(spec: RunSpec) -> dict[str, Stdio]:
    return {server.name: server.stdio for server in spec.tool_servers if server.stdio and server.stdio.image}


def pipes_volume(server: str) -> str:
    """Also the name of the server's container."""
    name = f"curfew-stdio-{server}"
    if len(name) <= _MAX_NAME_LENGTH:
        return name
    return f"{name[: _MAX_NAME_LENGTH - 9]}-{sha256(server.encode()).hexdigest()[:8]}"


def stdio_parts(spec: RunSpec, defaults: GatewayDefaults, pod_spec: Json) -> tuple[list[Json], list[Json]]:
    """The init containers and their volumes."""
    servers = contained_servers(spec)
    if not servers:
        return [], []
    mounts = [{"name": pipes_volume(server), "mountPath": f"{_PIPES}/{server}"} for server in servers]
    prepare = from_gateway_image("curfew-pipes", defaults, pod_spec) | {
        "command": [_BUSYBOX, "sh", "-c", literal(_PREPARE), _BUSYBOX, *(mount["mountPath"] for mount in mounts)],
        "volumeMounts": [*mounts, NO_TOKEN_MOUNT],
        "resources": _PREPARE_RESOURCES,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    sidecars = [_sidecar(server, stdio, pod_spec["containers"][0]) for server, stdio in servers.items()]
    return [prepare, *sidecars], [{"name": mount["name"], "emptyDir": {}} for mount in mounts]


def _sidecar(server: str, stdio: Stdio, agent: Json) -> Json:
    folder = f"{_PIPES}/{server}"
    # Read-only, so that a server cannot swap a FIFO for a link to one of the gateway's files.
    pipes = {"name": pipes_volume(server), "mountPath": folder, "readOnly": True}
    identity = {key: value for key, value in agent.get("securityContext", {}).items() if key in _IDENTITY}
    return {
        "name": pipes_volume(server),
        "image": stdio.image,
        "restartPolicy": "Always",
        "command": [f"{folder}/busybox", "sh", "-c", literal(SUPERVISE), "supervise", folder],
        "args": [literal(word) for word in stdio.command],
        "env": environment(stdio.env),
        "volumeMounts": [pipes, NO_TOKEN_MOUNT, *(mount.as_json() for mount in stdio.volume_mounts)],
        "resources": merged_resources(_SERVER_RESOURCES, stdio.resources),
        "securityContext": UNPRIVILEGED | identity,
    }
