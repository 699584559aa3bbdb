"""Reads runs from a cluster: a run's status, and the ledger in its gateway's log."""

import asyncio
from collections.abc import Sequence
from datetime import datetime
from http import HTTPStatus

from curfew.api.labels import GATEWAY_CONTAINER
from curfew.api.resources.status import RunStatus
from curfew.api.wire.ledger import Record
from curfew.kube import RUNS, ApiError, Json, Kube, KubeError, connect
from curfew.reports import ReportError
from curfew.reports.family import chain, tree
from curfew.reports.history import Histories, RunHistory
from curfew.reports.reader import LedgerReader

_LOGS_AT_ONCE = 8


async def read_runs(
    names: Sequence[str], selector: str | None, namespace: str | None, context: str | None, with_descendants: bool
) -> tuple[Histories, list[RunHistory], str]:
    """All that was read; those of the runs that are named or that the label selector matches; and the namespace."""
    try:
        async with connect(context) as kube:
            namespace, histories = namespace or kube.namespace, Histories()
            bodies = [body for name in names if (body := await kube.get(RUNS, namespace, name))]
            if selector is not None:
                bodies += [body async for body in kube.list(RUNS, namespace, selector)]
            runs = found = list({run.uid: run for run in map(_history, bodies)}.values())
            if found and with_descendants:
                try:
                    listed = [body async for body in kube.list(RUNS, namespace)]
                    linked = [_history(body) for body in listed if "chain" in body.get("status", {})]
                    roots, children = [one for run in found for one in chain(run, linked)], _with_parents(listed)
                    runs = [run for root in roots for _, run in tree(root, children)]
                except ApiError as error:
                    histories.warnings.append(f"child runs and the rest of its chain are left out: {error}")
            await _read_logs(kube, histories, runs)
            return histories, found, namespace
    except KubeError as error:
        raise ReportError(str(error)) from error


def _history(body: Json) -> RunHistory:
    metadata, status = body["metadata"], RunStatus.of(body)
    created = datetime.fromisoformat(metadata["creationTimestamp"])
    last = status.completion_time or created
    first = status.chain.first_uid if status.chain and status.chain.previous else None
    return RunHistory(
        metadata["namespace"], metadata["name"], metadata["uid"], created, last, status.parent_uid, status, first
    )


def _with_parents(bodies: list[Json]) -> list[RunHistory]:
    uids = {body["metadata"]["name"]: body["metadata"]["uid"] for body in bodies}
    children = []
    for body in bodies:
        if parent := body["spec"].get("parentRef"):
            child = _history(body)
            # A pinned UID wins: the parent's name may since have gone to another run.
            child.parent_uid = child.parent_uid or uids.get(parent["name"])
            children.append(child)
    return children


async def _read_logs(kube: Kube, histories: Histories, runs: list[RunHistory]) -> None:
    histories.runs = {run.uid: run for run in runs}
    waiting = iter(histories.runs.values())

    async def work() -> None:
        for run in waiting:
            if run.status and (pod := run.status.pod_name):
                await _read_ledger(kube, histories, run, pod)

    await asyncio.gather(*(work() for _ in range(_LOGS_AT_ONCE)))
    histories.warnings.sort()


async def _read_ledger(kube: Kube, histories: Histories, run: RunHistory, pod: str) -> None:
    def take(record: Record) -> None:
        if record.run_uid == run.uid:
            run.add(record)

    # After a restart of the gateway, the ledger's start is in the previous container's log.
    for previous in (False, True):
        reader = LedgerReader(take, verbatim=True)
        try:
            async for chunk in kube.log(run.namespace, pod, GATEWAY_CONTAINER, previous=previous):
                reader.feed(chunk)
        except KubeError as error:
            # With no previous container, the gap in the ledger says all there is to say.
            if not (previous and isinstance(error, ApiError) and error.status == HTTPStatus.BAD_REQUEST):
                run.unreadable = f"cannot read the ledger in pod {pod}: {error}"
            return
        finally:
            histories.finish_reading(run.name, reader)
        if run.started:
            return
