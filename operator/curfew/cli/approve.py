import click

from curfew.api.text import printable
from curfew.cli.common.place import cluster_or_local, complete_run, namespace_option
from curfew.local.records.store import Store


@click.command("approve")
@click.argument("run", shell_complete=complete_run)
@click.argument("call", type=click.IntRange(min=1), required=False)
@namespace_option
@cluster_or_local
def command(run: str, call: int | None, namespace: str | None, store: Store | None, context: str | None) -> None:
    """Let a call that waits for approval run, once. `curfew timeline RUN` shows its arguments.

    CALL is its number. It may be left out while only one call waits.
    """
    from curfew.api.wire.answers import Approval
    from curfew.cli.common.answering import answer

    done = answer(run, call, Approval(is_approved=True), namespace, store, context)
    click.echo(printable(f"{run}: call {done.call} is approved: {done.summary}"))
