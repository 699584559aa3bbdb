"""`spec.template`: the parts of a pod template that Curfew reads or refuses."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from curfew.api.resources.base import ANNOTATIONS, GROUP, LABELS, Label, OpenModel, Rule

# The prefix of the containers and volumes that Curfew adds to the pod.
OWN_PREFIX = "curfew-"

_NOT_OURS = Rule(
    f"names that start with {OWN_PREFIX} are Curfew's own",
    f"!self.name.startsWith('{OWN_PREFIX}')",
    lambda item: not item.name.startswith(OWN_PREFIX),
    field="name",
)


def _unset(field: str, why: str) -> Rule:
    return Rule(f"must not be set: {why}", f"!has(self.{field})", lambda pod: field not in pod.as_json(), field)


def _off(field: str, why: str) -> Rule:
    cel = f"!has(self.{field}) || !self.{field}"
    return Rule(f"must not be true: {why}", cel, lambda pod: not pod.as_json().get(field), field)


def _fit_for_a_pod(name: str) -> str:
    if not re.fullmatch("[ -<>-~]+", name):
        raise ValueError("must be printable ASCII, with no '='")
    return name


class ContainerEnv(OpenModel):
    name: Annotated[str, Field(max_length=253), AfterValidator(_fit_for_a_pod)]
    """The variable's name."""
    value: str | None = None
    """Its value."""

    rules = (
        Rule(
            "variables that start with CURFEW_ are Curfew's own",
            "!self.name.startsWith('CURFEW_')",
            lambda variable: not variable.name.startswith("CURFEW_"),
            field="name",
        ),
    )


class VolumeMount(OpenModel):
    name: Label
    """A volume of the pod template."""
    mount_path: str
    """Where the container sees it."""

    rules = (_NOT_OURS,)


class Container(OpenModel):
    name: Label
    """The container's name."""
    image: str | None = None
    """Its image. `curfew run` ignores it."""
    command: list[str] | None = None
    """Its program."""
    args: list[str] | None = None
    """The program's arguments."""
    env: Annotated[list[ContainerEnv], Field(max_length=512)] | None = None
    """Its environment, to which Curfew adds the gateway's URLs."""
    volume_mounts: Annotated[list[VolumeMount], Field(max_length=128)] | None = None
    """Its volumes. Those of the gateway cannot be mounted."""
    restart_policy: str | None = None
    """`Always` makes an init container a sidecar."""
    security_context: dict[str, Any] | None = None
    """Stdio servers in containers of their own run as the agent's user."""

    rules = (_NOT_OURS,)


class Volume(OpenModel):
    name: Label
    """The volume's name."""

    rules = (_NOT_OURS,)


class PodSpec(OpenModel):
    containers: Annotated[list[Container], Field(min_length=1, max_length=32)]
    """The first is the agent. The run ends when it does, whatever the others do."""
    init_containers: Annotated[list[Container], Field(max_length=32)] | None = None
    """They start after the gateway."""
    volumes: Annotated[list[Volume], Field(max_length=128)] | None = None
    """The pod's volumes."""
    image_pull_secrets: list[dict[str, Any]] | None = None
    """Curfew adds the gateway's."""
    scheduling_gates: list[dict[str, Any]] | None = None
    """Curfew adds one of its own."""
    security_context: dict[str, Any] | None = None
    """It holds for the gateway too, which never runs as root."""
    restart_policy: str | None = None
    """Always `Never`."""
    active_deadline_seconds: int | None = None
    """Refused: use `budget.timeout`."""
    termination_grace_period_seconds: int | None = None
    """Refused: use `budget.gracePeriod`."""
    node_name: str | None = None
    """Refused: use `nodeSelector`."""
    host_network: bool | None = None
    """Refused where true."""
    host_pid: bool | None = Field(default=None, alias="hostPID")
    """Refused where true."""
    share_process_namespace: bool | None = None
    """Refused where true."""

    rules = (
        Rule(
            "must be Never: a run starts its agent at most once",
            "!has(self.restartPolicy) || self.restartPolicy == 'Never'",
            lambda pod: pod.restart_policy in (None, "Never"),
            field="restartPolicy",
        ),
        Rule(
            "restartPolicy must be Never: a run starts its agent at most once",
            "self.containers.all(c, !has(c.restartPolicy) || c.restartPolicy == 'Never')",
            lambda pod: all(container.restart_policy in (None, "Never") for container in pod.containers),
            field="containers",
        ),
        _unset("activeDeadlineSeconds", "use spec.budget.timeout"),
        _unset("terminationGracePeriodSeconds", "use spec.budget.gracePeriod"),
        _unset("nodeName", "the pod must pass the scheduler, so use nodeSelector"),
        _off("hostNetwork", "the gateway would serve the whole node"),
        _off("hostPID", "the agent could read the gateway's credentials"),
        _off("shareProcessNamespace", "the agent could read the gateway's credentials"),
    )


def _no_own_keys(field: str) -> Rule:
    return Rule(
        f"keys under {GROUP}/ are Curfew's own",
        f"!has(self.{field}) || self.{field}.all(key, !key.startsWith('{GROUP}/'))",
        lambda metadata: not any(key.startswith(f"{GROUP}/") for key in getattr(metadata, field) or ()),
        field,
    )


class PodMetadata(OpenModel):
    labels: Annotated[dict[str, str], Field(max_length=128), LABELS] | None = None
    """Labels for the pod."""
    annotations: Annotated[dict[str, str], Field(max_length=128), ANNOTATIONS] | None = None
    """Annotations for the pod."""
    finalizers: list[str] | None = None
    """Refused."""

    rules = (
        _no_own_keys("labels"),
        _no_own_keys("annotations"),
        _unset("finalizers", "a run's pod must stay deletable"),
    )


class PodTemplate(OpenModel):
    metadata: PodMetadata | None = None
    """The pod's labels and annotations."""
    spec: PodSpec
    """The pod's spec."""

    def containers_by_field(self) -> Iterator[tuple[str, Container]]:
        """Init containers too."""
        for kind, containers in (("containers", self.spec.containers), ("initContainers", self.spec.init_containers)):
            yield from ((f"spec.template.spec.{kind}[{index}]", one) for index, one in enumerate(containers or ()))

    def secret_uses(self) -> list[tuple[str, str]]:
        """Each Secret that a container could read, as (field, name)."""
        return secret_uses(self.spec.as_json(), "spec.template.spec")


def secret_uses(node: Any, path: str) -> list[tuple[str, str]]:
    if isinstance(node, list):
        return [use for index, item in enumerate(node) for use in secret_uses(item, f"{path}[{index}]")]
    if not isinstance(node, dict):
        return []
    if path.endswith((".secretKeyRef", ".secretRef", ".secret")):
        return [(path, str(node.get("secretName") or node.get("name")))]
    return [use for key, value in node.items() for use in secret_uses(value, f"{path}.{key}")]
