"""The AgentRun resource."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import AfterValidator, Field, WithJsonSchema

from curfew.api.codes import TemplateKind
from curfew.api.resources.agent import Agent
from curfew.api.resources.base import (
    ANNOTATIONS,
    LABELS,
    VALIDATIONS,
    Count,
    Duration,
    Label,
    Model,
    NamePrefix,
    ObjectName,
    OpenModel,
    Rule,
    RunName,
    named_list,
)
from curfew.api.resources.budget import Budget
from curfew.api.resources.container import OwnContainer
from curfew.api.resources.network import Network
from curfew.api.resources.providers import ModelProvider
from curfew.api.resources.servers import ToolServer
from curfew.api.resources.status import RunStatus
from curfew.api.resources.template import PodSpec, PodTemplate
from curfew.api.resources.values import EnvVar, KeyRef
from curfew.api.resources.workspace import ResumeFrom, Workspace
from curfew.api.wire.sub_agents import MAX_INPUT_BYTES


class CABundle(Model):
    config_map_key_ref: KeyRef
    """A key of a ConfigMap that holds PEM certificates."""


class GatewayOptions(Model):
    resources: dict[str, Any] | None = None
    """The gateway container's requests and limits."""
    env: Annotated[list[EnvVar], *named_list(64)] = []
    """Variables for the gateway alone, such as `HTTPS_PROXY` or `OTEL_EXPORTER_OTLP_ENDPOINT`."""
    ca_bundle: CABundle | None = None
    """Certificate authorities to trust beside the public ones."""


class ParentRef(Model):
    name: RunName
    """An AgentRun in the same namespace."""


class TemplateId(NamedTuple):
    kind: TemplateKind
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


class TemplateRef(Model):
    name: ObjectName
    """The template's name."""
    kind: TemplateKind = TemplateKind.NAMESPACED
    """AgentRunTemplate (the default), for one in the same namespace, or ClusterAgentRunTemplate."""
    exceed_budget: Annotated[bool, Field(strict=True)] = False
    """Lets `budget` be larger than the template's. Setting it takes the right to create pods."""

    @property
    def id(self) -> TemplateId:
        return TemplateId(self.kind, self.name)


def _fit_for_a_variable(text: str) -> str:
    if "\0" in text or len(text.encode()) > MAX_INPUT_BYTES:
        raise ValueError(_INPUT_RULE["message"])
    return text


_INPUT_RULE = {
    "rule": f"size(bytes(self)) <= {MAX_INPUT_BYTES} && !self.contains('\\x00')",
    "message": "must be 32 KiB of text at most, with no NUL",
}
Input = Annotated[
    str,
    AfterValidator(_fit_for_a_variable),
    WithJsonSchema({"type": "string", "maxLength": MAX_INPUT_BYTES, VALIDATIONS: [_INPUT_RULE]}),
]

# Stands where a spec leaves its pod to an AgentRunTemplate or to a run. Nothing is planned from such a spec.
_NO_POD = PodTemplate.model_construct(spec=PodSpec.model_construct(containers=[]))


