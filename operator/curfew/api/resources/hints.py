"""Says what to write in place of a field that does not exist."""

import difflib
from collections.abc import Collection, Iterator, Sequence
from typing import Any, get_args

from curfew.api.resources.base import Model

_ONCE = "a run starts its agent once; create another run for another"
JOB_FIELDS = {
    "activeDeadlineSeconds": "write spec.budget.timeout, as in 15m",
    "ttlSecondsAfterFinished": "write spec.ttlAfterFinished, as in 1h",
    "backoffLimit": f"remove it: {_ONCE} try",
    "podFailurePolicy": f"remove it: {_ONCE} try",
    "completions": f"remove it: {_ONCE} agent",
    "parallelism": f"remove it: {_ONCE} agent",
    "suspend": "remove it: an AgentRunQuota with maxRunning: 0 holds runs back",
    "schedule": "let a CronJob run `curfew submit`",
}


def about_unknown(root: type[Model], location: Sequence[str | int]) -> str:
    """For the field at the end of a path through `root`."""
    *steps, last = location
    name, model = str(last), root
    for step in steps:
        model = _fields(model).get(str(step)) or model
    if name in JOB_FIELDS:
        return f"is a Job's field; {JOB_FIELDS[name]}"
    if f"{name}s" not in _fields(model) and (homes := sorted(_homes(root, name, ""), key=len)):
        return f"does not belong here; check its indentation, since it goes under {homes[0] or 'the top'}"
    if meant := most_like(name, _fields(model)):
        return f"is not a known field; did you mean {meant}?"
    return f"is not a known field; those here are {', '.join(_fields(model))}"


def most_like(name: str, known: Collection[str]) -> str | None:
    spellings = {one.lower(): one for one in known}
    return next((spellings[one] for one in difflib.get_close_matches(name.lower(), spellings, 1, 0.7)), None)


def _fields(model: type[Model]) -> dict[str, type[Model] | None]:
    """What users may write, each with the model of its own fields."""
    return {
        info.alias or name: _model_in(info.annotation) for name, info in model.model_fields.items() if name != "status"
    }


def _model_in(annotation: Any) -> type[Model] | None:
    if isinstance(annotation, type) and issubclass(annotation, Model):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _homes(model: type[Model], name: str, path: str) -> Iterator[str]:
    for field, inner in _fields(model).items():
        if field == name:
            yield path
        if inner:
            yield from _homes(inner, name, f"{path}.{field}".removeprefix("."))
