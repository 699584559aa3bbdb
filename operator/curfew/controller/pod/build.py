"""Builds a run's pod from its template."""

from datetime import datetime, timedelta
from functools import partial
from math import ceil

from curfew.api.labels import AGENT_ANNOTATION, RUN_LABEL
from curfew.api.resources.run import AgentRun
from curfew.api.text import literal
from curfew.api.wire.plan import Plan
from curfew.controller.config import GatewayDefaults
from curfew.controller.decide import active_deadline_seconds
from curfew.controller.pod import annotations, aws_defaults
from curfew.controller.pod.containers import NO_TOKEN_VOLUME
from curfew.controller.pod.fence import FENCED_LABEL, RelayAccess, fenced
from curfew.controller.pod.gateway_container import AGENT_FILES_MOUNT, GATEWAY_ADDRESS, gateway_parts
from curfew.controller.pod.identity import skip_lists
from curfew.controller.pod.stdio_containers import contained_servers, pipes_volume, stdio_parts
from curfew.controller.pod.workspace import with_workspace
from curfew.kube import Json
from curfew.rules.spec.environment import (
    NO_PROXY_VARIABLES,
    agent_environment,
    launcher,
    replaced_urls,
    sdk_variables,
    with_localhost,
    without_needless_defaults,
)
from curfew.rules.spec.keys import masks
from curfew.rules.spec.resuming import Link


def build_pod(
    run: AgentRun,
    name: str,
    plan: Plan,
    defaults: GatewayDefaults,
    now: datetime,
    link: Link | None = None,
    relay: RelayAccess | None = None,
) -> Json:
    template = run.spec.template.as_json()
    spec = _spec(run, template["spec"], plan, defaults, now, link)
    if relay:
        spec = fenced(spec, plan, relay, [pipes_volume(server) for server in contained_servers(run.spec)])
    labels = {RUN_LABEL: plan.run, annotations.RUN_UID_LABEL: plan.run_uid} | ({FENCED_LABEL: "true"} if relay else {})
    metadata, agent = template.get("metadata", {}), spec["containers"][0]["name"]
    # With blockOwnerDeletion, the operator would need the right to change a run's finalizers.
    owner = {"apiVersion": run.api_version, "kind": run.kind, "name": plan.run, "uid": plan.run_uid, "controller": True}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "labels": metadata.get("labels", {}) | labels,
            "annotations": {
                "kubectl.kubernetes.io/default-container": agent,
                **metadata.get("annotations", {}),
                **skip_lists(plan, spec, metadata.get("annotations", {})),
                AGENT_ANNOTATION: agent,
                **aws_defaults.annotation(sdk_variables(plan, ""), spec),
            },
            "ownerReferences": [owner],
        },
        "spec": spec,
    }


def _spec(run: AgentRun, spec: Json, plan: Plan, defaults: GatewayDefaults, now: datetime, link: Link | None) -> Json:
    if link:
        spec = with_workspace(spec, link, has_preset=bool(plan.agent and plan.agent.preset))
    gateway, gateway_volumes = gateway_parts(run.spec, plan, defaults, spec, link)
    servers, server_volumes = stdio_parts(run.spec, defaults, spec)
    urls = agent_environment(plan, GATEWAY_ADDRESS) | run.spec.input_variable
    agent, *others = spec["containers"]
    if run.spec.agent and run.spec.agent.preset:
        agent = _launched_by_its_preset(agent, plan)
    # The kubelet's deadline can be lowered, but never raised.
    extension = timedelta(seconds=plan.max_timeout - plan.timeout)
    pull_secrets = spec.get("imagePullSecrets", [])
    added_secrets = [one.as_json() for one in defaults.image_pull_secrets if one.as_json() not in pull_secrets]
    # Sub-agents and workload identity need no rights, so an account that is named beside them is for something else.
    has_other_use = run.spec.sub_agent_templates or any(provider.identity for provider in plan.providers)
    has_account = (spec.get("serviceAccountName") or spec.get("serviceAccount")) and not has_other_use
    tokenless = {} if has_account else {"automountServiceAccountToken": False}
    told = partial(_told, urls, masks(plan))
    first, containers = [told(one) for one in spec.get("initContainers", [])], [told(one) for one in (agent, *others)]
    volumes = [*spec.get("volumes", []), *gateway_volumes, *server_volumes, NO_TOKEN_VOLUME]
    return (
        tokenless
        | spec
        | {
            "restartPolicy": "Never",
            "schedulingGates": [*spec.get("schedulingGates", []), {"name": annotations.GATE}],
            "activeDeadlineSeconds": active_deadline_seconds(now, plan.deadline + extension),
            "terminationGracePeriodSeconds": ceil(plan.grace_period),
            # Sidecars end in reverse order, so stdio servers outlast the gateway that cancels their calls.
            "initContainers": [*servers, gateway, *first],
            "containers": containers,
            "volumes": [*volumes, *aws_defaults.volumes([*first, *containers])],
            "imagePullSecrets": [*pull_secrets, *added_secrets],
        }
    )


def _launched_by_its_preset(agent: Json, plan: Plan) -> Json:
    env = agent.get("env", [])
    replaced = replaced_urls({variable["name"]: variable["value"] for variable in env if "value" in variable}, plan)
    return agent | {
        "command": [*launcher(AGENT_FILES_MOUNT["mountPath"]), *agent["command"]],
        "env": [*env, *({"name": name, "value": value} for name, value in replaced.items())],
        "volumeMounts": [*agent.get("volumeMounts", []), AGENT_FILES_MOUNT | {"readOnly": True}],
    }


def _told(urls: dict[str, str], masks: dict[str, str], container: Json) -> Json:
    """Curfew's variables come first, so that the container's own can refer to them."""
    written = {variable["name"] for variable in container.get("env", [])}
    if any("secretRef" in source for source in container.get("envFrom") or ()):
        urls = {name: value for name, value in masks.items() if name not in written} | urls
    urls, container = aws_defaults.below_env_from(without_needless_defaults(urls, written), container)
    ours = [{"name": name, "value": literal(value)} for name, value in urls.items()]
    theirs = [variable for variable in container.get("env", []) if variable["name"] not in urls]
    return container | {"env": [*ours, *_sparing_localhost(theirs, has_env_from=bool(container.get("envFrom")))]}


def _sparing_localhost(env: list[Json], *, has_env_from: bool) -> list[Json]:
    """Both spellings get the same hosts, since clients differ on which they read first."""
    written = [variable for variable in env if variable["name"] in NO_PROXY_VARIABLES]
    # Only the kubelet knows a value that comes from elsewhere, and it lets a later entry build on an earlier one.
    hosts = [f"$({one['name']})" if "valueFrom" in one else one.get("value", "") for one in written]
    if has_env_from and not written:
        hosts = [f"$({name})" for name in NO_PROXY_VARIABLES]
    value = with_localhost(",".join(dict.fromkeys(hosts)))
    upper, lower = NO_PROXY_VARIABLES
    kept = [variable for variable in env if variable not in written or "valueFrom" in variable]
    return [*kept, {"name": upper, "value": value}, {"name": lower, "value": f"$({upper})"}]
