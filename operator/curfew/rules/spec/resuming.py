"""What a run with `resumeFrom` takes from the earlier run, and when it may not.

The earlier run is read once, by `link_to`. All that is taken goes into the new run's status, so the earlier one may be
deleted from then on.
"""

from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import ValidationError

from curfew.api.codes import ActionKind, SideEffect
from curfew.api.resources.base import API_VERSION
from curfew.api.resources.budget import Budget
from curfew.api.resources.manifest import problems_in_spec
from curfew.api.resources.run import AgentRun, RunSpec, TemplateRef
from curfew.api.resources.run_template import AgentRunTemplate
from curfew.api.resources.status import Chain, EarlierCall, Inherited, Previous, RunStatus, WorkspaceStatus
from curfew.api.resources.workspace import ResumeFrom
from curfew.api.wire.amounts import Ceilings
from curfew.api.wire.orders import STOP_ANNOTATION
from curfew.api.wire.plan import Parent, ResumePlan
from curfew.api.wire.state import MAX_UNRESOLVED_CALLS
from curfew.rules.run import chains
from curfew.rules.run.actions import resolutions
from curfew.rules.run.conclusion import is_confirmed
from curfew.rules.run.next_commands import FLAGS
from curfew.rules.spec.limits import Rejection
from curfew.rules.spec.templates import USERS_FIELDS, may_exceed, merged

# Argo CD would take a run with one of these for its own, and prune it.
_TRACKING_LABELS = ("app.kubernetes.io/instance", "argocd.argoproj.io/instance")
# For a command such as `git diff`, after a run that left no time.
_TIME_TO_LOOK = 300.0


class CannotResume(Rejection):
    def __init__(self, name: str, why: str) -> None:
        super().__init__(f"spec.resumeFrom: {name} {why}")
        self.sentence = f"{name} {why}"


@dataclass(frozen=True)
class Link:
    """A run's place in its chain, as its status has it."""

    workspace: WorkspaceStatus
    chain: Chain
    inherited: Inherited | None = None

    @classmethod
    def of(cls, status: RunStatus) -> Self | None:
        return cls(status.workspace, status.chain, status.inherited) if status.workspace and status.chain else None

    def put_in(self, status: RunStatus) -> RunStatus:
        return status.model_copy(update=vars(self))


@dataclass(frozen=True, kw_only=True)
class Resumption:
    """What a person or the operator asks for."""

    budget: Budget = field(default_factory=Budget)
    input: str | None = None
    command: list[str] | None = None
    force: bool = False
    exceeds_template: bool = False
    after_disruption: bool = False

    def of(self, earlier: AgentRun, name: str | None = None) -> dict[str, Any]:
        """The new run's manifest. Raises Rejection."""
        status, metadata = earlier.status or RunStatus(), earlier.metadata
        assert metadata.name and metadata.uid
        chain, passed_on = _chain_of(earlier), _passed_on(earlier)
        source = ResumeFrom(
            name=metadata.name, force=self.force, command=self.command, afterDisruption=self.after_disruption
        )
        spec = {"resumeFrom": source.model_dump(exclude_defaults=True), "input": self.input}
        # With it the admission policy can see that the verb `use` is enough.
        if (ref := passed_on.spec.get("templateRef")) and _only_uses_template(passed_on.spec):
            spec["templateRef"] = ref | ({"exceedBudget": True} if self.exceeds_template else {})
            if self.command and "container" in passed_on.spec:
                spec["container"] = {}
        spec["budget"] = self.budget.as_json() or None
        waiting = status.resumed_by.name if status.resumed_by and not status.resumed_by.uid else None
        return {
            "apiVersion": API_VERSION,
            "kind": "AgentRun",
            "metadata": {
                "name": name or waiting or chains.successor_name(chain.first, chain.runs + 1, metadata.uid),
                "namespace": metadata.namespace,
                "labels": {key: value for key, value in metadata.labels.items() if key not in _TRACKING_LABELS},
            },
            "spec": {key: value for key, value in spec.items() if value is not None},
        }


