"""What the commands that report share: where ledgers come from, and how trouble is told."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, BinaryIO, cast

import click

from curfew.archive.access import Access
from curfew.cli.common.place import cluster_or_local, namespace_option
from curfew.local.records.store import Store
from curfew.reports import ReportError

_Command = Callable[..., None]

DATABASE_VARIABLE = "CURFEW_DATABASE"


def archive_source(command: _Command) -> _Command:
    """The command gets these options as one argument, `archive`."""

    @cluster_or_local
    @click.option(
        "--archive-namespace",
        metavar="NS",
        default="curfew-system",
        envvar="CURFEW_ARCHIVE_NAMESPACE",
        show_default=True,
        show_envvar=True,
        help="Where the cluster's archive runs.",
    )
    @click.option(
        "--database",
        metavar="URL",
        envvar=DATABASE_VARIABLE,
        show_envvar=True,
        help="Read this archive, not a cluster: a SQLite file, or a postgresql:// URL.",
    )
    @wraps(command)
    def with_archive(
        database: str | None, store: Store | None, context: str | None, archive_namespace: str, **others: Any
    ) -> None:
        is_asked_for = click.get_current_context().params["local"]
        command(archive=Access(store if is_asked_for else database or store, context, archive_namespace), **others)

    return with_archive


def ledger_source(command: _Command) -> _Command:
    options = (
        namespace_option,
        click.option(
            "--ledger",
            "ledgers",
            multiple=True,
            metavar="PATH",
            type=click.Path(exists=True, dir_okay=False, allow_dash=True),
            help="Read this ledger or exported log, not a cluster; - is standard input. May be repeated.",
        ),
        archive_source,
    )
    for option in reversed(options):
        command = option(command)
    return command


def opened(paths: Iterable[str]) -> Iterator[tuple[str, BinaryIO]]:
    for path in paths:
        with click.open_file(path, "rb") as file:
            yield "standard input" if path == "-" else path, cast(BinaryIO, file)


@contextmanager
def errors_shown() -> Iterator[None]:
    try:
        yield
    except (ReportError, OSError) as error:
        raise click.ClickException(str(error)) from error


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        click.secho(f"Warning: {warning}", fg="yellow", err=True)
