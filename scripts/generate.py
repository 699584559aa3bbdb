"""Writes what follows from the models: crds/, the chart's CRD templates, docs/reference.md and a diagram."""

import inspect
import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import click
import msgspec
import yaml

from curfew.api.resources.crd import Schema, definitions
from curfew.api.wire import ledger
from scripts.lifecycle_diagram import redrawn

REPO = Path(__file__).resolve().parents[1]
NOTICE = "Written by `make generate` from operator/curfew/api. Edit the models, not this file."

INTRODUCTION = """\
# Reference

To look up a field of a resource or of [the ledger](#the-ledger), read on, or run `kubectl explain agentrun.spec`.
Required fields are in **bold**. A *duration* is written as in Go (`500ms`, `30s`, `1h30m`) and is 720h at most.
A *secret* is written `{secretKeyRef: {name: SECRET, key: KEY}}`, and so is a `valueFrom`. It names a Secret in the
run's namespace. The pod template takes every field of a pod; only those that Curfew reads or refuses are listed.
"""

LEDGER_INTRODUCTION = """\
## The ledger

JSON Lines on the gateway's standard output: `kubectl logs POD -c curfew-gateway`. `event` names the kind of line.
A field that is not in bold is left out while it is empty, zero or false.
"""

# Objects whose fields are Kubernetes' own, the ledger's, or explained by their names. Only those names are shown.
OUTLINED = {
    *("headers", "env", "volumeMounts", "volumes", "configMapKeyRef", "matchExpressions", "conditions"),
    *("quotas", "unresolvedCalls", "warnings", "fullest", "spent", "held"),
}
# An object with more fields has a table of its own.
MOST_INLINE_FIELDS = 5


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def generated_files() -> dict[str, str]:
    files = {"docs/reference.md": "\n".join(_reference())}
    files["docs/architecture.md"] = redrawn((REPO / "docs/architecture.md").read_text(encoding="utf-8"))
    for definition in definitions():
        plural = definition["spec"]["names"]["plural"]
        files[f"crds/{plural}.yaml"] = _yaml(definition)
        kept = definition["metadata"] | {"annotations": {"helm.sh/resource-policy": "keep"}}
        template = _yaml(definition | {"metadata": kept})
        files[f"charts/curfew/templates/crd-{plural}.yaml"] = (
            f"{{{{- if .Values.crds.install }}}}\n{template}{{{{- end }}}}\n"
        )
    return files


def _yaml(definition: Schema) -> str:
    return f"# {NOTICE}\n" + yaml.dump(definition, Dumper=_Dumper, sort_keys=False, width=120, allow_unicode=True)


def _reference() -> Iterator[str]:
    yield f"<!-- {NOTICE} -->"
    yield INTRODUCTION
    tables = _ResourceTables()
    for definition in definitions():
        kind, schema = (
            definition["spec"]["names"]["kind"],
            definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"],
        )
        yield f"## {kind}\n\n{schema['description']}\n"
        for part in ("spec", "status"):
            if part in schema["properties"]:
                yield from tables.of_part(kind, part, schema["properties"][part])
    yield LEDGER_INTRODUCTION
    yield from _ledger_sections()


