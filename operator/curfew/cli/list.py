import sys
from datetime import UTC, datetime
from typing import Any

import click

from curfew.api.wire.base import encode
from curfew.cli.common.place import cluster_or_local
from curfew.local.records.store import Store
from curfew.reports.listing import NEWEST, is_live, run_table


@click.command("list")
@click.option(
    "-a", "--all", "everything", is_flag=True, help=f"All runs. Default: the live ones and the newest {NEWEST}."
)
@click.option("-n", "--namespace", metavar="NS", help="The namespace. Default: the kubeconfig's; for local runs, all.")
@click.option("-A", "--all-namespaces", is_flag=True, help="The runs of every namespace.")
@click.option("-o", "--output", type=click.Choice(["table", "json"]), default="table", help="The format.")
@cluster_or_local
def command(
    everything: bool, namespace: str | None, all_namespaces: bool, output: str, store: Store | None, context: str | None
) -> None:
    """Show runs, and what each has spent so far."""
    if store:
        runs, left_out = store.settle().read_runs(None if all_namespaces else namespace, None if everything else NEWEST)
    else:
        found = _in_cluster(context, namespace, all_namespaces)
        runs = found if everything else [*filter(is_live, found[:-NEWEST]), *found[-NEWEST:]]
        left_out = len(found) > len(runs)
    if output == "json":
        click.echo(encode(runs))
    elif runs:
        click.echo(run_table(runs, datetime.now(UTC), with_namespaces=all_namespaces, with_uids=bool(store)))
    else:
        click.echo("There are no local runs." if store else "There are no runs; --local shows local ones.", err=True)
    if left_out and sys.stderr.isatty():
        click.echo("Older runs are left out; --all shows them.", err=True)


def _in_cluster(context: str | None, namespace: str | None, all_namespaces: bool) -> list[dict[str, Any]]:
    import asyncio

    from curfew.kube import RUNS, KubeError, connect

    async def connected() -> list[dict[str, Any]]:
        async with connect(context) as kube:
            return [run async for run in kube.list(RUNS, None if all_namespaces else namespace or kube.namespace)]

    try:
        return sorted(asyncio.run(connected()), key=lambda run: run["metadata"]["creationTimestamp"])
    except KubeError as error:
        raise click.ClickException(f"{error}. For local runs, give --local") from None
