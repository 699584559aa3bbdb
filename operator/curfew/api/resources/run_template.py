"""The AgentRunTemplate resource."""

from typing import Annotated, Literal

from pydantic import Field

from curfew.api.resources.base import Model
from curfew.api.resources.run import Metadata, SharedSpec


class TemplateSpec(SharedSpec):
    description: Annotated[str, Field(max_length=1024)] | None = None
    """What its runs do. A model reads this where the template is a tool."""


class AgentRunTemplate(Model):
    """What many AgentRuns share. Who has the verb `use` on it may start it, and needs no right to create pods."""

    api_version: Literal["curfew.dev/v1alpha1"]
    kind: Literal["AgentRunTemplate"]
    metadata: Metadata
    spec: TemplateSpec
    """Any part of a run's spec, but for `parentRef`, `templateRef` and `resumeFrom`."""
