"""The files of examples/, with a test's own images and names."""

import json
from contextlib import contextmanager

import yaml

from tests.support.programs import REPO


def example(namespace, name, platform_name=None):
    return list(yaml.safe_load_all(adapted((REPO / "examples" / name).read_text(), namespace, platform_name)))


def adapted(text, namespace, platform_name=None):
    """With `platform_name`, all that examples/teams/ has for the whole cluster goes by it, so tests can overlap."""
    text = text.replace("registry.example.com/curfew:0.1.0", namespace.cluster.image)
    text = text.replace("python:3.12-slim", namespace.cluster.agent_image)
    text = text.replace("serviceaccount:agents:", f"serviceaccount:{namespace.name}:")
    text = text.replace("agents-start-only-children", namespace.name)
    if platform_name:
        for shared in "standard", "agents-member", '"on"':
            text = text.replace(shared, platform_name)
        text = text.replace("agents=on", f"agents={platform_name}")
        text = text.replace("name: company", f"name: {platform_name}")
        text = text.replace("agents-catalog", f"{platform_name}-catalog")
    return text


@contextmanager
def platform(namespace):
    """Applies examples/teams/ for one team. Gives the name of the company's template, quota and role."""
    name = namespace.name
    company = example(namespace, "teams/company.yaml", name)
    namespace.kubectl("label", "namespace", name, f"agents={name}")
    namespace.apply(*company, *example(namespace, "teams/team.yaml", name))
    try:
        yield name
    finally:
        namespace.kubectl("delete", "-f-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": company}))
