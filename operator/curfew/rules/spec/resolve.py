"""What a manifest means. The controller, `curfew run` and `curfew check` only fetch what surrounds a run, and ask here.

1. The run is merged with the run that it resumes, and with its template.
2. Each limit comes from that spec, or else from the policies.
3. The parent, the quotas and a disrupted run before it may cut its time and its ceilings.
4. The plan is built from all that, in one piece. Under a limit on models, the shell's keys add providers to it.
5. The checks may reject it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from curfew.api.codes import OnExhausted, PresetName, TemplateKind
from curfew.api.resources.budget import Budget
from curfew.api.resources.providers import ModelProvider, Price
from curfew.api.resources.quota import QuotaSpec
from curfew.api.resources.run import AgentRun, RunSpec, TemplateId
from curfew.api.resources.run_template import AgentRunTemplate, ClusterAgentRunTemplate
from curfew.api.wire.amounts import Ceilings
from curfew.api.wire.base import encode
from curfew.api.wire.plan import MAX_PLAN_BYTES, Parent, Plan, ResumePlan, RunLimits
from curfew.rules.agents import APIS
from curfew.rules.quotas.count import misfit
from curfew.rules.spec.allow import allowed_models, check_allowlists
from curfew.rules.spec.identity import check_identities
from curfew.rules.spec.keys import adopted, keep_keys_from_the_agent
from curfew.rules.spec.limits import Limits, Policies, Rejection, check_fit, resolve_limits
from curfew.rules.spec.network import NO_RELAY, plan_network
from curfew.rules.spec.planning import plan_agent, plan_server
from curfew.rules.spec.providers import plan_prices, plan_provider
from curfew.rules.spec.resuming import Link, as_it_starts, continued, plan_resume
from curfew.rules.spec.templates import origins, tool_description, with_template
from curfew.rules.spec.tool_names import check_tool_names
from curfew.rules.spec.workspaces import link_of

_SHORTEST_TIMEOUT = 0.001


class MissingTemplate(Rejection):
    """In a cluster the run waits for it."""

    def __init__(self, template: TemplateId, field: str) -> None:
        super().__init__(f"{field}: the files hold no {template}; name its file as well")
        self.template = template


class SelectingQuota(NamedTuple):
    # With its kind, as messages show it.
    name: str
    spec: QuotaSpec
    has_reserved: bool = False


@dataclass(frozen=True)
class Laptop:
    """What `curfew run` finds around it."""

    # The providers that the shell has keys for.
    offered: Sequence[ModelProvider] = ()
    # The agents that bring their own.
    logins: frozenset[PresetName] = frozenset()
    # Its working folder, if the run is kept so that it can be resumed there.
    folder: str | None = None


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    """All that bears on a run, beside its own manifest."""

    policies: Policies = field(default_factory=Policies)
    # At least the run's own, and those that it lists as sub-agents, as far as they exist.
    templates: Mapping[TemplateId, AgentRunTemplate] = field(default_factory=dict)
    # The labels of its namespace, if it has a template. Only a cluster knows them.
    namespace: Mapping[str, str] | None = None
    parent: RunLimits | None = None
    # From the run that it resumes, or from its own status once that has it.
    link: Link | None = None
    quotas: Sequence[SelectingQuota] = ()
    # What those have reserved for the run. It gets no more, though its template or a policy was raised since.
    reserved: Ceilings = field(default_factory=Ceilings)
    is_queued: bool = False
    prices: Sequence[Price] = ()
    # Outside a pod, a stdio server's `image` gets no container.
    in_pod: bool = True
    lacks_relay: bool = False
    # Whether the agent's command comes from the command line, and not from its container.
    is_command_given: bool = False
    laptop: Laptop = field(default_factory=Laptop)
    # Random, so it cannot be made here.
    state_key: str

    def template(self, wanted: TemplateId, field: str) -> AgentRunTemplate:
        if not (found := self.templates.get(wanted)):
            raise MissingTemplate(wanted, field)
        selector = found.spec.namespace_selector if isinstance(found, ClusterAgentRunTemplate) else None
        if selector and self.namespace is not None and not selector.matches(self.namespace):
            raise Rejection(f"{field}: {wanted} is not for this namespace, which its namespaceSelector does not match")
        return found


@dataclass(frozen=True)
class Resolved:
    # Merged with its template.
    run: AgentRun
    plan: Plan
    # Each limit with its source, before the parent or a quota cut it.
    limits: Limits
    # For a run with a template: where each part of its spec comes from.
    origins: dict[str, str]
    # For a run with a workspace.
    link: Link | None

    @property
    def budget(self) -> Budget:
        return budget_in_force(self.plan, self.plan.timeout)


def resolve(written: AgentRun, around: Surroundings, now: datetime) -> Resolved:
    """The run has its name, its UID and the time of its creation. Raises Rejection."""
    run, template, sources = continued(written, around.link), None, {}
    if ref := run.spec.template_ref:
        template = around.template(ref.id, "spec.templateRef.name")
        run = continued(written, around.link, template)
        run, sources = with_template(run, template, around.policies), origins(run.spec, template)
    run, resume = as_it_starts(run, around.link, template), plan_resume(written.spec, around.link)
    link = link_of(run, around.link, in_pod=around.in_pod, folder=None if around.parent else around.laptop.folder)
    limits = resolve_limits(run.spec, around.policies)
    plan = _plan(run, limits, around, resume, now)
    keep_keys_from_the_agent(run.spec, plan, around.policies)
    if more := adopted(plan, around.laptop.offered, around.policies):
        spec = run.spec.model_copy(update={"model_providers": [*run.spec.model_providers, *more]})
        run = run.model_copy(update={"spec": spec})
        plan = _plan(run, limits, around, resume, now)

    if run.spec.network and around.lacks_relay:
        raise Rejection(NO_RELAY)
    check_identities(run.spec, plan, in_pod=around.in_pod)
    check_allowlists(plan, around.policies)
    _check_command(run.spec, around)
    check_tool_names(run.spec)
    _check_size(plan)
    if around.parent:
        check_fit(limits, around.parent.ceilings, around.parent.run)
    for quota in around.quotas:
        if not quota.has_reserved and (why := misfit(quota.spec, quota.name, plan.ceilings)):
            raise Rejection(why)
    return Resolved(run, plan, limits, sources, link)


def budget_in_force(limits: RunLimits, first_timeout: float) -> Budget:
    """`status.budget`. It follows from the plan alone, which is all that is kept of a run's resolution."""
    return Budget.model_construct(
        timeout=limits.timeout,
        max_timeout=None if limits.max_timeout == first_timeout else limits.max_timeout,
        queue_timeout=limits.queue_timeout,
        wrap_up=limits.wrap_up,
        grace_period=limits.grace_period,
        idle_timeout=limits.idle_timeout,
        max_repeats=limits.max_repeats,
        warn_at=limits.warn_at,
        on_exhausted=limits.on_exhausted,
    ).with_ceilings(limits.ceilings)


