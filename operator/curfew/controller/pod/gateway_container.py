"""The gateway's container, and its volumes."""

from itertools import groupby

from curfew.api.labels import GATEWAY_CONTAINER
from curfew.api.resources.run import GatewayOptions, RunSpec
from curfew.api.resources.values import EnvVar
from curfew.api.text import literal
from curfew.api.wire.base import encode
from curfew.api.wire.orders import ENDING_FILE
from curfew.api.wire.plan import PLAN_VARIABLE, Plan, SecretKey
from curfew.controller.config import GatewayDefaults
from curfew.controller.pod.annotations import STATE_PORT
from curfew.controller.pod.containers import NO_TOKEN_MOUNT, environment, from_gateway_image, merged_resources
from curfew.controller.pod.identity import token_sources
from curfew.controller.pod.stdio_containers import contained_servers, pipes_volume
from curfew.controller.pod.workspace import HANDOVER_FOLDER, gateway_mount
from curfew.kube import Json
from curfew.rules.spec.planning import gateway_secrets
from curfew.rules.spec.resuming import Link

_AGENT_PORT = 7471
GATEWAY_ADDRESS = f"127.0.0.1:{_AGENT_PORT}"

_ROOT = "/var/run/curfew"
AGENT_FILES_MOUNT = {"name": "curfew-agent", "mountPath": f"{_ROOT}/agent"}
_TERMINATION_LOG = "/dev/termination-log"
_RESOURCES = {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "512Mi"}}
_PROBES = {
    # The agent waits for it. It never passes for a run that is already over.
    "startupProbe": {
        "httpGet": {"path": "/startupz", "port": STATE_PORT},
        "periodSeconds": 1,
        "timeoutSeconds": 5,
        "failureThreshold": 120,
    },
    # How the controller learns that a run is over where it cannot reach the state port.
    "readinessProbe": {
        "httpGet": {"path": "/readyz", "port": STATE_PORT},
        "periodSeconds": 2,
        "timeoutSeconds": 10,
        "failureThreshold": 2,
    },
}


def gateway_parts(
    spec: RunSpec, plan: Plan, defaults: GatewayDefaults, pod_spec: Json, link: Link | None
) -> tuple[Json, list[Json]]:
    """The container and its volumes."""
    options = spec.gateway or GatewayOptions()
    secrets = sorted(gateway_secrets(spec, in_pod=True))
    annotations = {"path": "annotations", "fieldRef": {"fieldPath": "metadata.annotations"}}
    folders: dict[str, Json] = {"home": {"emptyDir": {}}, "orders": {"downwardAPI": {"items": [annotations]}}}
    flags = {
        "--listen": GATEWAY_ADDRESS,
        "--state": f"$(CURFEW_POD_IP):{STATE_PORT}",
        "--pod-uid": "$(CURFEW_POD_UID)",
        "--home": f"{_ROOT}/home",
        "--orders": f"{_ROOT}/orders/annotations",
        "--termination-log": _TERMINATION_LOG,
    }
    if sources := [*_secret_sources(secrets), *token_sources(plan)]:
        folders["secrets"], flags["--secrets"] = {"projected": {"sources": sources}}, f"{_ROOT}/secrets"
    if spec.agent and spec.agent.preset:
        folders["agent"], flags["--agent-files"] = {"emptyDir": {}}, AGENT_FILES_MOUNT["mountPath"]
    if bundle := options.ca_bundle or defaults.ca_bundle:
        # Optional, so that the gateway starts and names the missing file: a failed mount shows only in Events.
        items = [{"key": bundle.config_map_key_ref.key, "path": "ca.pem"}]
        folders["ca"] = {"configMap": {"name": bundle.config_map_key_ref.name, "items": items, "optional": True}}
        flags["--ca-bundle"] = f"{_ROOT}/ca/ca.pem"
    mounts = [
        {"name": f"curfew-{folder}", "mountPath": f"{_ROOT}/{folder}", "readOnly": "emptyDir" not in source}
        for folder, source in folders.items()
    ]
    if link:
        flags["--handover"] = f"{HANDOVER_FOLDER}/handover.json"
        mounts.append(gateway_mount(link))
    for server in contained_servers(spec):
        flags["--pipes"] = f"{_ROOT}/pipes"
        mounts.append({"name": pipes_volume(server), "mountPath": f"{_ROOT}/pipes/{server}", "readOnly": True})

    # The root file system is read-only, and stdio servers that the gateway starts need somewhere to write.
    writable = (EnvVar(name=name, value=f"{_ROOT}/home") for name in ("HOME", "TMPDIR"))
    settings = {variable.name: variable for variable in (*writable, *defaults.env, *options.env)}
    own = _own_environment(plan, secrets)
    for variable in own:
        settings.pop(variable["name"], None)
    container = from_gateway_image(GATEWAY_CONTAINER, defaults, pod_spec) | {
        "restartPolicy": "Always",
        "command": ["curfew", "gateway", *(word for flag in flags.items() for word in flag)],
        "env": [*environment(settings.values()), *own],
        "ports": [{"containerPort": _AGENT_PORT}, {"containerPort": STATE_PORT, "name": "curfew-state"}],
        "volumeMounts": [*mounts, NO_TOKEN_MOUNT],
        "resources": merged_resources(_RESOURCES, defaults.resources, options.resources),
        # A sidecar's SIGTERM comes only after the agent has exited, but this hook runs at once.
        "lifecycle": {"preStop": {"exec": {"command": ["touch", f"{_ROOT}/home/{ENDING_FILE}"]}}},
        "terminationMessagePath": _TERMINATION_LOG,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        **_PROBES,
    }
    return container, [{"name": f"curfew-{folder}", **source} for folder, source in folders.items()]


def _own_environment(plan: Plan, secrets: list[SecretKey]) -> list[Json]:
    # Never read. With them a missing Secret shows in the container's status, which is all that the operator sees.
    required = (
        {"name": f"CURFEW_SECRET_{number}", "valueFrom": {"secretKeyRef": {"name": secret.name, "key": secret.key}}}
        for number, secret in enumerate(secrets)
    )
    return [
        {"name": "CURFEW_POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
        {"name": "CURFEW_POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}},
        {"name": PLAN_VARIABLE, "value": literal(encode(plan).decode())},
        *required,
    ]


def _secret_sources(secrets: list[SecretKey]) -> list[Json]:
    sources = []
    for name, keys in groupby(secrets, key=lambda secret: secret.name):
        items = [{"key": secret.key, "path": f"{name}/{secret.key}"} for secret in keys]
        sources.append({"secret": {"name": name, "items": items, "optional": True}})
    return sources
