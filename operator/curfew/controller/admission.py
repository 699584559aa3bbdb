"""Resolves a run's template, limits and quotas and makes its pod, or says why there is none."""

import logging
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import datetime, timedelta
from http import HTTPStatus

import msgspec
from pydantic import ValidationError

from curfew.api.codes import Reason
from curfew.api.resources.base import API_VERSION
from curfew.api.resources.manifest import problems
from curfew.api.resources.policy import PolicySpec
from curfew.api.resources.run import AgentRun, RunSpec
from curfew.api.resources.run_template import AgentRunTemplate
from curfew.api.resources.status import QuotaRef
from curfew.api.text import duration_text
from curfew.api.wire.amounts import COST
from curfew.api.wire.base import encode
from curfew.api.wire.orders import BUDGET_ANNOTATION
from curfew.api.wire.plan import MAX_PLAN_BYTES, Parent, Plan, PricePlan
from curfew.api.wire.state import Cause
from curfew.controller import edits
from curfew.controller.config import Config
from curfew.controller.facts import Attempt, Facts, RunView
from curfew.controller.observe.pod_view import Obstacle, RunLimits
from curfew.controller.pod.annotations import RUN_UID_LABEL, TTL_ANNOTATION, Edits
from curfew.controller.pod.build import build_pod
from curfew.controller.quotas import reservations
from curfew.controller.tree import child_budgets
from curfew.kube import PODS, POLICIES, TEMPLATES, ApiError, Json, Kube, KubeError
from curfew.rules.quotas.count import Quota
from curfew.rules.run.causes import deadline_message
from curfew.rules.run.trees import check_fit
from curfew.rules.spec.allow import apply_allowlists
from curfew.rules.spec.limits import Limits, Policies, Rejection, resolve_limits
from curfew.rules.spec.planning import make_plan
from curfew.rules.spec.templates import check_raise, label_sets, tool_descriptions, with_template

log = logging.getLogger(__name__)

# Finds the quotas that select the run, by any of some sets of labels.
Selecting = Callable[[list[dict[str, str]]], Awaitable[list[Quota]]]

_LONGEST_BLIND_WAIT = 3600.0

# The API server forbids these with the code that it uses for a pod it will never take, so only the text tells.
_PASSING_REFUSALS = {
    "exceeded quota": "QuotaExceeded",
    "status unknown for quota": "QuotaExceeded",
    "error looking up service account": "ServiceAccountMissing",
    "not yet ready to handle request": "PodNotCreated",
    'cannot create resource "pods"': "PodNotCreated",
}
_LASTING_REFUSALS = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.FORBIDDEN,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
)


class _MissingTemplate(Exception):
    pass


async def admit(kube: Kube, config: Config, facts: Facts, selecting: Selecting, now: datetime) -> Json | Attempt:
    """The new pod, or why there is none. Raises KubeError."""
    try:
        return await _admit(kube, config, facts, selecting, now)
    except KubeError:
        raise
    except Exception as error:
        log.exception("%s/%s: no pod could be built", facts.run.namespace, facts.run.name)
        message = f"a bug in Curfew kept it from making the pod ({type(error).__name__}); see the operator's log"
        return _without_limits(Obstacle("OperatorFailed", message), facts.run, now)


def _without_limits(obstacle: Obstacle, run: RunView, now: datetime) -> Attempt:
    """For a run whose limits are not known. It waits for as long as its own timeout, if it has one."""
    seconds = run.timeout or _LONGEST_BLIND_WAIT
    message = deadline_message(seconds) if run.timeout else f"the run has waited for {duration_text(seconds)}"
    expiry = Cause(reason=Reason.DEADLINE_EXCEEDED, message=message, time=run.created + timedelta(seconds=seconds))
    return Attempt(now, obstacle, expiry=expiry)


