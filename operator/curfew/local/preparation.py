"""What the controller does on admitting a run, done from files."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import uuid4

from curfew.api.manifest import Manifests
from curfew.api.plan import Plan
from curfew.api.policy import PolicySpec
from curfew.api.run import AgentRun
from curfew.rules.limits import Limits, Policies, resolve_limits
from curfew.rules.planning import make_plan


@dataclass(frozen=True)
class Prepared:
    run: AgentRun
    limits: Limits
    plan: Plan


def prepare(run: AgentRun, manifests: Manifests, now: datetime) -> Prepared:
    """Raises Rejection."""
    uid = str(uuid4())
    name = run.metadata.name or f"{run.metadata.generate_name}{uid[:5]}"
    run = run.model_copy(update={"metadata": run.metadata.model_copy(update={"name": name, "uid": uid})})
    limits = resolve_limits(run.spec, Policies(_policies_for(run, manifests)))
    deadline = now + timedelta(seconds=limits.budget_limits["timeout"].value)
    return Prepared(run, limits, make_plan(run, limits, deadline, in_pod=False))


def _policies_for(run: AgentRun, manifests: Manifests) -> dict[str, PolicySpec]:
    """An object with no namespace goes wherever it is applied, so it is taken to share the other's."""
    return {
        policy.metadata.name or f"number {number}": policy.spec
        for number, policy in enumerate(manifests.policies, 1)
        if len({policy.metadata.namespace, run.metadata.namespace} - {None}) < 2
    }
