"""Turns stored runs into what the timeline and `suggest` work on."""

from collections.abc import Iterable

from curfew.api.resources.status import RunStatus
from curfew.archive.questions import StoredRun
from curfew.reports.history import Histories, RunHistory
from curfew.reports.reader import LedgerReader


def add_stored(histories: Histories, runs: Iterable[StoredRun]) -> list[RunHistory]:
    """Adds the runs, or completes those that were read from the cluster. Returns those that were asked for."""
    asked_for = []
    for run in runs:
        history = histories.runs.get(run.uid) or histories.runs.setdefault(run.uid, _history(run))
        history.archived = run.spent
        history.omission = None if history.seqs else run.omission
        reader = LedgerReader(history.add, verbatim=True)
        reader.feed(run.ledger.encode())
        reader.end_line()
        if run.is_asked_for:
            asked_for.append(history)
    return asked_for


def _history(run: StoredRun) -> RunHistory:
    status = RunStatus.model_validate_json(run.status) if run.status else None
    history = RunHistory(run.namespace, run.name, run.uid, run.created, run.last_time, run.parent_uid, status)
    history.is_deleted, history.chain_uid = run.is_deleted, run.chain_uid
    return history
