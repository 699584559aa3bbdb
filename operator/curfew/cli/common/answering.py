"""What `curfew approve`, `deny` and `resolve` share: finding the call, and giving it a person's word."""

import asyncio
from collections.abc import Callable

import click

from curfew.api.resources.status import PendingApproval, RunStatus, UnresolvedCall
from curfew.api.text import printable
from curfew.api.wire.answers import Answers, Approval, Resolution
from curfew.cli.common.place import local_hint
from curfew.local.records.orders import LocalOrder, OrderRefused, RunHasEnded, give, live_run
from curfew.local.records.resolving import resolve_finished
from curfew.local.records.store import Store
from curfew.rules.run.actions import cut_write, waiting_call
from curfew.rules.spec.limits import Rejection


def answer(
    run: str,
    call: int | None,
    word: Approval | Resolution,
    namespace: str | None,
    store: Store | None,
    context: str | None,
) -> PendingApproval | UnresolvedCall:
    """Returns the call that was answered."""
    chosen: list[PendingApproval | UnresolvedCall] = []

    def choose(status: RunStatus) -> str:
        chosen.append(found := waiting_call(status, call) if isinstance(word, Approval) else cut_write(status, call))
        return found.id if isinstance(found, PendingApproval) else str(found.call)

    try:
        if store:
            _here(store, run, choose, word)
        else:
            asyncio.run(_in_cluster(context, namespace, run, choose, word))
    except (OrderRefused, Rejection) as refusal:
        lines = f"{run}: {refusal}".split("\n")
        raise click.ClickException("\n".join(map(printable, lines))) from None
    return chosen[-1]


def _here(store: Store, run: str, choose: Callable[[RunStatus], str], word: Approval | Resolution) -> None:
    def answers_to(status: RunStatus) -> Answers:
        key = choose(status)
        return Answers(approvals={key: word}) if isinstance(word, Approval) else Answers(resolutions={int(key): word})

    try:
        record = live_run(store, run)
    except RunHasEnded:
        if isinstance(word, Approval):
            raise
        resolve_finished(store, run, answers_to)
    else:
        give(record, LocalOrder(answers=answers_to(RunStatus.of(record.read() or {}))))


async def _in_cluster(
    context: str | None,
    namespace: str | None,
    run: str,
    choose: Callable[[RunStatus], str],
    word: Approval | Resolution,
) -> None:
    from curfew.kube import KubeError, connect
    from curfew.submit import answer as in_cluster

    try:
        async with connect(context) as kube:
            await in_cluster.answer(kube, namespace or kube.namespace, run.rpartition("/")[2], choose, word)
    except (KubeError, Rejection) as error:
        raise OrderRefused(f"{error}{local_hint(run)}") from None
