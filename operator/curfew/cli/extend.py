from typing import Any

import click

from curfew.cli.place import cluster_or_local, complete_run, local_hint
from curfew.local.records.store import Store


@click.command("extend")
@click.argument("run", shell_complete=complete_run)
@click.option("--cost", metavar="N", help="Add so many dollars.")
@click.option("--tokens", metavar="N", help="Add so many tokens.")
@click.option("--tool-calls", metavar="N", help="Add so many tool calls.")
@click.option("--timeout", metavar="D", help="Add so much time, such as 30m. The run's maxTimeout bounds it.")
@click.option("--exceed-template", is_flag=True, help="Go past the template's budget. Takes the right to create pods.")
@click.option("-n", "--namespace", metavar="NS", help="The namespace. Default: the kubeconfig's.")
@cluster_or_local
def command(
    run: str, exceed_template: bool, namespace: str | None, store: Store | None, context: str | None, **more: str | None
) -> None:
    """Add to the budget of a live AgentRun, and wait until that is in force. A run that is held for it goes on."""
    import asyncio

    from curfew.api.resources.budget import Budget
    from curfew.api.text import printable
    from curfew.local.records.orders import LocalOrder, OrderRefused, give, live_run
    from curfew.rules.spec.limits import WRITTEN, Limit, Rejection, read_addition

    additions: dict[str, Any] = {}
    for option, text in more.items():
        name = {"cost": "costUSD", "tool_calls": "toolCalls"}.get(option, option)
        try:
            additions |= {} if text is None else read_addition(name, text).editable
        except Rejection as rejection:
            raise click.BadParameter(str(rejection), param_hint=f"--{option.replace('_', '-')}") from None
    if not additions:
        raise click.UsageError("Give at least one of --cost, --tokens, --tool-calls and --timeout.")

    wanted = Budget.model_construct(**additions)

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
    for name in additions:
        click.echo(f"{run}: budget.{name} is now {Limit(budget.editable[name], WRITTEN)}")
