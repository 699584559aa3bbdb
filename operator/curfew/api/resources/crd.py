"""The CustomResourceDefinitions, made from the models."""

from typing import Any

from curfew.api.resources.base import GROUP, VALIDATIONS, VERSION, Model
from curfew.api.resources.budget import EDITABLE
from curfew.api.resources.policy import AgentRunPolicy
from curfew.api.resources.quota import AgentRunQuota, ClusterAgentRunQuota
from curfew.api.resources.run import AgentRun
from curfew.api.resources.run_template import AgentRunTemplate, ClusterAgentRunTemplate

Schema = dict[str, Any]

_EDITABLE = (f"budget.{name}" for name in EDITABLE)
_MUTABLE = ("ttlAfterFinished", "templateRef.exceedBudget", *_EDITABLE)
_NAME_RULE = {"rule": "size(self.metadata.name) <= 63", "message": "metadata.name: must be 63 characters at most"}
# What pydantic writes for a bound that is added to an annotated type.
_BOUNDS = {"ge": "minimum", "le": "maximum"}
_AGE = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}


def definitions() -> list[Schema]:
    return [
        _run_definition(),
        _template_definition(AgentRunTemplate, "Namespaced"),
        _template_definition(ClusterAgentRunTemplate, "Cluster"),
        _policy_definition(),
        _quota_definition(AgentRunQuota, "Namespaced"),
        _quota_definition(ClusterAgentRunQuota, "Cluster"),
    ]


def _run_definition() -> Schema:
    schema = _resource_schema(AgentRun)
    schema[VALIDATIONS] = [_NAME_RULE]
    spec = schema["properties"]["spec"]
    for name, field in spec["properties"].items():
        is_partly_mutable = any(path.startswith(f"{name}.") for path in _MUTABLE)
        paths = [f"{name}.{inner}" for inner in field["properties"]] if is_partly_mutable else [name]
        spec[VALIDATIONS] += [_immutable(path) for path in paths if path not in _MUTABLE]
    columns = [
        _column("Phase", "string", ".status.phase"),
        _column("Reason", "string", ".status.reason"),
        _column("Calls", "integer", ".status.usage.toolCalls"),
        _column("In-flight", "integer", ".status.usage.inFlight"),
        _column("Approvals", "integer", ".status.pendingApprovalCount", wide=True),
        _column("Tokens", "integer", ".status.usage.tokens"),
        _column("USD", "number", ".status.usage.costUSD"),
        # As a date, kubectl would print a time in the future as <invalid>.
        _column("Deadline", "string", ".status.deadline"),
        _AGE,
        _column("Template", "string", ".spec.templateRef.name", wide=True),
        _column("Parent", "string", ".spec.parentRef.name", wide=True),
        _column("Pod", "string", ".status.podName", wide=True),
        _column("Message", "string", ".status.message", wide=True),
    ]
    selectable = [
        {"jsonPath": path}
        for path in (".status.phase", ".status.reason", ".spec.templateRef.name", ".spec.parentRef.name")
    ]
    return _definition(
        "AgentRun", "agentruns", schema, columns, subresources={"status": {}}, selectableFields=selectable
    )


def _template_definition(model: type[Model], scope: str) -> Schema:
    columns = [
        _column("Timeout", "string", ".spec.budget.timeout"),
        _column("USD", "number", ".spec.budget.costUSD"),
        _AGE,
        _column("Description", "string", ".spec.description"),
    ]
    kind = model.__name__
    return _definition(kind, f"{kind.lower()}s", _resource_schema(model), columns, scope)


def _quota_definition(model: type[Model], scope: str) -> Schema:
    columns = [
        _column("Period", "string", ".status.fullest.period"),
        _column("Spent", "string", ".status.fullest.spent"),
        _column("Held", "string", ".status.fullest.held"),
        _column("Limit", "string", ".status.fullest.limit"),
        _column("Running", "integer", ".status.running"),
        _column("Max", "integer", ".spec.maxRunning"),
        _column("Queued", "integer", ".status.queued"),
        _column("Resets", "string", ".status.fullest.resetsAt"),
        _column("Assumed", "string", ".status.fullest.assumed"),
        _column("Suspended", "boolean", ".spec.suspend"),
        _column("Problem", "string", ".status.problem"),
    ]
    kind = model.__name__
    return _definition(kind, f"{kind.lower()}s", _resource_schema(model), columns, scope, subresources={"status": {}})


def _policy_definition() -> Schema:
    columns = [
        _column("Default-timeout", "string", ".spec.default.budget.timeout"),
        _column("Max-timeout", "string", ".spec.max.budget.timeout"),
        _column("Max-USD", "number", ".spec.max.budget.costUSD"),
        _AGE,
    ]
    return _definition("AgentRunPolicy", "agentrunpolicies", _resource_schema(AgentRunPolicy), columns)


def _definition(
    kind: str, plural: str, schema: Schema, columns: list[Schema], scope: str = "Namespaced", **more: object
) -> Schema:
    version = {"name": VERSION, "served": True, "storage": True, **more, "additionalPrinterColumns": columns}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": scope,
            "names": {"kind": kind, "singular": kind.lower(), "plural": plural, "categories": ["curfew"]},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


def _column(name: str, type: str, path: str, *, wide: bool = False) -> Schema:
    return {"name": name, "type": type, "jsonPath": path} | ({"priority": 1} if wide else {})


def _immutable(field: str) -> Schema:
    paths = dict.fromkeys((field.partition(".")[0], field))
    new, old = (" && ".join(f"has({root}.{path})" for path in paths) for root in ("self", "oldSelf"))
    return {
        "rule": f"({new}) ? {old} && self.{field} == oldSelf.{field} : !({old})",
        "message": "cannot be changed; create a new run",
        "fieldPath": f".{field}",
    }


def _resource_schema(model: type[Model]) -> Schema:
    root = model.model_json_schema()
    schema = _structural(root, root.pop("$defs"))
    # These three are the API server's to describe and to check.
    schema["properties"] |= {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object"},
    }
    schema["required"] = ["spec"]
    return schema


def _structural(node: Schema, models: dict[str, Schema]) -> Schema:
    """JSON Schema as Kubernetes takes it: no references and no nulls. Defaults are left to the controller."""
    added_bounds = {_BOUNDS[key]: value for key, value in node.items() if key in _BOUNDS}
    node = {key: value for key, value in node.items() if key not in ("title", "default", *_BOUNDS)} | added_bounds
    if choices := node.pop("anyOf", None):
        [choice] = (choice for choice in choices if choice.get("type") != "null")
        return _structural(choice | node, models)
    if reference := node.pop("$ref", None):
        return _structural(models[reference.rpartition("/")[2]] | node, models)
    others = node.pop("additionalProperties", False)
    if others is True:
        node["x-kubernetes-preserve-unknown-fields"] = True
    elif others:
        node["additionalProperties"] = _structural(others, models)
    if "items" in node:
        node["items"] = _structural(node["items"], models)
    if "properties" in node:
        node["properties"] = {name: _structural(field, models) for name, field in node["properties"].items()}
    first = {key: node[key] for key in ("description", "type") if key in node}
    return first | node
