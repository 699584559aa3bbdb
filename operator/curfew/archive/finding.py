"""Finds the runs that `timeline` and `suggest` are asked about: in the cluster and its archive, or locally."""

import asyncio

import msgspec

from curfew.archive import ArchiveError, NoArchive
from curfew.archive.access import Access
from curfew.archive.histories import add_stored
from curfew.archive.questions import RunsQuestion
from curfew.local.records.store import Store
from curfew.reports import ReportError
from curfew.reports.history import Histories, RunHistory
from curfew.reports.wording import shown


def find_runs(archive: Access, question: RunsQuestion) -> tuple[Histories, list[RunHistory]]:
    """All that was read, and the runs that were asked for."""
    if isinstance(archive.database, Store):
        uids = [records[-1].uid if (records := archive.database.find(name)) else name for name in question.names]
        histories, question = Histories(), msgspec.structs.replace(question, names=uids)
        found = add_stored(histories, archive.runs(question))
        hint = "`curfew list --local` shows the local runs."
    elif archive.database:
        histories = Histories()
        found = add_stored(histories, archive.runs(question))
        hint = "`curfew ui` lists the archive's runs."
    else:
        histories, found, question = _in_cluster(archive.context, question)
        try:
            stored = add_stored(histories, archive.runs(_by_uid(question, found)))
            found = list({run.uid: run for run in [*found, *stored]}.values())
            hint = "The archive has none either."
        except ArchiveError as error:
            hint = f"If it was deleted, pass its pod's log from your log store with --ledger, since {error}"
            if not isinstance(error, NoArchive):
                histories.warnings.append(f"the archive was not read: {error}")
    where = f" in namespace {shown(question.namespace)}" if question.namespace else ""
    known = {word for run in found for word in (run.name, run.uid)}
    if absent := [shown(name) for name in question.names if name not in known]:
        raise ReportError(f"there is no run {absent[0]}{where}. {hint}")
    if not found:
        raise ReportError(f"no run{where} matches {shown(question.selector or '')}")
    return histories, found


def _in_cluster(context: str | None, question: RunsQuestion) -> tuple[Histories, list[RunHistory], RunsQuestion]:
    """The question comes back with the kubeconfig's namespace, if it had none."""
    from curfew.reports.cluster import read_runs  # The Kubernetes client is slow to import.

    reading = read_runs(question.names, question.selector, question.namespace, context, question.with_descendants)
    histories, found, namespace = asyncio.run(reading)
    return histories, found, msgspec.structs.replace(question, namespace=namespace)


def _by_uid(question: RunsQuestion, found: list[RunHistory]) -> RunsQuestion:
    """A name that the cluster has means that run, and no earlier one."""
    uids = {run.name: run.uid for run in found}
    return msgspec.structs.replace(question, names=[uids.get(name, name) for name in question.names])
