import asyncio

import click

from curfew.api.text import printable
from curfew.cli.common.place import namespace_option


@click.command("logs")
@click.argument("run")
@namespace_option
@click.option("--context", metavar="NAME", help="The kubeconfig context to use.")
def command(run: str, namespace: str | None, context: str | None) -> None:
    """Print what the agent of a run in a cluster has printed so far. It takes no right to read pods."""
    from curfew.kube import KubeError, connect
    from curfew.kube.runs import read_run
    from curfew.submit.logs import show_log

    async def show() -> None:
        async with connect(context) as kube:
            where = namespace or kube.namespace
            _, status = await read_run(kube, where, run.rpartition("/")[2])
            await show_log(kube, where, status)

    try:
        asyncio.run(show())
    except KubeError as error:
        raise click.ClickException(printable(f"{run}: {error}")) from None
