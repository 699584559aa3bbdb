"""What shows that an agent's model calls pass the gateway, and when a run cannot go on unless they do."""

from curfew.api.wire.base import Wire
from curfew.api.wire.plan import Plan

# A hook follows its answer at once, or after the tools before it. So only the newest need be known.
MAX_REMEMBERED = 4096


class ModelRecord(Wire, kw_only=True):
    """What the gateway has seen of the agent's talk with its model."""

    calls: int = 0
    tools_asked_for: int = 0
    # By the tool call's id, the oldest first.
    tool_names: dict[str, str] = {}

    def note_tool(self, id: str, name: str) -> None:
        self.tools_asked_for += 1
        self.tool_names.pop(id, None)
        self.tool_names[id] = name
        if len(self.tool_names) > MAX_REMEMBERED:
            del self.tool_names[next(iter(self.tool_names))]


def needs_every_model_call(plan: Plan) -> bool:
    """Whether the run has a limit that one call around the gateway would break."""
    return plan.ceilings.limits_models or any(provider.allowed_models for provider in plan.providers)
