"""Fetches what surrounds a run, has it resolved, and makes its pod or says why there is none."""

import logging
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from http import HTTPStatus

import msgspec
from pydantic import ValidationError

from curfew.api.codes import Reason, TemplateKind
from curfew.api.resources.base import API_VERSION
from curfew.api.resources.budget import Budget
from curfew.api.resources.manifest import problems
from curfew.api.resources.policy import PolicySpec
from curfew.api.resources.run import AgentRun, RunSpec, TemplateId
from curfew.api.resources.run_template import AgentRunTemplate, ClusterAgentRunTemplate
from curfew.api.resources.status import QuotaRef
from curfew.api.text import duration_text
from curfew.api.wire.amounts import Ceilings
from curfew.api.wire.plan import Plan, RunLimits
from curfew.api.wire.state import Cause
from curfew.controller import edits
from curfew.controller.chains import claims, succession
from curfew.controller.config import Config
from curfew.controller.facts import Attempt, Facts, RunView
from curfew.controller.fencing import fence_in
from curfew.controller.observe.pod_view import Obstacle
from curfew.controller.pod.annotations import RUN_UID_LABEL, Counted, Edits, PodNotes
from curfew.controller.pod.build import build_pod
from curfew.controller.quotas import reservations
from curfew.controller.status import STARTING
from curfew.controller.tree.child_budgets import wait_for_parent
from curfew.kube import CLUSTER_TEMPLATES, PODS, POLICIES, RUNS, TEMPLATES, ApiError, Json, Kube, KubeError
from curfew.kube.runs import namespace_labels
from curfew.rules.quotas.count import Quota
from curfew.rules.run.causes import deadline_message
from curfew.rules.spec.labels import counted_labels
from curfew.rules.spec.limits import Policies, Rejection
from curfew.rules.spec.resolve import MissingTemplate, Resolved, SelectingQuota, Surroundings, resolve
from curfew.rules.spec.resuming import Link, continued
from curfew.rules.spec.templates import check_raise

log = logging.getLogger(__name__)

# Finds the quotas over the run's namespace.
FindQuotas = Callable[[], Awaitable[list[Quota]]]

_LONGEST_BLIND_WAIT = 3600.0

# The API server forbids these with the code that it uses for a pod it will never take, so only the text tells.
_PASSING_REFUSALS = {
    "exceeded quota": "QuotaExceeded",
    "status unknown for quota": "QuotaExceeded",
    "error looking up service account": "ServiceAccountMissing",
    "not yet ready to handle request": "PodNotCreated",
    "cannot create resource": "PodNotCreated",
}
_LASTING_REFUSALS = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.FORBIDDEN,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
)


async def admit(kube: Kube, config: Config, facts: Facts, find_quotas: FindQuotas, now: datetime) -> Json | Attempt:
    """The new pod, or why there is none. Raises KubeError."""
    try:
        return await _admit(kube, config, facts, find_quotas, now)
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