def _plan(run: AgentRun, limits: Limits, around: Surroundings, resume: ResumePlan | None, now: datetime) -> Plan:
    metadata, spec, budget, parent = run.metadata, run.spec, limits.budget, around.parent
    assert metadata.name and metadata.uid and metadata.creation_timestamp
    assert budget.timeout and budget.grace_period
    start = metadata.creation_timestamp + _uncounted_wait(budget, around, now - metadata.creation_timestamp)
    timeout, max_timeout = budget.timeout, budget.max_timeout or budget.timeout
    if parent:
        timeout = min(timeout, (parent.deadline - start).total_seconds())
        max_timeout = min(max_timeout, (parent.last_deadline - start).total_seconds())
    if around.link and (previous := around.link.chain.previous) and previous.deadline:
        timeout = min(timeout, (previous.deadline - start).total_seconds())
        max_timeout = max_timeout if budget.max_timeout else timeout
    preset, models = spec.agent and spec.agent.preset, allowed_models(around.policies)
    with_login = APIS[preset] if preset and preset in around.laptop.logins else ()
    return Plan(
        namespace=metadata.namespace or "default",
        run=metadata.name,
        run_uid=metadata.uid,
        parent=Parent(name=parent.run, uid=parent.run_uid) if parent else None,
        image=spec.template.spec.containers[0].image,
        resume=resume,
        deadline=start + timedelta(seconds=timeout),
        timeout=max(timeout, _SHORTEST_TIMEOUT),
        max_timeout=max(max_timeout, _SHORTEST_TIMEOUT),
        queue_timeout=budget.queue_timeout,
        wrap_up=budget.wrap_up or 0.0,
        grace_period=budget.grace_period,
        ceilings=Ceilings.of(budget).within(around.reserved),
        idle_timeout=budget.idle_timeout,
        max_repeats=budget.max_repeats,
        warn_at=budget.warn_at,
        on_exhausted=budget.on_exhausted or OnExhausted.STOP,
        agent=plan_agent(spec.agent, limits) if spec.agent else None,
        servers=[plan_server(server, limits, in_pod=around.in_pod) for server in spec.tool_servers],
        providers=[
            plan_provider(one, models, has_preset=bool(preset), has_login=one.api in with_login, in_pod=around.in_pod)
            for one in spec.model_providers
        ],
        templates=_sub_agents(spec, around),
        cluster_templates=[one.name for one in spec.sub_agent_templates if one.kind is TemplateKind.CLUSTER],
        network=plan_network(spec.network, around.policies) if spec.network else None,
        cluster_prices=plan_prices(around.prices),
        has_price_floor=_has_price_floor(around),
        state_key=around.state_key,
    )


