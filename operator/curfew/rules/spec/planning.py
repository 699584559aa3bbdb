"""The parts of a plan for the agent and its tool servers, and the Secrets that the gateway needs."""

from collections.abc import Iterator
from decimal import Decimal

from curfew.api.resources.agent import Agent
from curfew.api.resources.run import SharedSpec
from curfew.api.resources.servers import Tool, ToolServer
from curfew.api.resources.values import SecretSource
from curfew.api.wire import plan
from curfew.rules.call.tool_entries import command_pattern
from curfew.rules.spec.credentials import plan_oauth, plan_values, secret_key
from curfew.rules.spec.limits import Limits, Timeouts
from curfew.rules.spec.providers import provider_secrets


def gateway_secrets(spec: SharedSpec, *, in_pod: bool) -> set[plan.SecretKey]:
    """The Secret keys that the gateway reads as files."""
    return {secret_key(source) for source in _secret_sources(spec, in_pod) if source}


def _secret_sources(spec: SharedSpec, in_pod: bool) -> Iterator[SecretSource | None]:
    for server in spec.tool_servers:
        if server.http:
            yield from (header.value_from for header in server.http.headers)
            yield server.http.oauth.client_secret if server.http.oauth else None
        elif server.stdio and not (in_pod and server.stdio.image):
            yield from (variable.value_from for variable in server.stdio.env)
    for provider in spec.model_providers:
        yield from provider_secrets(provider)
    for entry in spec.network.allow if spec.network else ():
        yield from (header.value_from for header in entry.headers)
        yield entry.basic_auth.password if entry.basic_auth else None


def plan_agent(agent: Agent, limits: Limits) -> plan.AgentPlan:
    if not agent.preset:
        return plan.AgentPlan()
    timeouts = limits.timeouts[plan.AGENT_SERVER, None]
    return plan.AgentPlan(
        preset=agent.preset,
        timeout=timeouts.total.value,
        idle_timeout=timeouts.idle.value,
        tools=[_tool(tool, limits.timeouts[plan.AGENT_SERVER, tool.name]) for tool in agent.tools],
    )


def plan_server(server: ToolServer, limits: Limits, *, in_pod: bool) -> plan.ServerPlan:
    timeouts = limits.timeouts[server.name, None]
    return plan.ServerPlan(
        name=server.name,
        link=_link(server, in_pod),
        timeout=timeouts.total.value,
        idle_timeout=timeouts.idle.value,
        tools=[_tool(tool, limits.timeouts[server.name, tool.name]) for tool in server.tools],
    )


def _link(server: ToolServer, in_pod: bool) -> plan.HttpPlan | plan.ProcessPlan | plan.PipesPlan | plan.RunsPlan:
    if server.runs:
        return plan.RunsPlan(templates=server.runs.templates)
    if http := server.http:
        oauth = plan_oauth(http.oauth) if http.oauth else None
        return plan.HttpPlan(url=http.url, transport=http.transport, headers=plan_values(http.headers), oauth=oauth)
    assert server.stdio
    if in_pod and server.stdio.image:
        return plan.PipesPlan()
    return plan.ProcessPlan(command=server.stdio.command, env=plan_values(server.stdio.env))


def _tool(tool: Tool, timeouts: Timeouts) -> plan.ToolPlan:
    # An entry for a command has only the clocks that it writes, since a line takes the shortest of its entries'.
    inherits = not command_pattern(tool.name)
    return plan.ToolPlan(
        name=tool.name,
        timeout=timeouts.total.value if tool.timeout or inherits else None,
        idle_timeout=timeouts.idle.value if tool.idle_timeout or inherits else None,
        semantics=tool.semantics,
        verify_with=tool.verify_with,
        record=tuple(tool.record),
        max_calls=tool.max_calls,
        cost_per_call_usd=tool.cost_per_call_usd or Decimal(0),
        allow_during_wrap_up=tool.allow_during_wrap_up,
        approval=plan.ApprovalPlan(timeout=tool.approval_timeout) if tool.approval else None,
    )
