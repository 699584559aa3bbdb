"""Builders for manifests and plans."""

import atexit
import json
import os
import secrets
import shutil
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

from curfew.api.resources.run import AgentRun
from curfew.api.resources.run_template import AgentRunTemplate
from curfew.rules.spec.resolve import Surroundings, resolve
from tests.support.teams import template_of

ROOT = Path(__file__).parents[2]
CURFEW = [sys.executable, "-m", "curfew"]
_OWN_HOME = tempfile.mkdtemp(prefix="curfew-tests-")
atexit.register(shutil.rmtree, _OWN_HOME, ignore_errors=True)


def own_folders(home):
    """The variables that keep a `curfew run` from the records and quotas of whoever runs the tests."""
    return {"XDG_STATE_HOME": f"{home}/state", "XDG_CONFIG_HOME": f"{home}/config"}


# For commands that run in this process, or that inherit its environment.
os.environ |= own_folders(_OWN_HOME)
# All the environment of a `curfew run` in a test. It would otherwise spend the model keys of whoever runs the tests.
BARE_ENV = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"} | own_folders(_OWN_HOME)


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


def resolved(document, now=None, **around):
    """What a manifest means, if its run is created `now`. `around` has fields of `Surroundings`."""
    now = now or datetime.now(UTC)
    metadata = {"uid": str(uuid4()), "creationTimestamp": now, **document["metadata"]}
    run = AgentRun.model_validate(document | {"metadata": metadata})
    ids = run.spec.sub_agent_templates
    listed = {one: template_of(manifest(description=f"Does {one.name}."), one.name) for one in ids}
    templates = {one: AgentRunTemplate.model_validate(template) for one, template in listed.items()}
    return resolve(run, Surroundings(**{"templates": templates, "state_key": secrets.token_urlsafe(), **around}), now)


def plan(in_pod=False, **spec):
    return resolved(manifest(**spec), in_pod=in_pod, is_command_given=True).plan


def from_secret(name, key):
    return {"secretKeyRef": {"name": name, "key": key}}
