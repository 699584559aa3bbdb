import click

from curfew.api.text import printable
from curfew.cli.common.place import cluster_or_local, complete_run, namespace_option
from curfew.local.records.store import Store


@click.command("deny")
@click.argument("run", shell_complete=complete_run)
@click.argument("call", type=click.IntRange(min=1), required=False)
@click.option("--reason", metavar="TEXT", default="", help="What the model is told.")
@namespace_option
@cluster_or_local
def command(
    run: str, call: int | None, reason: str, namespace: str | None, store: Store | None, context: str | None
) -> None:
    """Refuse a call that waits for approval. The run goes on.

    CALL is its number. It may be left out while only one call waits.
    """
    from curfew.api.wire.answers import Approval
    from curfew.cli.common.answering import answer

    done = answer(run, call, Approval(is_approved=False, reason=printable(reason)), namespace, store, context)
    click.echo(printable(f"{run}: call {done.call} is denied: {done.summary}"))