def link_to(earlier: AgentRun, run: AgentRun, successor: RunStatus | None) -> Link:
    """`successor` is the status of the run that the earlier one names as such, if that exists. Raises Rejection."""
    name, status, source = str(earlier.metadata.name), earlier.status or RunStatus(), run.spec.resume_from
    assert source and earlier.metadata.uid
    chain, passed_on = _chain_of(earlier), _passed_on(earlier)
    _check_rights(name, run.spec, passed_on.spec)
    if (taken := status.resumed_by) and not _may_follow(taken.name, taken.uid, run, successor):
        whereabouts = "resume that one" if successor or not taken.uid else "that run is gone"
        raise CannotResume(name, f"is already resumed by {taken.name}; {whereabouts}")
    if not (is_confirmed(status) or source.force):
        raise CannotResume(
            name, "may still be running, since its teardown was not seen; make sure that it is not, and give --force"
        )
    if source.after_disruption and STOP_ANNOTATION in earlier.metadata.annotations:
        raise CannotResume(name, "was stopped, so only a person resumes it")
    assert status.workspace
    own = (EarlierCall(run=name, **call.as_json()) for call in status.unresolved_calls or ())
    writes = [*(call for call in own if call.side_effect != SideEffect.NONE), *chain.unresolved_calls]
    lacking = [field for field in chains.spent_limits(status) if field not in (run.spec.budget or Budget()).editable]
    if lacking and not source.command:
        fields, flags = " and ".join(lacking), " and ".join(FLAGS[field] for field in lacking)
        raise CannotResume(name, f"has spent its {fields}; give the new run more, with {flags} or in spec.budget")
    only_looked = chains.has_own_command(status)
    sizes: dict[str, Any] = {field: size for field, size in chains.full_sizes(status).items() if field in lacking}
    previous = Previous(
        name=name,
        uid=earlier.metadata.uid,
        ending=chain.previous.ending if chain.previous and only_looked else chains.ending_sentence(name, status),
        usage=chain.usage,
        budget=_default_budget(status, has_time="timeout" not in chains.spent_limits(status)),
        resolved=list(resolutions(status.actions).values()) or None,
        unrenewed=Budget.model_construct(**sizes) if source.command else None,
        deadline=status.deadline if source.after_disruption else None,
    )
    next_chain = Chain(
        first=chain.first,
        first_uid=chain.first_uid,
        runs=chain.runs + 1,
        usage=chain.usage,
        previous=previous,
        unresolved_calls=writes[:MAX_UNRESOLVED_CALLS],
        resumes_left=max(0, (chain.resumes_left or 0) - 1) if source.after_disruption else None,
    )
    return Link(status.workspace, next_chain, passed_on)


def continued(run: AgentRun, link: Link | None, template: AgentRunTemplate | None = None) -> AgentRun:
    """The run with what it takes from the earlier one. With its `template`, that is no more than this allows."""
    if not (source := run.spec.resume_from):
        return run
    if not (link and link.inherited and link.chain.previous):
        raise CannotResume(source.name, "is not in the files; resume it with `curfew resume`")
    own = run.spec.as_written()
    spec = _validated(merged(link.inherited.spec, own) | {"budget": None})
    shared, left = (template and template.spec.budget) or Budget(), link.chain.previous.budget
    if template and not may_exceed(spec):
        left = left.with_ceilings(Ceilings.of(left).within(shared))
        left = left.model_copy(update={"timeout": min(filter(None, (left.timeout, shared.timeout)))})
    taken = link.inherited.spec.get("budget", {}) | left.as_json()
    budget = _fitted(taken, shared, (run.spec.budget and run.spec.budget.timeout) or left.timeout) | own.get(
        "budget", {}
    )
    return run.model_copy(update={"spec": _validated(spec.as_written() | {"budget": budget})})


def _fitted(taken: dict[str, Any], shared: Budget, timeout: float | None) -> dict[str, Any]:
    """The first run's `wrapUp` and `maxTimeout` were written for another timeout."""
    assert timeout
    budget = Budget.model_validate(taken)
    if ((shared.wrap_up if budget.wrap_up is None else budget.wrap_up) or 0) >= timeout:
        budget.wrap_up = timeout / 2
    if budget.max_timeout and budget.max_timeout < timeout:
        budget.max_timeout = None
    return budget.as_json()


def as_it_starts(run: AgentRun, link: Link | None, template: AgentRunTemplate | None) -> AgentRun:
    """For a run that is merged with its template: with its own command, or else the task that its agent knows."""
    if not ((source := run.spec.resume_from) and link and link.inherited):
        return run
    spec = run.spec.as_written()
    if source.command:
        spec["template"]["spec"]["containers"][0] |= {"command": source.command, "args": []}
    elif run.spec.agent and run.spec.agent.preset:
        # The new input is the conversation's next message, and the command stays as it was.
        spec["input"] = link.inherited.spec.get("input", template.spec.input if template else None)
    return run.model_copy(update={"spec": _validated(spec)})


