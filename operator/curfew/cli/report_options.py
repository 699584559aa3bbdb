"""What `timeline` and `suggest` share: where ledgers come from, and how trouble is told."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, cast

import click

from curfew.reports import ReportError

_Command = Callable[..., None]


def ledger_source(command: _Command) -> _Command:
    options = (
        click.option("-n", "--namespace", metavar="NS", help="The namespace. Default: the kubeconfig's."),
        click.option("--context", metavar="NAME", help="The kubeconfig context to use."),
        click.option(
            "--ledger",
            "ledgers",
            multiple=True,
            metavar="PATH",
            type=click.Path(exists=True, dir_okay=False, allow_dash=True),
            help="Read this ledger or exported log, not a cluster; - is standard input. May be repeated.",
        ),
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