async def _admit(kube: Kube, config: Config, facts: Facts, selecting: Selecting, now: datetime) -> Json | Attempt:
    view = facts.run
    template, ttl = None, None
    try:
        policies = await _policies(kube, config, view.namespace)
        run = _manifest(view)
        if ref := run.spec.template_ref:
            template = await _template(kube, view.namespace, ref.name)
            ttl = template.spec.ttl_after_finished
            run = with_template(run, template, policies)
        limits = resolve_limits(run.spec, policies)
        listed = [await _template(kube, view.namespace, name) for name in run.spec.sub_agent_templates]
        plan = _plan(run, limits, policies, listed, config, facts)
    except _MissingTemplate as name:
        missing = Obstacle("WaitingForTemplate", f"the AgentRunTemplate {name} does not exist yet")
        return replace(_without_limits(missing, view, now), ttl=ttl)
    except ValidationError as error:
        return Attempt(now, Obstacle(Reason.REJECTED, "; ".join(problems(error))), ttl=ttl)
    except Rejection as rejection:
        return Attempt(now, Obstacle(Reason.REJECTED, str(rejection)), ttl=ttl)

    # A child spends out of its parent's hold.
    selected = [] if view.status.quotas or view.parent_name else await selecting(label_sets(view.labels, template))
    if selected or view.status.quotas:
        queued = _obey_quotas(plan, limits.budget.queue_timeout, facts, selected, now)
        if queued:
            return replace(queued, ttl=ttl)
    outcome = await _make_pod(kube, config, facts, run, plan, ttl, now)
    return Attempt(now, outcome, _limits(plan), ttl=ttl) if isinstance(outcome, Obstacle) else outcome


async def judge_edit(kube: Kube, config: Config, facts: Facts, spec: Json) -> Edits:
    """By the policies and the template as they are now. Raises KubeError."""
    policies, namespace = Policies({}), facts.run.namespace
    try:
        policies, own = await _policies(kube, config, namespace), RunSpec.model_validate(spec)
        found = await kube.get(TEMPLATES, namespace, own.template_ref.name) if own.template_ref else None
        check_raise(own, edits.raises(facts), AgentRunTemplate.model_validate(found) if found else None, policies)
    except ValidationError as error:
        return edits.judged(facts, policies, "; ".join(problems(error)))
    except Rejection as rejection:
        return edits.judged(facts, policies, str(rejection))
    return edits.judged(facts, policies, None)


async def _template(kube: Kube, namespace: str, name: str) -> AgentRunTemplate:
    if not (found := await kube.get(TEMPLATES, namespace, name)):
        raise _MissingTemplate(name)
    return AgentRunTemplate.model_validate(found)


async def _policies(kube: Kube, config: Config, namespace: str) -> Policies:
    """Read live: a cache could miss a policy that was applied just before the run."""
    stored = {policy["metadata"]["name"]: policy["spec"] async for policy in kube.list(POLICIES, namespace)}
    return Policies({name: PolicySpec.model_validate(spec) for name, spec in stored.items()}, config.policy)


def _obey_quotas(
    plan: Plan, patience: float | None, facts: Facts, selected: list[Quota], now: datetime
) -> Attempt | None:
    """Fits the plan to the run's holds, or says that it must wait for them. `selected` are not recorded yet."""
    quotas, created = selected or list(filter(None, facts.quotas)), facts.run.created
    is_queued, expiry = bool(selected) or reservations.is_queued(facts), None
    if patience:
        message = f"the run's queueTimeout of {duration_text(patience)} (budget.queueTimeout) is over"
        expiry = Cause(reason=Reason.DEADLINE_EXCEEDED, message=message, time=created + timedelta(seconds=patience))
        plan.deadline += (expiry.time if is_queued else min(now.replace(microsecond=0), expiry.time)) - created
    plan.ceilings = reservations.within_holds(plan.ceilings, facts)
    plan.has_price_floor = any(dimension is COST for quota in quotas for _, dimension, _ in quota.spec.caps())
    if not is_queued:
        return None
    refs = [QuotaRef(kind=quota.id.kind, name=quota.id.name, uid=quota.id.uid) for quota in selected]
    return Attempt(now, reservations.obstacle(quotas), _limits(plan), expiry, refs or None)