def plan_resume(spec: RunSpec, link: Link | None) -> ResumePlan | None:
    """`spec` is the run's own."""
    if not (spec.resume_from and link and (previous := link.chain.previous)):
        return None
    lines = [f"Curfew: you are going on with earlier work, whose files are kept. The run {previous.ending}."]
    if calls := link.chain.unresolved_calls:
        lines.append("These calls were cut before their results came. Find out what each did before you repeat it:")
    for call in calls:
        effect = "it did take effect" if call.side_effect == SideEffect.APPLIED else "it may have taken effect"
        lines.append(f"- {call.tool or call.target} (call {call.call} of {call.run}): {effect}")
    resolved = {one.call: one.action is ActionKind.APPLIED for one in previous.resolved or () if one.call}
    for number, is_applied in list(resolved.items())[-MAX_UNRESOLVED_CALLS:]:
        effect = "did take effect" if is_applied else "changed nothing"
        lines.append(f"Call {number} of {previous.name} was cut, and a person has found that it {effect}.")
    return ResumePlan(
        previous=previous.name,
        resolutions=resolved,
        first=Parent(name=link.chain.first, uid=link.chain.first_uid),
        notice="\n".join(lines),
        input=spec.input,
        has_own_command=bool(spec.resume_from.command),
        is_forced=spec.resume_from.force,
    )


def _chain_of(earlier: AgentRun) -> Chain:
    """Raises CannotResume."""
    name, status = str(earlier.metadata.name), earlier.status or RunStatus()
    if not status.phase.is_final:
        raise CannotResume(name, f"is still {status.phase}; stop it first, or give it more with `curfew extend`")
    if earlier.spec.parent_ref or status.parent_uid:
        raise CannotResume(name, "is a child run, which spends out of its parent's budget; resume its parent")
    if not status.chain and (source := earlier.spec.resume_from):
        raise CannotResume(name, f"never took over from {source.name}; resume that one")
    if not status.chain and not earlier.spec.workspace:
        raise CannotResume(name, "has no workspace, so its files went with its pod; give the next run a spec.workspace")
    if not (status.chain and chains.has_work(status)):
        raise CannotResume(name, "never started, so there is nothing to go on from; start it anew")
    return status.chain


def _passed_on(earlier: AgentRun) -> Inherited:
    own, inherited = earlier.spec.as_written(), (earlier.status and earlier.status.inherited) or Inherited()
    if own.pop("resumeFrom", None):
        own.pop("input", None)
    own.get("templateRef", {}).pop("exceedBudget", None)
    counted = earlier.status.labels if earlier.status else None
    labels = earlier.metadata.labels | inherited.labels if counted is None else counted
    return Inherited(labels=labels, spec=merged(inherited.spec, own))


def _only_uses_template(spec: dict[str, Any]) -> bool:
    return spec.keys() <= USERS_FIELDS


def _check_rights(name: str, spec: RunSpec, inherited: dict[str, Any]) -> None:
    """An admission policy cannot read the earlier run, so this half of the verb `use` is checked here."""
    if not (ref := spec.template_ref):
        return
    if "templateRef" not in inherited or ref.id != TemplateRef.model_validate(inherited["templateRef"]).id:
        raise CannotResume(name, f"is not a run of the {ref.id}")
    # Beside a `container`, a command needs no more than that does: a template that is open.
    has_any_command = spec.resume_from and spec.resume_from.command and not spec.container
    if not (_only_uses_template(inherited) or may_exceed(spec) or has_any_command):
        raise CannotResume(
            name,
            f"sets more than its template ({', '.join(sorted(inherited.keys() - USERS_FIELDS))}), so resuming it takes "
            "the right to create pods; leave out spec.templateRef",
        )


def _may_follow(name: str, uid: str | None, run: AgentRun, successor: RunStatus | None) -> bool:
    """One that ended before it had taken anything over does not count."""
    is_this_run = uid == run.metadata.uid if uid else name == run.metadata.name
    return is_this_run or bool(successor and successor.phase.is_final and not successor.chain)


def _default_budget(status: RunStatus, *, has_time: bool) -> Budget:
    left, whole_time = chains.left_by(status), chains.full_sizes(status)["timeout"]
    timeout = left.timeout if has_time else min(float(whole_time), _TIME_TO_LOOK)
    return Budget.model_construct(timeout=timeout).with_ceilings(Ceilings.of(left))


def _validated(spec: dict[str, Any]) -> RunSpec:
    try:
        return RunSpec.model_validate(spec)
    except ValidationError as error:
        raise Rejection(f"{problems_in_spec(error)} (once merged with the run that it resumes)") from error
