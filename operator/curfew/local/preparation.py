"""Finds in the files what surrounds a run, as the controller does in a cluster, and has it resolved."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import uuid4

from curfew.api.resources.manifest import Manifests
from curfew.api.resources.quota import ClusterQuotaSpec, QuotaSpec
from curfew.api.resources.run import AgentRun, Metadata, SharedSpec, TemplateId
from curfew.api.wire.sub_agents import Request
from curfew.local.pod_fields import check_pod_fields
from curfew.rules.run.trees import MAX_LEVELS, TOO_DEEP, sub_agent_run
from curfew.rules.spec.labels import counted_labels
from curfew.rules.spec.limits import Policies, Rejection
from curfew.rules.spec.resolve import Laptop, Resolved, SelectingQuota, Surroundings, resolve
from curfew.rules.spec.resuming import Link, continued

# The API server cuts a `generateName` here, and adds five characters.
_LONGEST_PREFIX = 58
_NO_LAPTOP = Laptop()


@dataclass(frozen=True)
class Tree:
    """What a root and its sub-agents share."""

    manifests: Manifests
    # The root's, and those of the templates that it may come to start.
    specs: list[SharedSpec]
    in_pod: bool
    laptop: Laptop


@dataclass(frozen=True)
class Prepared(Resolved):
    written: AgentRun
    labels: dict[str, str]
    policies: Policies
    quotas: Sequence[SelectingQuota]
    tree: Tree
    level: int


def prepare(
    run: AgentRun,
    manifests: Manifests,
    now: datetime,
    parent: Prepared | None = None,
    *,
    in_pod: bool = False,
    is_command_given: bool = False,
    laptop: Laptop = _NO_LAPTOP,
    link: Link | None = None,
) -> Prepared:
    """With `in_pod`, as a cluster would have it. Raises Rejection."""
    # Of two with one name the last counts, as after `kubectl apply`.
    namespace = run.metadata.namespace
    templates = {one.id: one for one in manifests.templates if _are_together(one.metadata, namespace)}
    whole, quotas = continued(run, link).spec, {} if run.spec.parent_ref else _quotas_over(manifests, namespace)
    template = templates.get(whole.template_ref.id) if whole.template_ref else None
    labels = counted_labels(run.metadata.labels, whole, link=link, template=template, namespace=None, quotas=quotas)
    around = Surroundings(
        policies=policies_for(manifests, namespace),
        templates=templates,
        parent=parent.plan if parent else None,
        link=link,
        quotas=[SelectingQuota(name, spec) for name, spec in quotas.items() if spec.selects(labels)],
        in_pod=in_pod,
        is_command_given=is_command_given,
        laptop=laptop,
        state_key=secrets.token_urlsafe(),
    )
    resolved = resolve(_as_created(run, now), around, now)
    # In a cluster the API server does this.
    check_pod_fields(resolved.run.spec)
    tree = parent.tree if parent else Tree(manifests, _specs_of_the_tree(resolved.run.spec, around), in_pod, laptop)
    return Prepared(
        **vars(resolved),
        written=run,
        labels=labels,
        policies=around.policies,
        quotas=around.quotas,
        tree=tree,
        level=parent.level + 1 if parent else 1,
    )


def policies_for(manifests: Manifests, namespace: str | None) -> Policies:
    named = {
        policy.metadata.name or f"number {number}": policy.spec
        for number, policy in enumerate(manifests.policies, 1)
        if _are_together(policy.metadata, namespace)
    }
    return Policies(named)


def prepare_sub_agent(parent: Prepared, number: int, request: Request, now: datetime) -> Prepared:
    """Raises Rejection."""
    if parent.level >= MAX_LEVELS:
        raise Rejection(TOO_DEEP)
    run = sub_agent_run(parent.plan, parent.run.metadata.namespace, number, request)
    return prepare(run, parent.tree.manifests, now, parent, in_pod=parent.tree.in_pod, laptop=parent.tree.laptop)


def _as_created(run: AgentRun, now: datetime) -> AgentRun:
    """With what the API server would fill in."""
    uid = str(uuid4())
    name = run.metadata.name or str(run.metadata.generate_name)[:_LONGEST_PREFIX] + uid[:5]
    metadata = run.metadata.model_copy(update={"name": name, "uid": uid, "creation_timestamp": now})
    return run.model_copy(update={"metadata": metadata})


def _quotas_over(manifests: Manifests, namespace: str | None) -> dict[str, QuotaSpec]:
    """A namespace's labels are not known here, so a quota that asks for them selects nothing."""
    named = {
        f"{one.kind} {one.metadata.name}": one.spec
        for one in manifests.quotas
        if _are_together(one.metadata, namespace)
    }
    return {
        name: spec
        for name, spec in named.items()
        if not (isinstance(spec, ClusterQuotaSpec) and spec.namespace_selector)
    }


def _specs_of_the_tree(root: SharedSpec, around: Surroundings) -> list[SharedSpec]:
    found: dict[TemplateId, SharedSpec] = {}
    names = root.sub_agent_templates
    while names:
        if (name := names.pop()) not in found:
            found[name] = around.template(name, "spec.toolServers").spec
            names += found[name].sub_agent_templates
    return [root, *found.values()]


def _are_together(other: Metadata, namespace: str | None) -> bool:
    """An object with no namespace goes wherever it is applied, so it is taken to share the run's."""
    return len({other.namespace, namespace} - {None}) < 2
