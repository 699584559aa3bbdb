"""Builders for manifests and plans."""

import json
import sys
from datetime import UTC, datetime
from pathlib import Path

from curfew.api.resources.manifest import Manifests
from curfew.api.resources.run import AgentRun
from curfew.api.resources.run_template import AgentRunTemplate
from curfew.local.preparation import prepare
from tests.support.teams import template_of

ROOT = Path(__file__).parents[2]
CURFEW = [sys.executable, "-m", "curfew"]


def manifest(name="test", agent=None, pod=None, agent_field=None, **spec):
    """An AgentRun with a 10m timeout. `agent` and `pod` add to its container and pod spec."""
    spec |= {} if agent_field is None else {"agent": agent_field}
    container = {"name": "agent", "image": "agent:1", **(agent or {})}
    spec["budget"] = {"timeout": "10m", **spec.get("budget", {})}
    return {
        "apiVersion": "curfew.dev/v1alpha1",
        "kind": "AgentRun",
        "metadata": {"name": name},
        "spec": {"template": {"spec": {"containers": [container], **(pod or {})}}, **spec},
    }


def write_manifest(path, *documents):
    path.write_text("\n---\n".join(json.dumps(document) for document in documents))
    return path


def plan(**spec):
    run = AgentRun.model_validate(manifest(**spec))
    listed = (template_of(manifest(description=f"Does {name}."), name) for name in run.spec.sub_agent_templates)
    return prepare(run, Manifests(templates=[*map(AgentRunTemplate.model_validate, listed)]), datetime.now(UTC)).plan


def from_secret(name, key):
    return {"secretKeyRef": {"name": name, "key": key}}
