"""`spec.workspace` and `spec.resumeFrom`: what lets a run go on from another."""

from typing import Annotated, ClassVar

from pydantic import Field

from curfew.api.resources.base import Model, ObjectName, Rule, RunName, text_like

_Path = Annotated[str, *text_like(r"(/[.]?[-_a-zA-Z0-9][-_.a-zA-Z0-9]*)+/?", 256, "must be a path such as /workspace")]
_Size = Annotated[str, *text_like(r"[1-9][0-9]*([.][0-9]+)?[MGT]i?", 16, "must be a size such as 10Gi")]
_Flag = Annotated[bool, Field(strict=True)]


class Workspace(Model):
    path: _Path = "/workspace"
    """Where the template's containers have it, and the agent's default working folder. Default: `/workspace`."""
    size: _Size | None = None
    """The size of the claim that Curfew makes. Default: 10Gi."""
    storage_class_name: ObjectName | None = None
    """That claim's class. Default: the cluster's."""
    claim_name: ObjectName | None = None
    """A PersistentVolumeClaim of your own, which Curfew never deletes. One run has it at a time."""

    rules: ClassVar[tuple[Rule, ...]] = (
        Rule(
            "names a claim that exists, so leave out size and storageClassName",
            "!has(self.claimName) || !(has(self.size) || has(self.storageClassName))",
            lambda workspace: not workspace.claim_name or not (workspace.size or workspace.storage_class_name),
            field="claimName",
        ),
    )


class ResumeFrom(Model):
    name: RunName
    """A finished AgentRun in the same namespace, with a workspace."""
    force: _Flag = False
    """Goes on although that run's teardown is not confirmed. Make sure first that its node is off."""
    command: Annotated[list[str], Field(min_length=1)] | None = None
    """Runs in place of the agent's command, in this run alone. Setting it takes the right to create pods."""
    after_disruption: _Flag = False
    """The operator sets it for `resumeAfterDisruption`. The run then keeps the earlier one's deadline."""
