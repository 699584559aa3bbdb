from datetime import UTC, datetime
from typing import BinaryIO

import click

from curfew.api.resources.manifest import ManifestError, Manifests, read_manifests
from curfew.api.resources.run import AgentRun
from curfew.api.resources.run_template import AgentRunTemplate
from curfew.api.text import printable
from curfew.local.pod_fields import check_pod_fields
from curfew.local.preparation import prepare
from curfew.local.records.settings import with_settings
from curfew.local.review import describe, warnings
from curfew.rules.spec.limits import Rejection
from curfew.rules.spec.own_container import check_open
from curfew.rules.spec.tool_names import check_tool_names


@click.command("check")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.File("rb"))
def command(files: tuple[BinaryIO, ...]) -> None:
    """Validate manifests offline, and show each limit with its source.

    Policies, templates and quotas in any of the files apply to the runs in all of them, and so do those in
    $XDG_CONFIG_HOME/curfew. Exits with 1 if a run would be refused; warnings do not change the exit code.
    """
    try:
        given = read_manifests(files)
        manifests = with_settings(given)
    except ManifestError as error:
        raise click.ClickException(str(error)) from error
    if not given.objects:
        names = ", ".join(file.name for file in files)
        raise click.ClickException(f"{names}: holds no AgentRun, template, policy or quota")
    for doubt in manifests.doubts:
        click.echo(f"Warning: {doubt}", err=True)
    mistakes = []
    for one in given.objects:
        title = printable(f"{one.kind} {one.metadata.name or one.metadata.generate_name}")
        try:
            doubts = check_pod_fields(one.spec) if isinstance(one, AgentRun | AgentRunTemplate) else []
            if isinstance(one, AgentRunTemplate):
                check_tool_names(one.spec)
                check_open(one)
            lines, more_doubts = _review(one, manifests) if isinstance(one, AgentRun) else ([], [])
        except Rejection as rejection:
            mistakes.append(f"{title}: {printable(str(rejection))}")
            continue
        click.echo("\n".join([f"{title}: valid", *lines]))
        for doubt in (*doubts, *more_doubts):
            click.echo(f"Warning: {title}: {doubt}", err=True)
    if mistakes:
        raise click.ClickException("\n".join(mistakes))


def _review(run: AgentRun, manifests: Manifests) -> tuple[list[str], list[str]]:
    if run.spec.resume_from:
        return [f"  the rest of its spec comes from {run.spec.resume_from.name}, which only a cluster knows"], []
    prepared = prepare(run, manifests, datetime.now(UTC), in_pod=True)
    return list(describe(prepared)), list(warnings(prepared))
