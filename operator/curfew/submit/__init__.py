"""`curfew submit`: creates a run in a cluster. Only its name and its answer go to standard output."""

from typing import BinaryIO

import click

from curfew.api.codes import OWN_FAILURE, TemplateKind
from curfew.api.resources.manifest import ManifestError, read_manifests, validate
from curfew.api.resources.run import AgentRun
from curfew.kube import Json, KubeError, connect
from curfew.rules.spec.templates import merged
from curfew.submit.follow import RunFollower, tell
from curfew.submit.from_template import kind_named, run_from
from curfew.submit.logs import show_what_was_printed
from curfew.submit.signing import create_signed


async def submit(
    source: BinaryIO | str, changes: Json, *, namespace: str | None, context: str | None, wait: bool
) -> int:
    """The exit code. `source` is a manifest, or a template's name. `changes` are the flags, as parts of a spec."""
    try:
        body = run_from(source) if isinstance(source, str) else _from_file(source, namespace)
        body["spec"] = merged(body["spec"], changes)
        run = validate(AgentRun, body, "the run")
        async with connect(context) as kube:
            namespace, follower = namespace or run.metadata.namespace or kube.namespace, RunFollower(kube)
            if isinstance(source, str) and await kind_named(kube, namespace, source) is TemplateKind.CLUSTER:
                body["spec"]["templateRef"]["kind"] = TemplateKind.CLUSTER
            if wait:
                # Before the run exists, so that no signal can leave it behind.
                follower.catch_signals()
            created = await create_signed(kube, namespace, body)
            if not (wait and isinstance(source, str)):
                click.echo(created["metadata"]["name"])
            code = await follower.follow(created) if wait else 0
            if follower.last.output is None and "command" in changes.get("container", ()):
                await show_what_was_printed(kube, namespace, follower.last)
            return code
    except (ManifestError, KubeError) as error:
        click.echo(f"Error: {error}", err=True)
        return OWN_FAILURE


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
