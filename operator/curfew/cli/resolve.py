import click

from curfew.api.text import printable
from curfew.cli.common.place import cluster_or_local, complete_run, namespace_option
from curfew.local.records.store import Store


@click.command("resolve")
@click.argument("run", shell_complete=complete_run)
@click.argument("call", type=click.IntRange(min=1))
@click.option("--applied", is_flag=True, help="You found that the write took effect. It is not sent again.")
@click.option("--not-applied", is_flag=True, help="You found that it changed nothing. It may be sent again.")
@namespace_option
@cluster_or_local
def command(
    run: str,
    call: int,
    applied: bool,
    not_applied: bool,
    namespace: str | None,
    store: Store | None,
    context: str | None,
) -> None:
    """Say what became of an unresolved call, once you have looked it up. The run may have finished.

    The ledger keeps what Curfew saw. Your word is recorded beside that, and cannot be changed.
    """
    from curfew.api.wire.answers import Resolution
    from curfew.cli.common.answering import answer

    if applied == not_applied:
        raise click.UsageError("Give either --applied or --not-applied.")
    done = answer(run, call, Resolution(is_applied=applied), namespace, store, context)
    click.echo(printable(f"{run}: call {done.call} is resolved as {'' if applied else 'not '}applied: {done.summary}"))
