"""The placeholder keys and the region that Bedrock's clients need, for a container whose `envFrom` may bring its own.

A variable of Curfew's would displace those, and nobody may look into an `envFrom`. So they go into a config file,
which the clients read after their variables.
"""

from collections.abc import Iterable, Mapping

from curfew.kube import Json
from curfew.rules.spec.environment import AWS_DEFAULTS

_ANNOTATION, _VOLUME, _FOLDER = "curfew.dev/aws-config", "curfew-aws", "/var/run/curfew-aws"
_MOUNT = {"name": _VOLUME, "mountPath": _FOLDER, "readOnly": True}


def below_env_from(variables: dict[str, str], container: Json) -> tuple[dict[str, str], Json]:
    if not (container.get("envFrom") and "AWS_ACCESS_KEY_ID" in variables):
        return variables, container
    others = {name: value for name, value in variables.items() if name not in AWS_DEFAULTS}
    mounts = [*container.get("volumeMounts", []), _MOUNT]
    return others | {"AWS_CONFIG_FILE": f"{_FOLDER}/config"}, container | {"volumeMounts": mounts}


def volumes(containers: Iterable[Json]) -> list[Json]:
    item = {"path": "config", "fieldRef": {"fieldPath": f"metadata.annotations['{_ANNOTATION}']"}}
    is_mounted = any(_MOUNT in container.get("volumeMounts", ()) for container in containers)
    return [{"name": _VOLUME, "downwardAPI": {"items": [item]}}] if is_mounted else []


def annotation(variables: Mapping[str, str], pod_spec: Json) -> dict[str, str]:
    if not any(volume["name"] == _VOLUME for volume in pod_spec["volumes"]):
        return {}
    keys = (f"{name.lower()} = {variables[name]}" for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"))
    return {_ANNOTATION: "\n".join(["[default]", f"region = {variables['AWS_REGION']}", *keys, ""])}