async def _make_pod(
    kube: Kube, config: Config, facts: Facts, run: AgentRun, plan: Plan, ttl: float | None, now: datetime
) -> Json | Obstacle:
    namespace = facts.run.namespace
    if obstacle := child_budgets.wait_for_parent(facts):
        return obstacle
    if plan.deadline <= now:
        late = Obstacle("NotAdmitted", "the operator did not get to the run in time")
        return facts.attempt.obstacle if facts.attempt else late
    try:
        pod = build_pod(run, facts.run.pod_name, plan, config.gateway, now)
        unedited = Edits(accepted=facts.run.asked, seen=facts.run.asked)
        pod["metadata"]["annotations"][BUDGET_ANNOTATION] = encode(unedited).decode()
        if ttl is not None:
            pod["metadata"]["annotations"][TTL_ANNOTATION] = str(ttl)
        return await kube.create(PODS, namespace, pod, strict=True)
    except Rejection as rejection:
        return Obstacle(Reason.REJECTED, str(rejection))
    except ApiError as error:
        # Another operator made it, or this one did and missed the answer.
        made = await kube.get(PODS, namespace, facts.run.pod_name) if error.reason == "AlreadyExists" else None
        if made and made["metadata"].get("labels", {}).get(RUN_UID_LABEL) == facts.run.uid:
            return made
        return obstacle_in(error)


def obstacle_in(error: ApiError) -> Obstacle:
    for text, reason in _PASSING_REFUSALS.items():
        if error.status == HTTPStatus.FORBIDDEN and text in str(error):
            return Obstacle(reason, str(error))
    if error.status in _LASTING_REFUSALS:
        return Obstacle(Reason.REJECTED, f"spec.template: the pod was refused: {error}")
    return Obstacle("PodNotCreated", str(error))


def _plan(
    run: AgentRun, limits: Limits, policies: Policies, listed: list[AgentRunTemplate], config: Config, facts: Facts
) -> Plan:
    """Raises Rejection."""
    created = facts.run.created
    deadline = created + timedelta(seconds=limits.budget_limits["timeout"].value)
    if facts.parent and (above := facts.parent.limits):
        parent = Parent(name=facts.parent.run.name, uid=facts.parent.run.uid)
        check_fit(limits, above.ceilings, parent.name)
        plan = make_plan(run, limits, min(deadline, above.deadline), in_pod=True, parent=parent)
        plan.timeout, plan.has_price_floor = (
            max((plan.deadline - created).total_seconds(), 0.001),
            above.has_price_floor,
        )
        plan.max_timeout = max(
            min(plan.max_timeout or 0, (above.last_deadline - created).total_seconds()), plan.timeout
        )
    else:
        plan = make_plan(run, limits, deadline, in_pod=True)
    plan.cluster_prices = [PricePlan(**dict(price)) for price in config.prices]
    plan.templates, plan.state_key = tool_descriptions(listed), secrets.token_urlsafe()
    apply_allowlists(plan, policies)
    if len(encode(plan)) > MAX_PLAN_BYTES:
        raise Rejection("spec.toolServers: with prices, allowed models and descriptions they are too large")
    return plan


def _limits(plan: Plan) -> RunLimits:
    return msgspec.convert(plan, RunLimits, from_attributes=True)


def _manifest(run: RunView) -> AgentRun:
    assert run.spec
    metadata = {"namespace": run.namespace, "name": run.name, "uid": run.uid}
    spec = msgspec.json.decode(run.spec)
    return AgentRun.model_validate({"apiVersion": API_VERSION, "kind": "AgentRun", "metadata": metadata, "spec": spec})
