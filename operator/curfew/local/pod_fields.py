"""Finds the fields of a pod template that Kubernetes lacks. The CRD lets them pass, and the pod is then refused."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from kubernetes import client

from curfew.api.resources.hints import JOB_FIELDS, most_like
from curfew.api.resources.run import SharedSpec
from curfew.api.text import printable


class UnknownField(NamedTuple):
    text: str
    # Otherwise it may be a field of a newer Kubernetes than the one that the client library knows.
    is_mistake: bool


def unknown_pod_fields(spec: SharedSpec) -> Iterator[UnknownField]:
    return _unknown(spec.template.as_json(), "V1PodTemplateSpec", "spec.template")


def _unknown(value: Any, type_name: str, path: str) -> Iterator[UnknownField]:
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
                yield UnknownField(f"{field}: is a Job's field; {JOB_FIELDS[name]}", True)
            elif meant := most_like(name, types):
                yield UnknownField(f"{field}: is not a known field; did you mean {meant}?", True)
            else:
                yield UnknownField(f"{field}: is not a known field; a cluster that lacks it rejects the run", False)
