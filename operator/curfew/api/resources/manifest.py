"""Reads the YAML files that users write, and words what is wrong with them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO, TypeVar, get_args

import msgspec
import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from curfew.api.resources.base import GROUP, Model
from curfew.api.resources.hints import about_unknown, most_like
from curfew.api.resources.policy import AgentRunPolicy
from curfew.api.resources.quota import AgentRunQuota, ClusterAgentRunQuota
from curfew.api.resources.run import AgentRun
from curfew.api.resources.run_template import AgentRunTemplate, ClusterAgentRunTemplate
from curfew.api.text import clip, printable

MAX_FILE_BYTES = 1024 * 1024
MAX_VALUES = 200_000
_MAX_PROBLEMS = 10

AnyModel = TypeVar("AnyModel", bound=Model)


class ManifestError(Exception):
    """The text names the file and the field."""


Resource = AgentRun | AgentRunTemplate | ClusterAgentRunTemplate | AgentRunPolicy | AgentRunQuota | ClusterAgentRunQuota
_KINDS = {model.__name__: model for model in get_args(Resource)}


@dataclass
class Manifests:
    runs: list[AgentRun] = field(default_factory=list)
    policies: list[AgentRunPolicy] = field(default_factory=list)
    templates: list[AgentRunTemplate] = field(default_factory=list)
    quotas: list[AgentRunQuota | ClusterAgentRunQuota] = field(default_factory=list)
    # What is allowed but seldom meant: an empty file, or a key with nothing after it.
    doubts: list[str] = field(default_factory=list)

    @property
    def objects(self) -> list[Resource]:
        return [*self.policies, *self.quotas, *self.templates, *self.runs]

    def add(self, one: Resource) -> None:
        match one:
            case AgentRun():
                self.runs.append(one)
            case AgentRunPolicy():
                self.policies.append(one)
            case AgentRunTemplate():
                self.templates.append(one)
            case _:
                self.quotas.append(one)


def read_manifests(files: Iterable[BinaryIO], pod: object = None) -> Manifests:
    """Curfew's objects in some files. Others beside them are passed over. A run with no pod at all gets `pod`."""
    found = Manifests()
    for file in files:
        if not (documents := read_documents(file)):
            found.doubts.append(printable(f"{file.name}: is empty"))
        for document in _objects(documents, file.name):
            if (kind := str(document["kind"])) in _KINDS or str(document.get("apiVersion")).startswith(GROUP):
                meant = most_like(kind, _KINDS) or "AgentRun"
                spec = document.get("spec")
                if pod and meant == "AgentRun" and isinstance(spec, dict) and not spec.get("templateRef"):
                    spec.setdefault("template", pod)
                found.add(validate(_KINDS[meant], document, file.name))
                for path in _blanks(document["spec"], "spec"):
                    found.doubts.append(printable(f"{file.name}: {path}: has no value, so it counts as not written"))
    return found


def manifests_of(documents: Iterable[dict[str, Any]], source: str) -> Manifests:
    """For objects that Curfew has stored itself."""
    found = Manifests()
    for document in documents:
        found.add(validate(_KINDS[document["kind"]], document, source))
    return found


def read_documents(file: BinaryIO) -> list[Any]:
    content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ManifestError(f"{file.name}: is larger than the limit of 1 MiB")
    try:
        documents = _parse(content)
    except yaml.MarkedYAMLError as error:
        where = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ManifestError(f"{file.name}: {where}not valid YAML: {printable(str(error.problem))}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise ManifestError(f"{file.name}: not valid YAML: {str(error).splitlines()[0]}") from error
    except RecursionError as error:
        raise ManifestError(f"{file.name}: is nested too deeply") from error
    _refuse_alias_bombs(documents, file.name)
    return documents


def _parse(content: bytes) -> list[Any]:
    """Like kubectl, take JSON as JSON: YAML allows neither its tabs nor its escapes for emoji."""
    try:
        return [msgspec.json.decode(content)]
    except msgspec.DecodeError:
        return [document for document in yaml.load_all(content, _Loader) if document is not None]


def validate(model: type[AnyModel], document: object, source: str) -> AnyModel:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        raise ManifestError("\n".join(f"{source}: {problem}" for problem in problems(error))) from error


def problems(error: ValidationError) -> list[str]:
    """A line for each mistake, starting with its field. Values are left out: one may be a secret."""
    model = _model_named(error.title) or Model
    return [clip(printable(_problem(details, model)), 400) for details in error.errors()[:_MAX_PROBLEMS]]


def problems_in_spec(error: ValidationError) -> str:
    """For a spec that was checked by itself."""
    return "; ".join(f"spec.{problem}" for problem in problems(error))


def _problem(details: ErrorDetails, model: type[Model]) -> str:
    steps = [*details["loc"], *filter(None, [details.get("ctx", {}).get("field")])]
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).removeprefix(".")
    match details["type"]:
        case "missing":
            return f"{path}: is required"
        case "extra_forbidden":
            return f"{path}: {about_unknown(model, steps)}"
        case "string_type":
            return f"{path}: must be text; put it in quotes"
        case "model_type":
            return f"{path}: must be a mapping of fields"
    return f"{path}: {details['msg'].removeprefix('Value error, ').replace('Input should', 'must')}"


def _model_named(name: str, base: type[Model] = Model) -> type[Model] | None:
    inner = (_model_named(name, model) for model in base.__subclasses__())
    return base if base.__name__ == name else next(filter(None, inner), None)


def _blanks(node: Any, path: str) -> Iterator[str]:
    if node is None:
        yield path
    elif isinstance(node, dict):
        yield from (blank for key, value in node.items() for blank in _blanks(value, f"{path}.{key}"))
    elif isinstance(node, list):
        yield from (blank for index, value in enumerate(node) for blank in _blanks(value, f"{path}[{index}]"))


def _objects(documents: list[Any], source: str) -> Iterator[dict[str, Any]]:
    for document in documents:
        if not isinstance(document, dict) or "kind" not in document:
            raise ManifestError(f"{source}: kind: is required; each document must be a Kubernetes object")
        if document["kind"] == "List" and isinstance(document.get("items"), list):
            yield from _objects(document["items"], source)
        else:
            yield document


def _refuse_alias_bombs(documents: list[Any], source: str) -> None:
    pending, count = [documents], 0
    while pending:
        node = pending.pop()
        count += len(node)
        if count > MAX_VALUES:
            raise ManifestError(f"{source}: has more than {MAX_VALUES:,} values, with its aliases expanded")
        children = node.values() if isinstance(node, dict) else node
        pending.extend(child for child in children if isinstance(child, dict | list))  # type: ignore[misc]


class _Loader(yaml.SafeLoader):
    """Reads YAML as kubectl does: a date stays text, 1e6 is a number, and a repeated key is a mistake."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"the key {key.value} is written twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return node


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"\d+(\.\d*)?[eE][-+]?\d+$"), list("0123456789"))
