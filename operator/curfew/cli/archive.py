from datetime import timedelta

import click

from curfew.archive.access import open_database
from curfew.archive.dates import duration
from curfew.cli.common.report_options import DATABASE_VARIABLE, errors_shown, opened, warn
from curfew.cli.operator import address

_LONGEST_RETENTION = timedelta(days=36_500)


def _retention(context: click.Context, parameter: click.Parameter, text: str | None) -> timedelta | None:
    if text and not timedelta() < (duration(text.lower()) or timedelta()) <= _LONGEST_RETENTION:
        raise click.BadParameter("must be a length of time, such as 90d or 12h")
    return duration(text.lower()) if text else None


@click.command("archive")
@click.argument(
    "ledgers", metavar="[LEDGER]...", nargs=-1, type=click.Path(exists=True, dir_okay=False, allow_dash=True)
)
@click.option(
    "--database",
    required=True,
    metavar="URL",
    envvar=DATABASE_VARIABLE,
    show_envvar=True,
    help="A SQLite file, or a postgresql:// URL.",
)
@click.option("--import", "imports", is_flag=True, help="Store the LEDGER files, or - for standard input, and exit.")
@click.option("--namespace", "namespaces", multiple=True, metavar="NS", help="May be repeated. Default: all.")
@click.option(
    "--retention", callback=_retention, metavar="90d", help="How long to keep a run's calls. Default: for ever."
)
@click.option(
    "--listen", callback=address, default="127.0.0.1:8080", show_default=True, metavar="HOST:PORT", help="On loopback."
)
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text", show_default=True)
def command(
    ledgers: tuple[str, ...],
    database: str,
    imports: bool,
    namespaces: tuple[str, ...],
    retention: timedelta | None,
    listen: tuple[str, int],
    log_format: str,
) -> None:
    """Keep runs and their ledgers in a database, after their pods are gone."""
    if imports != bool(ledgers):
        raise click.UsageError("To store ledger files, give --import and their paths.")
    with errors_shown(), open_database(database) as store:
        import uvloop

        from curfew.archive.program import import_ledgers, keep_archive
        from curfew.archive.server import is_loopback
        from curfew.controller.logs import start_logging
        from curfew.kube import KubeError

        if not is_loopback(listen[0]):
            raise click.UsageError("--listen must be on loopback, since the archive asks nobody who they are.")
        store.migrate()
        if imports:
            done, warnings = import_ledgers(store, opened(ledgers))
            click.echo(done)
            warn(warnings)
            return
        start_logging(as_json=log_format == "json")
        try:
            uvloop.run(keep_archive(store, sorted(set(namespaces)), listen, retention))
        except KubeError as error:
            raise click.ClickException(str(error)) from error