async def _admit(kube: Kube, config: Config, facts: Facts, find_quotas: FindQuotas, now: datetime) -> Json | Attempt:
    view, ttl, labels = facts.run, None, None
    try:
        run, earlier, link = _manifest(view), None, Link.of(view.status)
        if run.spec.resume_from and not link:
            earlier, link = await succession.read_link(kube, run)
        whole = continued(run, link)
        template = await _own_template(kube, view.namespace, whole.spec)
        ttls = (spec.ttl_after_finished for spec in (whole.spec if link else None, template and template.spec) if spec)
        ttl = next((one for one in ttls if one is not None), None)
        templates = await _templates(kube, view.namespace, whole.spec, template)
        namespace = await namespace_labels(kube, view.namespace) if templates else None
        # A run's quotas are chosen once. A child has none: it spends out of what its parent's have reserved.
        candidates = [] if view.status.quotas or view.parent_name else await find_quotas()
        # While its template is missing, that may yet give it other labels.
        if (labels := view.status.labels) is None and (template or not whole.spec.template_ref):
            specs = {str(one.id): one.spec for one in candidates}
            labels = counted_labels(
                view.labels, whole.spec, link=link, template=template, namespace=namespace, quotas=specs
            )
        selected = [one for one in candidates if one.spec.selects(labels or {})]
        quotas = selected or list(filter(None, facts.quotas))
        around = Surroundings(
            policies=await _policies(kube, config, view.namespace),
            templates=templates,
            namespace=namespace,
            parent=facts.parent.limits if facts.parent else None,
            link=link,
            quotas=[SelectingQuota(str(one.id), one.spec, view.uid in one.status.holds) for one in quotas],
            reserved=reservations.within_reserved(Ceilings(), facts),
            is_queued=bool(selected) or reservations.is_queued(facts),
            prices=config.prices,
            lacks_relay=not config.relay,
            state_key=secrets.token_urlsafe(),
        )
        resolved = resolve(run, around, now)
        if earlier and link:
            await succession.take_over(kube, view, earlier, link)
    except MissingTemplate as template_error:
        missing = Obstacle("WaitingForTemplate", f"the {template_error.template} does not exist yet")
        return replace(_without_limits(missing, view, now), ttl=ttl)
    except ValidationError as error:
        return Attempt(now, Obstacle(Reason.REJECTED, "; ".join(problems(error))), ttl=ttl)
    except Rejection as rejection:
        return Attempt(now, Obstacle(Reason.REJECTED, str(rejection)), ttl=ttl, labels=labels)

    plan, link = resolved.plan, resolved.link
    attempt = partial(Attempt, now, limits=_limits(plan), ttl=ttl, labels=labels)
    if around.is_queued:
        refs = [QuotaRef(kind=quota.id.kind, name=quota.id.name, uid=quota.id.uid) for quota in selected]
        queued, expiry = reservations.obstacle(quotas, plan.ceilings), _queue_expiry(plan, view)
        return attempt(queued, expiry=expiry, quotas=refs or None, link=link, still_waits=_is_still_queued)
    if link and not view.status.chain:
        # The pod is made from what the status has, so that every operator makes the same.
        return attempt(STARTING, link=link, still_waits=_has_no_chain)
    if parent := wait_for_parent(facts):
        return attempt(parent, still_waits=lambda later: wait_for_parent(later) == parent)
    unedited = Edits(accepted=view.asked, seen=view.asked)
    notes = PodNotes(budget=unedited, ttl=ttl, counted=Counted(labels=labels or {}))
    outcome = await _make_pod(kube, config, facts, resolved, notes, now)
    return attempt(outcome) if isinstance(outcome, Obstacle) else outcome


def _is_still_queued(facts: Facts) -> bool:
    """Its quotas can admit it only once its status names them."""
    return not facts.run.status.quotas or reservations.is_queued(facts)


def _has_no_chain(facts: Facts) -> bool:
    return not facts.run.status.chain


async def judge_edit(kube: Kube, config: Config, facts: Facts, spec: Json) -> Edits:
    """By the policies and the template as they are now. Raises KubeError."""
    policies, namespace = Policies({}), facts.run.namespace
    try:
        policies, own = await _policies(kube, config, namespace), RunSpec.model_validate(spec)
        check_raise(own, edits.raises(facts), await _own_template(kube, namespace, own), policies)
    except ValidationError as error:
        return edits.judged(facts, policies, "; ".join(problems(error)))
    except Rejection as rejection:
        return edits.judged(facts, policies, str(rejection))
    return edits.judged(facts, policies, None)


async def exceeds_template(kube: Kube, config: Config, run: RunView, raised: Budget) -> bool:
    """Whether that raise would take `exceedBudget`. Raises KubeError and ValidationError."""
    found = await kube.get(RUNS, run.namespace, run.name)
    if not (found and "templateRef" in found["spec"]):
        return False
    own, policies = RunSpec.model_validate(found["spec"]), await _policies(kube, config, run.namespace)
    try:
        check_raise(own, raised, await _own_template(kube, run.namespace, own), policies)
    except Rejection:
        return True
    return False


