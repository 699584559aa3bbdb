"""Turns a run and its resolved limits into its gateway's plan."""

from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal

from curfew.api.codes import OnExhausted
from curfew.api.resources.agent import Agent
from curfew.api.resources.run import AgentRun, RunSpec, SharedSpec
from curfew.api.resources.servers import Tool, ToolServer
from curfew.api.resources.values import SecretSource
from curfew.api.wire import plan
from curfew.api.wire.amounts import Ceilings
from curfew.api.wire.base import encode
from curfew.rules.spec.credentials import plan_oauth, plan_values, secret_key
from curfew.rules.spec.limits import Limits, Rejection, Timeouts
from curfew.rules.spec.providers import plan_provider, provider_secrets

# Coding agents ask for up to 128,000 and seldom use a tenth of it, while a call reserves all that it asks for.
_PRESET_OUTPUT_TOKENS = 32_000


def make_plan(
    run: AgentRun, limits: Limits, deadline: datetime, *, in_pod: bool, parent: plan.Parent | None = None
) -> plan.Plan:
    """`in_pod` says whether a stdio server's `image` gets a container. Raises Rejection."""
    _keep_secrets_from_the_agent(run.spec)
    budget = limits.budget
    made = plan.Plan(
        namespace=run.metadata.namespace or "default",
        run=run.metadata.name or "",
        run_uid=run.metadata.uid or "",
        deadline=deadline,
        timeout=limits.budget_limits["timeout"].value,
        grace_period=limits.budget_limits["grace_period"].value,
        wrap_up=limits.budget_limits["wrap_up"].value,
        ceilings=Ceilings(tool_calls=budget.tool_calls, tokens=budget.tokens, cost_usd=budget.cost_usd),
        image=run.spec.template.spec.containers[0].image,
        idle_timeout=budget.idle_timeout,
        max_repeats=budget.max_repeats,
        warn_at=budget.warn_at,
        on_exhausted=budget.on_exhausted or OnExhausted.STOP,
        max_timeout=budget.max_timeout or budget.timeout,
        agent=_agent(run.spec.agent, limits) if run.spec.agent else None,
        parent=parent,
        servers=[_server(server, limits, in_pod) for server in run.spec.tool_servers],
        providers=[plan_provider(provider) for provider in run.spec.model_providers],
    )
    if made.agent and made.agent.preset:
        for provider in made.providers:
            provider.max_output_tokens = provider.max_output_tokens or _PRESET_OUTPUT_TOKENS
    if (size := len(encode(made))) > plan.MAX_PLAN_BYTES:
        raise Rejection(
            f"spec.toolServers: with the providers they come to {size // 1024} KiB, over the limit of "
            f"{plan.MAX_PLAN_BYTES // 1024} KiB; let globs stand for tools with the same limits"
        )
    return made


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


def _keep_secrets_from_the_agent(spec: RunSpec) -> None:
    names = {secret.name for secret in gateway_secrets(spec, in_pod=True)}
    for field, name in spec.template.secret_uses():
        if name in names:
            raise Rejection(
                f"{field}: the Secret {name} holds the gateway's credentials, with which the agent could go "
                "around the gateway; put what the agent needs in another Secret"
            )


def _agent(agent: Agent, limits: Limits) -> plan.AgentPlan:
    if not agent.preset:
        return plan.AgentPlan()
    timeouts = limits.timeouts[plan.AGENT_SERVER, None]
    return plan.AgentPlan(
        preset=agent.preset,
        timeout=timeouts.total.value,
        idle_timeout=timeouts.idle.value,
        tools=[_tool(tool, limits.timeouts[plan.AGENT_SERVER, tool.name]) for tool in agent.tools],
    )


def _server(server: ToolServer, limits: Limits, in_pod: bool) -> plan.ServerPlan:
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
        link = plan.HttpPlan(url=http.url, transport=http.transport, headers=plan_values(http.headers))
        if oauth := http.oauth:
            link.oauth = plan_oauth(oauth)
        return link
    assert server.stdio
    if in_pod and server.stdio.image:
        return plan.PipesPlan()
    return plan.ProcessPlan(command=server.stdio.command, env=plan_values(server.stdio.env))


def _tool(tool: Tool, timeouts: Timeouts) -> plan.ToolPlan:
    return plan.ToolPlan(
        name=tool.name,
        timeout=timeouts.total.value,
        idle_timeout=timeouts.idle.value,
        semantics=tool.semantics,
        verify_with=tool.verify_with,
        record=tuple(tool.record),
        max_calls=tool.max_calls,
        cost_per_call_usd=tool.cost_per_call_usd or Decimal(0),
        allow_during_wrap_up=tool.allow_during_wrap_up,
    )
