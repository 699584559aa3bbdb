"""A local run as a manifest for a cluster, with no secret in it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import yaml

from curfew.api.resources.run import AgentRun
from curfew.api.text import literal
from curfew.api.wire.plan import SecretKey
from curfew.local.preparation import Prepared
from curfew.local.records.start import without_secrets
from curfew.rules.spec.keys import MODEL_KEYS, SHELL_BEARER_SECRET, SHELL_SECRET, shell_source

_IMAGE = "registry.example.com/agent:1"


def for_a_cluster(run: AgentRun, prepared: Prepared, command: Sequence[str], secrets: Mapping[str, str]) -> str:
    """`run` is as it was written, and `secrets` has all that must not show."""
    document = run.as_written()
    spec, notes = document["spec"], list[str]()
    if command:
        agent = spec.setdefault("template", prepared.run.spec.template.as_json())["spec"]["containers"][0]
        agent["command"] = [without_secrets(literal(word).encode(), secrets.values()).decode() for word in command]
        agent.pop("args", None)
    for container in spec["template"]["spec"]["containers"] if "template" in spec and not run.spec.template_ref else ():
        if "image" not in container:
            container["image"] = _IMAGE
            notes.append(f"Put the image that has your agent in place of {_IMAGE}.")
    adopted = [
        one.model_dump(mode="json", exclude_unset=True)
        for one in prepared.run.spec.model_providers
        if one in prepared.tree.laptop.offered
    ]
    for entry in adopted:
        spec.setdefault("modelProviders", []).append({name: value for name, value in entry.items() if value})
    for entry in spec.get("modelProviders", ()):
        notes += _made_portable(entry, prepared)
    notes += _secrets_to_make(spec)
    return "".join(f"# {note}\n" for note in notes) + yaml.safe_dump(document, sort_keys=False, allow_unicode=True)


def _made_portable(entry: dict[str, Any], prepared: Prepared) -> Iterator[str]:
    if any(one.name == entry["name"] and one.passes_login for one in prepared.plan.providers):
        variable = next(name for name, key in MODEL_KEYS.items() if key.api == entry["api"] and not key.is_bearer)
        entry["apiKey"] = shell_source(variable)
        if entry.get("url", "").startswith("https://chatgpt.com/"):
            del entry["url"]
        yield f"A login works only on a laptop, so the provider {entry['name']} needs a key."
    url = urlsplit(entry.get("url", ""))
    if url.query != (query := urlencode([pair for pair in parse_qsl(url.query) if pair[0] == "api-version"])):
        entry["url"] = url._replace(query=query).geturl()
        yield f"The query of the url of {entry['name']} is left out, since it may hold a secret."


def _secrets_to_make(node: Any) -> Iterator[str]:
    keys = sorted(set(_secret_keys(node)))
    for name, prefix in (SHELL_SECRET, ""), (SHELL_BEARER_SECRET, "Bearer "):
        if literals := [f'--from-literal {one.key}="{prefix}${one.key}"' for one in keys if one.name == name]:
            yield f"kubectl create secret generic {name} {' '.join(literals)}"


def _secret_keys(node: Any) -> Iterator[SecretKey]:
    if isinstance(node, dict) and (reference := node.get("secretKeyRef")):
        yield SecretKey(name=reference.get("name"), key=reference.get("key"))
    for inner in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _secret_keys(inner)
