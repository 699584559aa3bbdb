"""How a pod mounts its workspace. Beside the agent's files, the claim has a folder of Curfew's for each chain."""

from curfew.api.wire.handover import CONVERSATIONS_VARIABLE
from curfew.controller.pod.containers import NO_TOKEN_VOLUME
from curfew.kube import Json
from curfew.rules.spec.resuming import Link

HANDOVER_FOLDER, _CONVERSATIONS = "/var/run/curfew/handover", "/var/run/curfew/conversations"

_VOLUME, _OURS = "curfew-workspace", ".curfew"
# Without a group, a new volume is root's alone.
_GROUP = {"fsGroup": 65532, "fsGroupChangePolicy": "OnRootMismatch"}


def gateway_mount(link: Link) -> Json:
    return _own_mount(link, "gateway", HANDOVER_FOLDER)


def with_workspace(spec: Json, link: Link, *, has_preset: bool) -> Json:
    """For the template's own pod spec."""
    path = link.workspace.path
    if link.workspace.managed:
        mounts: list[Json] = [{"name": _VOLUME, "mountPath": path, "subPath": "files"}]
    else:
        # What its owner has put there stays in sight, so Curfew's folder is covered instead.
        cover = {"name": NO_TOKEN_VOLUME["name"], "mountPath": f"{path}/{_OURS}", "readOnly": True}
        mounts = [{"name": _VOLUME, "mountPath": path}, cover]
    agent, *others = (_mounting(container, mounts) for container in spec["containers"])
    if has_preset:
        agent = _mounting(agent, [_own_mount(link, "conversations", _CONVERSATIONS)])
        agent["env"] = [*agent.get("env", []), {"name": CONVERSATIONS_VARIABLE, "value": _CONVERSATIONS}]
    volume = {"name": _VOLUME, "persistentVolumeClaim": {"claimName": link.workspace.claim_name}}
    return spec | {
        "securityContext": _GROUP | spec.get("securityContext", {}),
        "initContainers": [_mounting(container, mounts) for container in spec.get("initContainers", [])],
        "containers": [{"workingDir": path} | agent, *others],
        "volumes": [*spec.get("volumes", []), volume],
    }


def _own_mount(link: Link, folder: str, path: str) -> Json:
    return {"name": _VOLUME, "mountPath": path, "subPath": f"{_OURS}/{link.chain.first_uid}/{folder}"}


def _mounting(container: Json, mounts: list[Json]) -> Json:
    return container | {"volumeMounts": [*container.get("volumeMounts", []), *mounts]}
