"""What a fenced pod needs before it is made: the NetworkPolicy of its namespace, and the relay's address."""

from yarl import URL

from curfew.api.resources.run import GatewayOptions, RunSpec
from curfew.api.wire.plan import Plan
from curfew.controller.config import Config, Relay
from curfew.controller.observe.pod_view import Obstacle
from curfew.controller.pod.annotations import STATE_PORT
from curfew.controller.pod.fence import FENCED_LABEL, RelayAccess
from curfew.kube import NETWORK_POLICIES, SERVICES, ApiError, Json, Kube
from curfew.rules.spec.network import ticket_for

POLICY_NAME = "curfew-fence"
RELAY_PORT, PROBE_PORT = 7474, 7475

_WAITING = "WaitingForFence"
_COLLECTOR_VARIABLES = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


async def fence_in(kube: Kube, config: Config, spec: RunSpec, plan: Plan) -> RelayAccess | Obstacle:
    """Raises KubeError."""
    relay = config.relay
    assert relay and relay.key_file
    try:
        await _apply_policy(kube, plan.namespace, _policy(relay))
        service = await kube.get(SERVICES, relay.namespace, relay.service)
    except ApiError as error:
        if not error.is_refusal:
            raise
        return Obstacle(_WAITING, str(error))
    if not service:
        return Obstacle(_WAITING, f"the relay's Service {relay.namespace}/{relay.service} does not exist")
    # By its address, since the pod has no DNS.
    url = URL.build(scheme="http", host=service["spec"]["clusterIP"], port=RELAY_PORT)
    ticket = ticket_for(plan, config.policy, _collectors(config.gateway), _collectors(spec.gateway))
    return RelayAccess(str(url), str(url.with_port(PROBE_PORT)), ticket.signed(relay.key_file.read_bytes()))


async def _apply_policy(kube: Kube, namespace: str, wanted: Json) -> None:
    """One for each namespace, and never deleted: a run's own would go with the run, while its agent still lives."""
    if not (found := await kube.get(NETWORK_POLICIES, namespace, POLICY_NAME)):
        await kube.create(NETWORK_POLICIES, namespace, {"metadata": {"name": POLICY_NAME}, "spec": wanted})
    elif found["spec"] != wanted:
        await kube.patch(NETWORK_POLICIES, namespace, POLICY_NAME, {"spec": wanted})


def _policy(relay: Relay) -> Json:
    ours = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": relay.namespace}}}
    return {
        "podSelector": {"matchLabels": {FENCED_LABEL: "true"}},
        "policyTypes": ["Ingress", "Egress"],
        "ingress": [{"from": [ours], "ports": [{"port": STATE_PORT, "protocol": "TCP"}]}],
        "egress": [
            {
                "to": [ours | {"podSelector": {"matchLabels": relay.labels}}],
                "ports": [{"port": RELAY_PORT, "protocol": "TCP"}],
            }
        ],
    }


def _collectors(options: GatewayOptions | None) -> list[str]:
    written = (one.value for one in (options.env if options else ()) if one.name in _COLLECTOR_VARIABLES)
    return [url for url in written if url and url.startswith(("http://", "https://"))]
