import click

from curfew.cli.common.limit_options import limit_options, read_limits
from curfew.cli.common.place import cluster_or_local, complete_run, local_hint, namespace_option
from curfew.local.records.store import Store


@click.command("extend")
@click.argument("run", shell_complete=complete_run)
@limit_options("Add so much: {}.")
@click.option("--exceed-template", is_flag=True, help="Go past the template's budget. Takes the right to create pods.")
@namespace_option
@cluster_or_local
def command(
    run: str, exceed_template: bool, namespace: str | None, store: Store | None, context: str | None, **more: str | None
) -> None:
    """Add to the budget of a live AgentRun, and wait until that is in force. A run that is held for it goes on.

    The run's maxTimeout bounds its time.
    """
    import asyncio

    from curfew.api.resources.budget import Budget
    from curfew.api.text import printable
    from curfew.local.records.orders import LocalOrder, OrderRefused, give, live_run
    from curfew.rules.spec.limits import WRITTEN, Limit, Rejection

    if not (wanted := read_limits(more)).editable:
        raise click.UsageError("Give at least one of --cost, --tokens, --tool-calls and --timeout.")

    async def in_cluster() -> Budget:
        from curfew.kube import KubeError, connect
        from curfew.submit.extend import PATIENCE, extend

        try:
            async with connect(context) as kube:
                name = run.rpartition("/")[2]
                return await extend(kube, namespace or kube.namespace, name, wanted, exceeds_template=exceed_template)
        except (Rejection, KubeError) as error:
            raise OrderRefused(f"{error}{local_hint(run)}") from None
        except TimeoutError:
            raise OrderRefused(
                f"nothing was confirmed within {PATIENCE} s. Is the operator running? An edit may still come "
                "into force, so compare spec.budget with status.budget before you try again"
            ) from None

    try:
        if store:
            order = LocalOrder(extend=wanted.as_json(), exceeds_template=exceed_template)
            budget = Budget.model_validate(give(live_run(store, run), order).budget)
        else:
            budget = asyncio.run(in_cluster())
    except OrderRefused as refusal:
        raise click.ClickException(printable(f"{run}: {refusal}")) from None
    for name in wanted.editable:
        click.echo(f"{run}: budget.{name} is now {Limit(budget.editable[name], WRITTEN)}")