def _sub_agents(spec: RunSpec, around: Surroundings) -> dict[str, str]:
    """Their descriptions, by name. A gateway asks for one by its name alone."""
    described: dict[str, str] = {}
    for template in spec.sub_agent_templates:
        if template.name in described:
            raise Rejection(f"spec.toolServers: lists templates of both kinds that are named {template.name}")
        described[template.name] = tool_description(around.template(template, "spec.toolServers"))
    return described


def _uncounted_wait(budget: Budget, around: Surroundings, age: timedelta) -> timedelta:
    """With a `queueTimeout`, the run's time begins once its quotas admit it. Until then the latest start is shown."""
    if not (budget.queue_timeout and (around.quotas or around.is_queued)):
        return timedelta()
    longest = timedelta(seconds=budget.queue_timeout)
    return longest if around.is_queued else min(timedelta(seconds=int(age.total_seconds())), longest)


def _has_price_floor(around: Surroundings) -> bool:
    """Where someone else limits the run's dollars, prices of its own must not undo that."""
    return (
        around.policies.maximum("cost_usd") is not None
        or any(limit.cost_usd is not None for quota in around.quotas for limit in quota.spec.limits)
        or bool(around.parent and around.parent.has_price_floor)
    )


def _check_command(spec: RunSpec, around: Surroundings) -> None:
    if around.is_command_given or spec.template.spec.containers[0].command:
        return
    field = "spec.template.spec.containers[0].command"
    if not around.in_pod:
        raise Rejection(f"{field}: is needed, since no image is run here; write it, or give a command after --")
    if spec.agent and spec.agent.preset:
        raise Rejection(
            f"{field}: is needed with a preset, which sets the agent up and then runs this; "
            "the image's entry point cannot be known here"
        )


def _check_size(plan: Plan) -> None:
    if (size := len(encode(plan))) > MAX_PLAN_BYTES:
        raise Rejection(
            f"spec.toolServers: with the providers, prices and the sub-agents' descriptions they come to "
            f"{size // 1024} KiB, over the limit of {MAX_PLAN_BYTES // 1024} KiB; "
            "let globs stand for tools with the same limits"
        )
