"""Merges a run with its AgentRunTemplate: the run's own fields win, and lists merge by name."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from pydantic import ValidationError

from curfew.api.resources.budget import Budget
from curfew.api.resources.manifest import problems_in_spec
from curfew.api.resources.run import AgentRun, RunSpec, SharedSpec
from curfew.api.resources.run_template import AgentRunTemplate
from curfew.rules.spec.limits import WRITTEN, Limit, Policies, Rejection
from curfew.rules.spec.own_container import with_own_container

# What a run may set with only the verb `use` on its template. The chart's admission policy has the same list.
USERS_FIELDS = frozenset({"templateRef", "input", "ttlAfterFinished", "budget", "container", "resumeFrom"})
# A sub-agent has no more than these either, and its budget comes from a model.
_FIELDS_WITHIN_TEMPLATE = USERS_FIELDS | {"parentRef"}

# Lists whose items go by another field than `name`.
_KEYS = {"prices": "model", "volumeMounts": "mountPath"}
# Each of their items is one of several kinds, which a mix of two would not be.
_REPLACED_WHOLE = ("env", "headers", "volumes")
# In these the first glob that matches wins.
_OWN_FIRST = ("tools", "prices")


def with_template(run: AgentRun, template: AgentRunTemplate, policies: Policies) -> AgentRun:
    """Raises Rejection."""
    source, shared = str(template.id), _shared(template)
    if "template" not in shared and not (run.spec.has_pod or run.spec.container):
        raise Rejection(f"spec.template: is required, since {source} has none")
    if not may_exceed(run.spec):
        _keep_within(run.spec.budget or Budget(), template.spec.budget or Budget(), source, policies)
    whole = merged(shared, run.spec.as_written())
    if run.spec.container:
        whole["template"] = with_own_container(whole.get("template"), run.spec.container, template)
    try:
        spec = RunSpec.model_validate(whole)
    except ValidationError as error:
        raise Rejection(f"{problems_in_spec(error)} (once merged with {source})") from error
    return run.model_copy(update={"spec": spec})


def check_raise(spec: RunSpec, raised: Budget, template: AgentRunTemplate | None, policies: Policies) -> None:
    """Raises Rejection. How far time may go was settled with `maxTimeout`."""
    counted = raised.model_copy(update={"timeout": None})
    if not spec.template_ref or may_exceed(spec) or not counted.as_json():
        return
    if not template:
        raise Rejection(f"spec.budget: a raise must be within the {spec.template_ref.id}, which is gone")
    _keep_within(counted, template.spec.budget or Budget(), str(template.id), policies)


def tool_description(template: AgentRunTemplate) -> str:
    return template.spec.description or f"Gives a task to the agent {template.metadata.name}."


def origins(own: RunSpec, template: AgentRunTemplate) -> dict[str, str]:
    """Where each part of the merged spec comes from, by a path such as `toolServers[crm].timeout`."""
    fields = {name: value for name, value in own.as_written().items() if name != "templateRef"}
    paths = _origins(_shared(template), fields, "", "spec")
    return {path.removeprefix("."): WRITTEN if is_own else str(template.id) for path, is_own in paths}


def may_exceed(spec: RunSpec) -> bool:
    assert spec.template_ref
    return spec.template_ref.exceed_budget or not spec.as_written().keys() <= _FIELDS_WITHIN_TEMPLATE


def _keep_within(own: Budget, shared: Budget, source: str, policies: Policies) -> None:
    """An admission policy cannot read the template, so this half of the verb `use` is checked here."""
    for name, info in Budget.model_fields.items():
        field, value, most = f"spec.budget.{info.alias}", getattr(own, name), Limit(getattr(shared, name), source)
        if most.value is None and name == "max_timeout":
            most = Limit(shared.timeout, source) if shared.timeout else policies.resolve("timeout", None, field)
        elif most.value is None:
            most = policies.resolve(name, None, field)
        if value is None or most.value is None or value == most.value:
            continue
        if not isinstance(value, int | float | Decimal) or value > most.value:
            raise Rejection(
                f"{field}: {Limit(value, WRITTEN)} is not within the {most} of {most.source}; write less, or set "
                "spec.templateRef.exceedBudget, which takes the right to create pods"
            )


def _shared(template: AgentRunTemplate) -> dict[str, Any]:
    fields = {info.alias for info in SharedSpec.model_fields.values()}
    return {name: value for name, value in template.spec.as_written().items() if name in fields}


def merged(shared: Any, own: Any, field: str = "spec") -> Any:
    if isinstance(shared, dict) and isinstance(own, dict):
        return shared | {name: merged(shared.get(name), value, name) for name, value in own.items()}
    if field == "allow" and shared:
        return [*own, *(entry for entry in shared if entry not in own)]
    if (theirs := _by_key(shared, field)) is None or (ours := _by_key(own, field)) is None:
        return own
    if field not in _REPLACED_WHOLE:
        ours = {key: merged(theirs.get(key), item, field) for key, item in ours.items()}
    if field in _OWN_FIRST:
        theirs = {key: item for key, item in ours.items() if key not in theirs} | theirs
    return list((theirs | ours).values())


def _origins(shared: Any, own: Any, path: str, field: str) -> Iterator[tuple[str, bool]]:
    """Paths, and whether each is the run's own."""
    theirs, ours = _by_key(shared, field), _by_key(own, field)
    if theirs is not None and ours is not None:
        parts = [(f"{path}[{key}]", field, theirs.get(key), ours.get(key)) for key in theirs | ours]
    elif isinstance(shared, dict) and isinstance(own, dict) and field not in _REPLACED_WHOLE:
        names = (name for name in shared | own if name != "name" or not path.endswith("]"))
        parts = [(f"{path}.{name}", name, shared.get(name), own.get(name)) for name in names]
    else:
        yield path, own is not None
        return
    for inner, name, their, our in parts:
        yield from _origins(their, our, inner, name)


def _by_key(items: Any, field: str) -> dict[str, Any] | None:
    """None for anything but a list whose items each have a name of their own."""
    key = _KEYS.get(field, "name")
    if not (isinstance(items, list) and all(isinstance(item, dict) and key in item for item in items)):
        return None
    keyed = {str(item[key]): item for item in items}
    return keyed if len(keyed) == len(items) else None