class SharedSpec(Model):
    # The fields that a run can take from an AgentRunTemplate.
    budget: Budget | None = None
    """The run's ceilings. What is absent comes from policy. Its four limits may be edited while it lives."""
    agent: Agent | None = None
    """Makes calls of the agent's built-in tools. `{}` records and counts them; a preset also times and refuses them."""
    tool_servers: Annotated[list[ToolServer], *named_list(32)] = []
    """The MCP servers that the agent reaches through the gateway."""
    model_providers: Annotated[list[ModelProvider], *named_list(16)] = []
    """The model APIs that the agent reaches through the gateway."""
    network: Network | None = None
    """Makes the gateway the agent's only way out. `{}` allows nothing but its tool servers and providers."""
    gateway: GatewayOptions | None = None
    """Settings of the gateway's container. Defaults come from the chart."""
    ttl_after_finished: Duration | None = None
    """Deletes the run and its pod so long after it finished. Default: keep. It may be changed."""
    input: Input | None = None
    """The agent's task, which it gets unchanged as `CURFEW_INPUT`. 32 KiB at most."""
    workspace: Workspace | None = None
    """A volume that outlives the pod, so that the run can be resumed."""
    resume_after_disruption: Annotated[Count, Field(le=100)] | None = None
    """How often a drain, eviction or preemption is followed by a new run, within the same budget. Default: 0."""
    template: PodTemplate = Field(default_factory=lambda: _NO_POD, exclude_if=lambda pod: pod is _NO_POD)
    """The pod to run. Its first container is the agent. A run needs it, or a `templateRef` that has it."""

    rules: ClassVar[tuple[Rule, ...]] = (
        Rule(
            "must be shorter than the timeout, of which it is the last part",
            "!has(self.budget) || !has(self.budget.wrapUp) || !has(self.budget.timeout)"
            " || duration(self.budget.wrapUp) < duration(self.budget.timeout)",
            lambda spec: not (b := spec.budget) or not b.wrap_up or not b.timeout or b.wrap_up < b.timeout,
            field="budget.wrapUp",
        ),
    )

    @property
    def input_variable(self) -> dict[str, str]:
        """Not in the plan: the gateway has no use for it, and no room."""
        return {} if self.input is None else {"CURFEW_INPUT": self.input}

    @property
    def sub_agent_templates(self) -> list[TemplateId]:
        lists = (server.runs for server in self.tool_servers if server.runs)
        return list(dict.fromkeys(TemplateId(runs.kind, name) for runs in lists for name in runs.templates))

    @property
    def has_pod(self) -> bool:
        return bool(self.template.spec.containers)


class RunSpec(SharedSpec):
    template_ref: TemplateRef | None = None
    """Takes all that this run does not write from a template, as that is when the pod is made."""
    container: OwnContainer | None = None
    """Changes the agent's container in a template that is `open`. It needs only the verb `use`."""
    parent_ref: ParentRef | None = None
    """Makes this a child: it spends out of its parent's budget, and stops when its parent ends."""
    resume_from: ResumeFrom | None = None
    """Goes on from an earlier run, with its spec, workspace and conversation. An absent limit is what it left."""

    rules = (
        *SharedSpec.rules,
        Rule(
            "is required, unless there is a templateRef or a resumeFrom",
            "has(self.template) || has(self.templateRef) || has(self.resumeFrom)",
            lambda spec: spec.has_pod or spec.template_ref or spec.resume_from,
            field="template",
        ),
        Rule(
            "needs a templateRef; with no template, write the container in spec.template",
            "!has(self.container) || has(self.templateRef) || has(self.resumeFrom)",
            lambda spec: not spec.container or spec.template_ref or spec.resume_from,
            field="container",
        ),
        Rule(
            "cannot be set with resumeFrom: a child run is not resumed",
            "!has(self.resumeFrom) || !has(self.parentRef)",
            lambda spec: not (spec.resume_from and spec.parent_ref),
            field="parentRef",
        ),
    )


class Metadata(OpenModel):
    name: ObjectName | None = None
    generate_name: NamePrefix | None = None
    namespace: Label | None = None
    uid: str | None = None
    resource_version: str | None = None
    generation: int | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: Annotated[dict[str, str], LABELS] = {}
    annotations: Annotated[dict[str, str], ANNOTATIONS] = {}

    rules = (Rule("is required", "", lambda meta: meta.name or meta.generate_name, field="name"),)


class RunMetadata(Metadata):
    name: RunName | None = None


class AgentRun(Model):
    """A pod with a budget. When the budget ends or someone says stop, all that the agent started ends too."""

    api_version: Literal["curfew.dev/v1alpha1"]
    kind: Literal["AgentRun"]
    metadata: RunMetadata
    spec: RunSpec
    """What to run, and its limits. Immutable, but for `ttlAfterFinished`, `exceedBudget` and four limits."""
    status: RunStatus | None = None
    """What was seen of the run."""
