"""What the controller does on admitting a run, done from files."""

import secrets
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from uuid import uuid4

from curfew.api.resources.manifest import Manifests
from curfew.api.resources.policy import PolicySpec
from curfew.api.resources.run import AgentRun, Metadata, SharedSpec
from curfew.api.resources.run_template import AgentRunTemplate
from curfew.api.wire.plan import Parent, Plan
from curfew.api.wire.sub_agents import Request
from curfew.rules.quotas.count import misfit
from curfew.rules.run.trees import MAX_LEVELS, TOO_DEEP, check_fit, sub_agent_run
from curfew.rules.spec.allow import apply_allowlists
from curfew.rules.spec.limits import Limits, Policies, Rejection, resolve_limits
from curfew.rules.spec.planning import make_plan
from curfew.rules.spec.templates import label_sets, origins, tool_descriptions, with_template


@dataclass(frozen=True)
class Tree:
    """What a root and its sub-agents share."""

    manifests: Manifests
    # The root's, and those of the templates that it may come to start.
    specs: list[SharedSpec]


@dataclass(frozen=True)
class Prepared:
    # Merged with its template.
    run: AgentRun
    limits: Limits
    plan: Plan
    policies: Policies
    tree: Tree
    level: int
    template: AgentRunTemplate | None = None
    # For a run with a template: where each part of its spec comes from.
    origins: dict[str, str] = field(default_factory=dict)


def prepare(run: AgentRun, manifests: Manifests, now: datetime, parent: Prepared | None = None) -> Prepared:
    """Raises Rejection."""
    uid = str(uuid4())
    name = run.metadata.name or f"{run.metadata.generate_name}{uid[:5]}"
    run = run.model_copy(update={"metadata": run.metadata.model_copy(update={"name": name, "uid": uid})})
    policies, template, sources = Policies(_policies_for(run, manifests)), None, {}
    if ref := run.spec.template_ref:
        template = _template(ref.name, "spec.templateRef.name", run, manifests)
        run, sources = with_template(run, template, policies), origins(run.spec, template)
    limits = resolve_limits(run.spec, policies)
    plan = make_plan(run, limits, now + timedelta(seconds=limits.budget_limits["timeout"].value), in_pod=False)
    below = _templates_below(run, manifests)
    plan.templates = tool_descriptions(below[name] for name in run.spec.sub_agent_templates)
    plan.state_key = secrets.token_urlsafe()
    if parent:
        check_fit(limits, parent.plan.ceilings, parent.plan.run)
        plan.parent = Parent(name=parent.plan.run, uid=parent.plan.run_uid)
        plan.deadline = min(plan.deadline, parent.plan.deadline)
    apply_allowlists(plan, policies)
    tree = parent.tree if parent else Tree(manifests, [run.spec, *(one.spec for one in below.values())])
    return Prepared(run, limits, plan, policies, tree, parent.level + 1 if parent else 1, template, sources)


def prepare_sub_agent(parent: Prepared, number: int, request: Request, now: datetime) -> Prepared:
    """Raises Rejection."""
    if parent.level >= MAX_LEVELS:
        raise Rejection(TOO_DEEP)
    above = Parent(name=parent.plan.run, uid=parent.plan.run_uid)
    run = sub_agent_run(above, parent.run.metadata.namespace, number, request)
    return prepare(run, parent.tree.manifests, now, parent)


def check_quotas(prepared: Prepared, manifests: Manifests) -> None:
    """Raises Rejection for a run that could never be admitted. A namespace's labels are not known here."""
    run = prepared.run
    for quota in () if run.spec.parent_ref else manifests.quotas:
        is_in_scope = _are_together(quota.metadata, run.metadata) and not getattr(
            quota.spec, "namespace_selector", None
        )
        is_selected = is_in_scope and quota.spec.selects(label_sets(run.metadata.labels, prepared.template))
        if is_selected and (why := misfit(quota.spec, f"{quota.kind} {quota.metadata.name}", prepared.plan.ceilings)):
            raise Rejection(why)


def _policies_for(run: AgentRun, manifests: Manifests) -> dict[str, PolicySpec]:
    return {
        policy.metadata.name or f"number {number}": policy.spec
        for number, policy in enumerate(manifests.policies, 1)
        if _are_together(policy.metadata, run.metadata)
    }


def _template(name: str, field: str, run: AgentRun, manifests: Manifests) -> AgentRunTemplate:
    # The last one, as after `kubectl apply`.
    for template in reversed(manifests.templates):
        if template.metadata.name == name and _are_together(template.metadata, run.metadata):
            return template
    raise Rejection(f"{field}: the files hold no AgentRunTemplate {name}; name its file as well")


def _templates_below(run: AgentRun, manifests: Manifests) -> dict[str, AgentRunTemplate]:
    """All that its descendants may be made from."""
    found: dict[str, AgentRunTemplate] = {}
    names = run.spec.sub_agent_templates
    while names:
        if (name := names.pop()) not in found:
            found[name] = _template(name, "spec.toolServers", run, manifests)
            names += found[name].spec.sub_agent_templates
    return found


def _are_together(one: Metadata, other: Metadata) -> bool:
    """An object with no namespace goes wherever it is applied, so it is taken to share the other's."""
    return len({one.namespace, other.namespace} - {None}) < 2
