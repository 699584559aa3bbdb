"""Whether a command acts on a cluster or on this user's local runs."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

import click

from curfew.local.records.store import Store
from curfew.reports import ReportError

_Command = Callable[..., None]
_MOST_COMPLETED = 200
_ONLY_FOR_LIVE_RUNS = ("stop", "extend", "approve", "deny")

namespace_option = click.option("-n", "--namespace", metavar="NS", help="The namespace. Default: the kubeconfig's.")


def cluster_or_local(command: _Command) -> _Command:
    """The command gets `context`, and `store`, which is None for a cluster."""

    @click.option("--context", metavar="NAME", help="The kubeconfig context to use.")
    @click.option("--local", is_flag=True, help="Take the runs of `curfew run`. It is the default with no kubeconfig.")
    @wraps(command)
    def with_place(local: bool, context: str | None, **others: Any) -> None:
        if local and context:
            raise click.UsageError("Give either --local or --context.")
        is_local = local or not (context or _has_cluster())
        try:
            command(store=Store.of_the_user() if is_local else None, context=context, **others)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(str(error)) from error

    return with_place


def local_hint(run: str) -> str:
    """To end an error about a cluster's run."""
    return ". A local run has that name: give --local" if Store.of_the_user().find(run) else ""


def complete_run(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    """Only local names, since a key press must not wait for a cluster or its login."""
    if not context.params.get("local") and (context.params.get("context") or _has_cluster()):
        return []
    store = Store.of_the_user()
    records = store.unfinished() if context.command.name in _ONLY_FOR_LIVE_RUNS else store.records()
    return sorted({record.name for record in records[-_MOST_COMPLETED:] if record.name.startswith(start)})


def prune_local_runs() -> None:
    """The commands that report do this too. Where it fails, nothing is deleted."""
    store = Store.of_the_user()
    with suppress(ReportError, OSError):
        if store.is_due_for_pruning():
            from curfew.archive.local_runs import LocalArchive

            with LocalArchive(store):
                pass


def _has_cluster() -> bool:
    """A KUBECONFIG that names no file is a mistake to point out."""
    is_named = os.environ.get("KUBECONFIG") or "KUBERNETES_SERVICE_HOST" in os.environ
    return bool(is_named) or Path("~/.kube/config").expanduser().is_file()
