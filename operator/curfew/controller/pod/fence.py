"""What a fenced pod has beside its NetworkPolicy."""

from typing import NamedTuple

from curfew.api.labels import GATEWAY_CONTAINER
from curfew.api.resources.template import OWN_PREFIX
from curfew.api.wire.plan import Plan
from curfew.api.wire.tickets import TICKET_VARIABLE
from curfew.kube import Json
from curfew.rules.spec.environment import fence_variables

FENCED_LABEL = "curfew.dev/fenced"

_PROXY_PORT = 7473
_PROXY = f"127.0.0.1:{_PROXY_PORT}"
_MOUNT = {"name": "curfew-fence", "mountPath": "/var/run/curfew/fence"}
_BUNDLE = f"{_MOUNT['mountPath']}/ca.pem"


class RelayAccess(NamedTuple):
    url: str
    probe: str
    ticket: str


def fenced(spec: Json, plan: Plan, access: RelayAccess, servers: list[str]) -> Json:
    """For a whole pod's spec. `servers` names the containers of stdio servers."""
    variables = fence_variables(plan, _PROXY, _BUNDLE)

    def changed(container: Json) -> Json:
        if container["name"] == GATEWAY_CONTAINER:
            return _as_the_way_out(container, access)
        if container["name"].startswith(OWN_PREFIX) and container["name"] not in servers:
            return container
        own = [one for one in container.get("env", []) if one["name"] not in variables]
        ours = [{"name": name, "value": value} for name, value in variables.items()]
        mounts = [*container.get("volumeMounts", []), _MOUNT | {"readOnly": True}]
        return container | {"env": [*ours, *own], "volumeMounts": mounts}

    return spec | {
        "initContainers": list(map(changed, spec["initContainers"])),
        "containers": list(map(changed, spec["containers"])),
        "volumes": [*spec["volumes"], {"name": _MOUNT["name"], "emptyDir": {}}],
        # A lookup then fails at once, and does not wait for a server that it cannot reach.
        "dnsPolicy": "None",
        "dnsConfig": {"nameservers": ["127.0.0.1"]},
    }


def _as_the_way_out(gateway: Json, access: RelayAccess) -> Json:
    flags = "--proxy", _PROXY, "--fence-bundle", _BUNDLE, "--relay", access.url, access.probe
    return gateway | {
        "command": [*gateway["command"], *flags],
        "env": [*gateway["env"], {"name": TICKET_VARIABLE, "value": access.ticket}],
        "ports": [*gateway["ports"], {"containerPort": _PROXY_PORT}],
        "volumeMounts": [*gateway["volumeMounts"], _MOUNT],
    }
