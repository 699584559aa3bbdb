import asyncio
import sys
from collections.abc import Callable, Sequence
from typing import Any

import click

from curfew.api.selectors import label_filters
from curfew.api.text import printable
from curfew.cli.common.place import cluster_or_local, complete_run, local_hint
from curfew.local.records.orders import LocalOrder, OrderRefused, RunHasEnded, give, live_run
from curfew.local.records.store import Store

_Choice = Callable[[dict[str, Any]], bool]
_AT_ONCE = 16


@click.command("stop")
@click.argument("runs", metavar="[RUN...]", nargs=-1, shell_complete=complete_run)
@click.option("--all", "everything", is_flag=True, help="Stop every run that has not ended, in place of RUN.")
@click.option("-l", "--selector", metavar="LABELS", help="With --all: only the runs with these labels, as team=search.")
@click.option("--reason", metavar="TEXT", default="someone ran curfew stop", help="What tools and the status are told.")
@click.option("-n", "--namespace", metavar="NS", help="The namespace. Default: the kubeconfig's; for local runs, all.")
@click.option("-A", "--all-namespaces", is_flag=True, help="With --all: the runs of every namespace.")
@cluster_or_local
def command(
    runs: tuple[str, ...],
    everything: bool,
    selector: str | None,
    reason: str,
    namespace: str | None,
    all_namespaces: bool,
    store: Store | None,
    context: str | None,
) -> None:
    """Stop runs: their calls are cancelled, and then their agents are ended. It does not wait for that.

    A selector goes by the labels that quotas go by, so those of a run's template and namespace count too.
    """
    if bool(runs) == everything or (runs and (selector is not None or all_namespaces)):
        raise click.UsageError("Give either RUN, or --all with perhaps --selector and --all-namespaces.")
    chosen, reason = _choice(selector) if everything else None, printable(reason)
    if store:
        live = store.settle().read_runs(None if all_namespaces else namespace, 0)[0] if chosen else []
        keys = [(run["metadata"]["name"], run["metadata"]["uid"]) for run in filter(chosen, live)]
        outcomes = [_here(store, name, key, reason) for name, key in (*zip(runs, runs, strict=True), *keys)]
    else:
        outcomes = asyncio.run(_in_cluster(context, namespace, all_namespaces, runs, chosen, reason))
    if not outcomes:
        click.echo("There is no live run to stop.", err=True)
    sys.exit(0 if all(outcomes) else 1)


def _choice(text: str | None) -> _Choice:
    from curfew.reports.listing import is_live

    try:
        filters = [] if text is None else label_filters(text)
    except ValueError as error:
        raise click.BadParameter(printable(str(error)), param_hint="--selector") from None

    def is_chosen(run: dict[str, Any]) -> bool:
        status = run.get("status", {})
        # A disrupted run has ended, but the operator may be about to resume it.
        goes_on = is_live(run) or "uid" not in status.get("resumedBy", {"uid": None})
        labels = run["metadata"].get("labels", {}) | status.get("labels", {})
        return goes_on and all(one.is_met_by(labels) for one in filters)

    return is_chosen


def _here(store: Store, name: str, name_or_uid: str, reason: str) -> bool:
    try:
        give(live_run(store, name_or_uid), LocalOrder(stop=reason))
    except RunHasEnded:
        return _told(name, was_live=False)
    except OrderRefused as refusal:
        return _failed(name, str(refusal))
    return _told(name, was_live=True)


async def _in_cluster(
    context: str | None,
    namespace: str | None,
    all_namespaces: bool,
    names: Sequence[str],
    chosen: _Choice | None,
    reason: str,
) -> list[bool]:
    from curfew.kube import RUNS, Kube, KubeError, connect
    from curfew.submit.stop import stop

    room = asyncio.Semaphore(_AT_ONCE)

    async def stop_one(kube: Kube, where: str, name: str) -> bool:
        shown = f"{where}/{name}" if all_namespaces else name
        try:
            async with room:
                return _told(shown, was_live=await stop(kube, where, name.rpartition("/")[2], reason))
        except KubeError as error:
            return _failed(shown, f"{error}{local_hint(name)}")

    try:
        async with connect(context) as kube:
            namespace = namespace or kube.namespace
            targets = [(namespace, name) for name in names]
            if chosen:
                listed = kube.list(RUNS, None if all_namespaces else namespace)
                targets = [
                    (run["metadata"]["namespace"], run["metadata"]["name"]) async for run in listed if chosen(run)
                ]
            return await asyncio.gather(*(stop_one(kube, *target) for target in targets))
    except KubeError as error:
        raise click.ClickException(printable(f"{error}{local_hint(names[0]) if names else ''}")) from None


def _told(run: str, *, was_live: bool) -> bool:
    click.echo(printable(f"{run}: {'is stopping' if was_live else 'has already ended'}"))
    return True


def _failed(run: str, why: str) -> bool:
    click.echo(printable(f"Error: {run}: {why}"), err=True)
    return False