async def _template(kube: Kube, namespace: str, wanted: TemplateId) -> AgentRunTemplate | None:
    if wanted.kind is TemplateKind.NAMESPACED:
        found = await kube.get(TEMPLATES, namespace, wanted.name)
        return AgentRunTemplate.model_validate(found) if found else None
    try:
        found = await kube.get(CLUSTER_TEMPLATES, "", wanted.name)
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
        raise Rejection(
            f"{wanted} cannot be read by a release of Curfew that keeps to some namespaces; use an AgentRunTemplate"
        ) from error
    return ClusterAgentRunTemplate.model_validate(found) if found else None


async def _own_template(kube: Kube, namespace: str, spec: RunSpec) -> AgentRunTemplate | None:
    return await _template(kube, namespace, spec.template_ref.id) if spec.template_ref else None


async def _templates(
    kube: Kube, namespace: str, spec: RunSpec, own: AgentRunTemplate | None
) -> dict[TemplateId, AgentRunTemplate]:
    """The run's own, and all that either lists as sub-agents."""
    listed = {*spec.sub_agent_templates, *(own.spec.sub_agent_templates if own else ())}
    found = [*[await _template(kube, namespace, one) for one in sorted(listed)], own]
    return {template.id: template for template in found if template}


async def _policies(kube: Kube, config: Config, namespace: str) -> Policies:
    """Read live: a cache could miss a policy that was applied just before the run."""
    stored = {policy["metadata"]["name"]: policy["spec"] async for policy in kube.list(POLICIES, namespace)}
    return Policies({name: PolicySpec.model_validate(spec) for name, spec in stored.items()}, config.policy)


def _queue_expiry(plan: Plan, run: RunView) -> Cause | None:
    if not (seconds := plan.queue_timeout):
        return None
    message = f"the run's queueTimeout of {duration_text(seconds)} (budget.queueTimeout) is over"
    return Cause(reason=Reason.DEADLINE_EXCEEDED, message=message, time=run.created + timedelta(seconds=seconds))


async def _make_pod(
    kube: Kube, config: Config, facts: Facts, resolved: Resolved, notes: PodNotes, now: datetime
) -> Json | Obstacle:
    namespace, run, plan = facts.run.namespace, resolved.run, resolved.plan
    if plan.deadline <= now:
        late = Obstacle("NotAdmitted", "the operator did not get to the run in time")
        return facts.attempt.obstacle if facts.attempt else late
    relay = await fence_in(kube, config, run.spec, plan) if run.spec.network else None
    if isinstance(relay, Obstacle):
        return relay
    try:
        if resolved.link and (obstacle := await claims.hold(kube, facts.run, resolved.link, run.spec)):
            return obstacle
    except ApiError as error:
        if error.is_outdated:
            raise
        return obstacle_in(error, "spec.workspace: the claim")
    try:
        pod = build_pod(run, facts.run.pod_name, plan, config.gateway, now, resolved.link, relay)
        pod["metadata"]["annotations"] |= notes.annotations()
        return await kube.create(PODS, namespace, pod, strict=True)
    except ApiError as error:
        # Another operator made it, or this one did and missed the answer.
        made = await kube.get(PODS, namespace, facts.run.pod_name) if error.reason == "AlreadyExists" else None
        if made and made["metadata"].get("labels", {}).get(RUN_UID_LABEL) == facts.run.uid:
            return made
        return obstacle_in(error)


def obstacle_in(error: ApiError, what: str = "spec.template: the pod") -> Obstacle:
    for text, reason in _PASSING_REFUSALS.items():
        if error.status == HTTPStatus.FORBIDDEN and text in str(error):
            return Obstacle(reason, str(error))
    if error.status in _LASTING_REFUSALS:
        return Obstacle(Reason.REJECTED, f"{what} was refused: {error}")
    return Obstacle("PodNotCreated", str(error))


def _limits(plan: Plan) -> RunLimits:
    return msgspec.convert(plan, RunLimits, from_attributes=True)


def _manifest(run: RunView) -> AgentRun:
    assert run.spec
    metadata = {"namespace": run.namespace, "name": run.name, "uid": run.uid, "creationTimestamp": run.created}
    spec = msgspec.json.decode(run.spec)
    return AgentRun.model_validate({"apiVersion": API_VERSION, "kind": "AgentRun", "metadata": metadata, "spec": spec})
