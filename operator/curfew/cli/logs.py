import asyncio

import click

from curfew.api.text import printable


@click.command("logs")
@click.argument("run")
@click.option("-n", "--namespace", metavar="NS", help="The namespace. Default: the kubeconfig's.")
@click.option("--context", metavar="NAME", help="The kubeconfig context to use.")
def command(run: str, namespace: str | None, context: str | None) -> None:
    """Print what the agent of a run in a cluster has printed so far. It takes no right to read pods."""
    from curfew.api.resources.status import RunStatus
    from curfew.kube import RUNS, KubeError, connect
    from curfew.submit.logs import show_log

    async def show() -> None:
        async with connect(context) as kube:
            where = namespace or kube.namespace
            if not (found := await kube.get(RUNS, where, run.rpartition("/")[2])):
                raise KubeError(f"there is no such AgentRun in the namespace {where}")
            await show_log(kube, where, RunStatus.model_validate(found.get("status", {})))

    try:
        asyncio.run(show())
    except KubeError as error:
        raise click.ClickException(printable(f"{run}: {error}")) from None
