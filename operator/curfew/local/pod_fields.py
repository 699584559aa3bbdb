"""Finds the fields of a pod template that Kubernetes lacks. The CRD lets them pass, and the pod is then refused."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from curfew.api.resources.base import Model
from curfew.api.resources.hints import JOB_FIELDS, most_like
from curfew.api.resources.run import SharedSpec
from curfew.api.text import printable
from curfew.rules.spec.limits import Rejection


class _UnknownField(NamedTuple):
    text: str
    # Otherwise it may be a field of a newer Kubernetes than the one that the client library knows.
    is_mistake: bool


def check_pod_fields(spec: SharedSpec) -> list[str]:
    """Raises Rejection for mistakes, and returns a warning for each other unknown field."""
    if not _has_unchecked_fields(spec.template):
        return []
    unknown = list(_unknown(spec.template.as_json(), "V1PodTemplateSpec", "spec.template"))
    if mistakes := [field.text for field in unknown if field.is_mistake]:
        raise Rejection("; ".join(mistakes))
    return [field.text for field in unknown]


def _has_unchecked_fields(node: object) -> bool:
    """Without any, a run is spared the half second that Kubernetes' models take to import."""
    if isinstance(node, Model):
        return bool(node.model_extra) or any(map(_has_unchecked_fields, vars(node).values()))
    return any(map(_has_unchecked_fields, node)) if isinstance(node, list) else isinstance(node, dict)


def _unknown(value: Any, type_name: str, path: str) -> Iterator[_UnknownField]:
    from kubernetes import client

    if (item_type := re.fullmatch(r"List\[(\w+)\]", type_name)) and isinstance(value, list):
        for index, item in enumerate(value):
            yield from _unknown(item, item_type[1], f"{path}[{index}]")
    elif type_name.startswith("V1") and isinstance(value, dict):
        model = getattr(client, type_name)
        types = {name: model.openapi_types[attribute] for attribute, name in model.attribute_map.items()}
        for name, inner in value.items():
            field = printable(f"{path}.{name}")
            if name in types:
                yield from _unknown(inner, types[name], field)
            elif name in JOB_FIELDS:
                yield _UnknownField(f"{field}: is a Job's field; {JOB_FIELDS[name]}", True)
            elif meant := most_like(name, types):
                yield _UnknownField(f"{field}: is not a known field; did you mean {meant}?", True)
            else:
                yield _UnknownField(f"{field}: is not a known field; a cluster that lacks it rejects the run", False)
