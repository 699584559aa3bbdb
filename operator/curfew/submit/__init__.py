"""`curfew submit`: creates a run in a cluster. Only its name and its answer go to standard output."""

from typing import BinaryIO

import click

from curfew.api.codes import OWN_FAILURE
from curfew.api.resources.base import API_VERSION
from curfew.api.resources.manifest import ManifestError, read_manifests, validate
from curfew.api.resources.run import AgentRun, TemplateRef
from curfew.kube import RUNS, Json, KubeError, connect
from curfew.submit.follow import RunFollower, tell


async def submit(
    source: BinaryIO | str, task: str | None, *, namespace: str | None, context: str | None, wait: bool
) -> int:
    """The exit code. `source` is a manifest, or a template's name."""
    try:
        body = _from_template(source) if isinstance(source, str) else _from_file(source, namespace)
        if task is not None:
            body["spec"]["input"] = task
        run = validate(AgentRun, body, "the run")
        async with connect(context) as kube:
            follower = RunFollower(kube)
            if wait:
                # Before the run exists, so that no signal can leave it behind.
                follower.catch_signals()
            created = await kube.create(RUNS, namespace or run.metadata.namespace or kube.namespace, body, strict=True)
            if not (wait and isinstance(source, str)):
                click.echo(created["metadata"]["name"])
            return await follower.follow(created) if wait else 0
    except (ManifestError, KubeError) as error:
        click.echo(f"Error: {error}", err=True)
        return OWN_FAILURE


def _from_template(name: str) -> Json:
    validate(TemplateRef, {"name": name}, "--template")
    metadata = {"generateName": f"{name[:56].rstrip('.-')}-"}
    return {
        "apiVersion": API_VERSION,
        "kind": "AgentRun",
        "metadata": metadata,
        "spec": {"templateRef": {"name": name}},
    }


def _from_file(file: BinaryIO, namespace: str | None) -> Json:
    found = read_manifests([file])
    if len(found.runs) != 1:
        raise ManifestError(f"{file.name}: must hold one AgentRun, and holds {len(found.runs)}")
    if len(found.objects) > 1:
        tell(f"Warning: the policies, templates and quotas in {file.name} are not applied; those of the cluster hold")
    [run] = found.runs
    if namespace and run.metadata.namespace not in (None, namespace):
        raise ManifestError(f"{file.name}: metadata.namespace: is {run.metadata.namespace}, but -n says {namespace}")
    return run.as_written()
