from datetime import UTC, datetime
from typing import BinaryIO

import click

from curfew.api.manifest import ManifestError, read_manifests
from curfew.api.text import printable
from curfew.local.preparation import prepare
from curfew.local.review import describe, warnings
from curfew.rules.limits import Rejection


@click.command("check")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.File("rb"))
def command(files: tuple[BinaryIO, ...]) -> None:
    """Validate manifests offline, and show each limit with its source.

    AgentRunPolicies in any of the files apply to the runs in all of them. Exits with 1 if a run would be
    refused; warnings do not change the exit code.
    """
    try:
        manifests = read_manifests(files)
    except ManifestError as error:
        raise click.ClickException(str(error)) from error
    if not manifests.runs and not manifests.policies:
        raise click.ClickException(f"{', '.join(file.name for file in files)}: holds no AgentRun or AgentRunPolicy")
    for policy in manifests.policies:
        click.echo(printable(f"AgentRunPolicy {policy.metadata.name}: valid"))
    rejections = []
    for run in manifests.runs:
        title = printable(f"AgentRun {run.metadata.name or run.metadata.generate_name}")
        try:
            prepared = prepare(run, manifests, datetime.now(UTC))
        except Rejection as rejection:
            rejections.append(f"{title}: {printable(str(rejection))}")
            continue
        click.echo("\n".join([f"{title}: valid", *describe(prepared)]))
        for warning in warnings(prepared):
            click.echo(f"Warning: {title}: {warning}", err=True)
    if rejections:
        raise click.ClickException("\n".join(rejections))