class _ResourceTables:
    """Describes each field and each shape once, and points there when it comes again."""

    def __init__(self) -> None:
        self._kinds: dict[str, str] = {}
        self._shapes: dict[str, tuple[str, str]] = {}

    def of_part(self, kind: str, part: str, schema: Schema) -> Iterator[str]:
        own, borrowed = {}, defaultdict(list)
        for name, field in schema["properties"].items():
            first = self._kinds.setdefault(json.dumps([part, name, field]), kind)
            if first == kind:
                own[name] = field
            else:
                borrowed[first].append(f"`{name}`")
        note = " ".join(f"As in {first}: {', '.join(names)}." for first, names in borrowed.items())
        return self._tables(kind, part, schema | {"properties": own}, note)

    def _tables(self, kind: str, path: str, schema: Schema, note: str = "") -> Iterator[str]:
        large: dict[str, Schema] = {}
        yield _table(f"`{path}`", list(self._rows(kind, path, "", schema, large)), note)
        for inner_path, inner in large.items():
            yield from self._tables(kind, inner_path, inner)

    def _rows(self, kind: str, path: str, prefix: str, schema: Schema, large: dict[str, Schema]) -> Iterator[str]:
        """A row for each field, and for those of its small objects. The other objects are added to `large`."""
        for name, field in schema["properties"].items():
            inner, label = field.get("items", field), prefix + name
            fields, step = inner.get("properties", {}), label + ("[]" if "items" in field else "")
            shape = self._shape_in_brief(kind, f"{path}.{step}", name, fields)
            written = f"{_type(field)}; each {shape}" if shape and "items" in field else shape or _type(field)
            yield _row(label, written, field.get("description", ""), required=name in schema.get("required", ()))
            if fields and not shape:
                if len(fields) > MOST_INLINE_FIELDS:
                    large[f"{path}.{step}"] = inner
                else:
                    yield from self._rows(kind, path, f"{step}.", inner, large)

    def _shape_in_brief(self, kind: str, path: str, name: str, fields: Schema) -> str | None:
        """What stands for an object's rows, if it needs none here."""
        if not fields:
            return None
        if list(fields) == ["secretKeyRef"]:
            return "secret"
        if name in OUTLINED:
            return f"`{{{', '.join(fields)}}}`"
        first_kind, first = self._shapes.setdefault(json.dumps(fields), (kind, path))
        if first_kind != kind:
            return f"as {first_kind}'s `{first}`"
        return f"as `{first}`" if first != path else None


def _ledger_sections() -> Iterator[str]:
    shared = {
        ledger.Line: "Every line",
        ledger.CallLine: "Every `call.*` line",
        ledger.CallResult: "Both `call.ended` and `call.settled`",
    }
    # Each kind of line comes after the classes whose fields it shares.
    lineage = (base for line in get_args(ledger.Record) for base in reversed(line.__mro__))
    kinds = [kind for kind in dict.fromkeys(lineage) if issubclass(kind, ledger.Line)]
    _, components = msgspec.json.schema_components(kinds)
    reasons_listed_under = None
    for kind in kinds:
        title = shared.get(kind) or f"`{kind.__struct_config__.tag}`"
        schema, rows = components[kind.__name__], []
        for field in msgspec.structs.fields(kind):
            if field.name in inspect.get_annotations(kind):
                written = schema["properties"][field.encode_name]
                shape = _type(_without_null(written, components))
                if field.name == "reason":
                    shape = f"as in {reasons_listed_under}" if reasons_listed_under else shape
                    reasons_listed_under = reasons_listed_under or title
                rows.append(_row(field.encode_name, shape, written["description"], required=field.required))
        yield _table(title, rows, schema.get("description"))


def _without_null(field: Schema, components: dict[str, Schema]) -> Schema:
    choices = [choice for choice in field.get("anyOf", [field]) if choice.get("type") != "null"]
    if len(choices) > 1:
        return {"type": " or ".join(choice["type"] for choice in choices)}
    if reference := choices[0].get("$ref"):
        return components[reference.rpartition("/")[2]]
    # The ledger writes decimals as numbers.
    return {"type": "number"} if choices[0].get("format") == "decimal" else choices[0]


def _table(title: str, rows: list[str], note: str | None = None) -> str:
    head = ["| Field | Type | Meaning |", "|---|---|---|"] if rows else []
    return "\n\n".join(filter(None, [f"### {title}", note, "\n".join(head + rows)])) + "\n"


def _row(name: str, shape: str, text: str, *, required: bool) -> str:
    label = f"**`{name}`**" if required else f"`{name}`"
    return f"| {label} | {shape} | {text} |"


def _type(field: Schema) -> str:
    if "enum" in field:
        return ", ".join(f"`{value}`" for value in field["enum"])
    if "maxItems" in field:
        return f"list, {field['maxItems']} at most"
    if field.get("format") == "date-time":
        return "time"
    if field["type"] == "string" and "duration(self)" in json.dumps(field):
        return "duration"
    return "list" if field["type"] == "array" else field["type"]


@click.command(help=__doc__)
@click.option("--check", is_flag=True, help="Write nothing; fail if a file is stale.")
def main(check: bool) -> None:
    files = {REPO / name: text for name, text in generated_files().items()}
    stale = [path for path, text in files.items() if not path.exists() or path.read_text(encoding="utf-8") != text]
    if check and stale:
        sys.exit("\n".join(f"{path.relative_to(REPO)} is stale: run `make generate`" for path in stale))
    for path in stale:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(files[path], encoding="utf-8")


if __name__ == "__main__":
    main()
