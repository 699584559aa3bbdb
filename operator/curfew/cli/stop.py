import asyncio
import sys

import click

from curfew.api.text import printable
from curfew.cli.place import cluster_or_local, complete_run, local_hint
from curfew.local.records.orders import LocalOrder, OrderRefused, RunHasEnded, give, live_run
from curfew.local.records.store import Store


@click.command("stop")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, shell_complete=complete_run)
@click.option("--reason", metavar="TEXT", default="someone ran curfew stop", help="What tools and the status are told.")
@click.option("-n", "--namespace", metavar="NS", help="The namespace. Default: the kubeconfig's.")
@cluster_or_local
def command(
    runs: tuple[str, ...], reason: str, namespace: str | None, store: Store | None, context: str | None
) -> None:
    """Stop runs: their calls are cancelled, and then their agents are ended. It does not wait for that."""
    has_failed, reason = False, printable(reason)
    for run in runs:
        try:
            if store:
                give(live_run(store, run), LocalOrder(stop=reason))
            else:
                asyncio.run(_in_cluster(context, namespace, run, reason))
            click.echo(printable(f"{run}: is stopping"))
        except RunHasEnded:
            click.echo(printable(f"{run}: has already ended"))
        except OrderRefused as refusal:
            click.echo(printable(f"Error: {run}: {refusal}"), err=True)
            has_failed = True
    sys.exit(1 if has_failed else 0)


async def _in_cluster(context: str | None, namespace: str | None, run: str, reason: str) -> None:
    from curfew.kube import KubeError, connect
    from curfew.submit.stop import stop

    try:
        async with connect(context) as kube:
            if not await stop(kube, namespace or kube.namespace, run.rpartition("/")[2], reason):
                raise RunHasEnded
    except KubeError as error:
        raise OrderRefused(f"{error}{local_hint(run)}") from None
