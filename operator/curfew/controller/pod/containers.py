"""What the containers that Curfew adds to a pod have in common."""

from collections.abc import Iterable

from curfew.api.resources.values import EnvVar
from curfew.api.text import literal
from curfew.controller.config import GatewayDefaults
from curfew.kube import Json

# The API server gives no token to a container that already has something mounted here.
NO_TOKEN_VOLUME = {"name": "curfew-no-token", "emptyDir": {}}
NO_TOKEN_MOUNT = {
    "name": "curfew-no-token",
    "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount",
    "readOnly": True,
}

UNPRIVILEGED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}

_IMAGE_USER = 65532


def from_gateway_image(name: str, defaults: GatewayDefaults, pod_spec: Json) -> Json:
    security = UNPRIVILEGED | {"runAsNonRoot": True, "readOnlyRootFilesystem": True}
    # Otherwise the user is left to the image, or to a cluster that assigns its own.
    if pod_spec.get("securityContext", {}).get("runAsUser") == 0:
        security["runAsUser"] = _IMAGE_USER
    container = {"name": name, "image": defaults.image, "securityContext": security}
    return container | ({"imagePullPolicy": defaults.image_pull_policy} if defaults.image_pull_policy else {})


def environment(variables: Iterable[EnvVar]) -> list[Json]:
    return [one.as_json() | ({"value": literal(one.value)} if one.value else {}) for one in variables]


def merged_resources(*layers: Json | None) -> Json:
    """Later layers win, a quantity at a time."""
    merged: Json = {}
    for layer in filter(None, layers):
        for section, values in layer.items():
            merged[section] = merged.get(section, {}) | values if isinstance(values, dict) else values
    return merged
