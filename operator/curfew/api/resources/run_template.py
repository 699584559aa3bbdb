"""The AgentRunTemplate and ClusterAgentRunTemplate resources."""

from typing import Annotated, Literal

from pydantic import Field

from curfew.api.codes import TemplateKind
from curfew.api.resources.base import Model
from curfew.api.resources.container import Open
from curfew.api.resources.run import Metadata, SharedSpec, TemplateId
from curfew.api.resources.selector import Selector


class TemplateSpec(SharedSpec):
    description: Annotated[str, Field(max_length=1024)] | None = None
    """What its runs do. A model reads this where the template is a tool."""
    open: Open | None = None
    """Lets its users bring their own agent, as a run's `container`. They still need only the verb `use`."""


class ClusterTemplateSpec(TemplateSpec):
    namespace_selector: Selector | None = None
    """The namespaces whose runs may use it. Default: all."""


class AgentRunTemplate(Model):
    """What many AgentRuns share. Who has the verb `use` on it may start it, and needs no right to create pods."""

    api_version: Literal["curfew.dev/v1alpha1"]
    kind: Literal["AgentRunTemplate"]
    metadata: Metadata
    spec: TemplateSpec
    """Any part of a run's spec, but for `parentRef`, `templateRef`, `resumeFrom` and `container`."""

    @property
    def id(self) -> TemplateId:
        return TemplateId(TemplateKind(self.kind), str(self.metadata.name))


class ClusterAgentRunTemplate(AgentRunTemplate):
    """An AgentRunTemplate for many namespaces. The Secrets and the account that it names are in each run's own."""

    kind: Literal["ClusterAgentRunTemplate"]  # type: ignore[assignment]
    spec: ClusterTemplateSpec
    """An AgentRunTemplate's spec, and a `namespaceSelector`."""
