"""`spec.agent`: the tools that are built into the agent."""

from typing import Annotated

from curfew.api.codes import PresetName
from curfew.api.resources.base import Model, Rule, Timeout, named_list
from curfew.api.resources.servers import Tool


def _needs_a_preset(name: str, field: str) -> Rule:
    return Rule(
        "needs a preset: without one, built-in tools are only recorded and counted",
        f"has(self.preset) || !has(self.{field})" + (" || size(self.tools) == 0" if name == "tools" else ""),
        lambda agent: agent.preset or not getattr(agent, name),
        field=field,
    )


class Agent(Model):
    preset: PresetName | None = None
    """Sets this agent up, so that its tools can be timed and refused. Without one, they are read from model traffic."""
    timeout: Timeout | None = None
    """The most that one call may take. Default: a policy's `max.toolTimeout`, else none but the agent's own."""
    idle_timeout: Timeout | None = None
    """The longest a shell command may neither print nor use the CPU. Default: a policy's `max.toolIdleTimeout`."""
    tools: Annotated[list[Tool], *named_list(128)] = []
    """Limits for particular tools, by the agent's own names for them, or for shell commands: `Bash(git push *)`."""

    rules = (
        _needs_a_preset("timeout", "timeout"),
        _needs_a_preset("idle_timeout", "idleTimeout"),
        _needs_a_preset("tools", "tools"),
    )
