import click

from curfew.cli.common.limit_options import limit_options, read_limits
from curfew.cli.common.place import cluster_or_local, namespace_option
from curfew.local.records.store import Store


@click.command("correct")
@click.argument("quota")
@limit_options("What the lost runs did spend beyond their last reports: {}. Default: 0.", has_timeout=False)
@click.option("--cluster-quota", is_flag=True, help="QUOTA is a ClusterAgentRunQuota.")
@namespace_option
@cluster_or_local
def command(
    quota: str,
    cluster_quota: bool,
    namespace: str | None,
    store: Store | None,
    context: str | None,
    **sizes: str | None,
) -> None:
    """Take back what a quota has assumed: a run that leaves no final count, as on a lost node, pays its whole budget.

    In a cluster it takes the right to patch the quota's status.
    """
    import asyncio

    from curfew.api.resources.quota import QuotaStatus
    from curfew.api.text import printable
    from curfew.api.wire.amounts import DIMENSIONS, Amount
    from curfew.local.records import quotas
    from curfew.rules.quotas.stored import CLUSTER_KIND, NAMESPACED_KIND
    from curfew.rules.spec.limits import Rejection

    if cluster_quota and namespace:
        raise click.UsageError("Give either --cluster-quota or --namespace.")
    really_spent = Amount.of(read_limits(sizes))

    async def in_cluster() -> tuple[QuotaStatus, QuotaStatus]:
        from curfew.kube import KubeError, connect
        from curfew.submit.correct import correct

        try:
            async with connect(context) as kube:
                return await correct(kube, "" if cluster_quota else namespace or kube.namespace, quota, really_spent)
        except KubeError as error:
            raise Rejection(str(error)) from None

    try:
        kind = CLUSTER_KIND if cluster_quota else NAMESPACED_KIND
        before, after = quotas.correct(store, kind, quota, really_spent) if store else asyncio.run(in_cluster())
    except Rejection as rejection:
        raise click.ClickException(printable(f"{quota}: {rejection}")) from None
    lines = [
        f"the {count.period.lower()} now counts {one.quantity(one.of(after.counts[count.period].spent))}; "
        f"it counted {one.quantity(one.of(count.spent))}, with {one.quantity(one.of(count.assumed))} assumed"
        for count in before.limits or before.other_periods
        for one in DIMENSIONS
        if one.of(count.assumed)
    ]
    for line in lines or ["nothing was assumed"]:
        click.echo(printable(f"{quota}: {line}"))
