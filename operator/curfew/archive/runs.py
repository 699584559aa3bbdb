"""Gives stored runs back, with their ledgers."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from curfew.archive.questions import RunsQuestion, StoredRun
from curfew.archive.schema import LineRow, RunRow, Status
from curfew.archive.scopes import labelled
from curfew.archive.writer import DELETED

# Of the runs that a selector matches, the newest.
MAX_SELECTED_RUNS = 500
# In one answer. A run past that comes with its totals and status alone.
MAX_LINES = 100_000


def stored_runs(session: Session, question: RunsQuestion, max_lines: int = MAX_LINES) -> list[StoredRun]:
    asked_for = _asked_for(session, question)
    runs = list(asked_for.values())
    if question.with_descendants:
        firsts = {run.chain_uid or run.uid for run in runs}
        in_their_chains = or_(RunRow.chain_uid.in_(firsts), RunRow.uid.in_(firsts))
        runs += session.scalars(select(RunRow).where(in_their_chains, RunRow.id.not_in(asked_for)))
        children = defaultdict(list)
        for run in session.scalars(
            select(RunRow).where(RunRow.root_id.in_({run.root_id for run in runs})).order_by(RunRow.id)
        ):
            children[run.parent_uid].append(run)
        for run in runs:
            runs += (child for child in children[run.uid] if child.id not in asked_for)
    # An imported ledger may name any run as its parent, and the asker may have the right to one namespace only.
    runs = [run for run in runs if not question.namespace or run.namespace == question.namespace]
    ledgers = _ledgers(session, runs, max_lines)
    is_among_them = Status.run_id.in_([run.id for run in runs])
    statuses = {status.run_id: status.body for status in session.scalars(select(Status).where(is_among_them))}
    return [
        StoredRun(
            namespace=run.namespace,
            name=run.name,
            uid=run.uid,
            parent_uid=run.parent_uid,
            chain_uid=run.chain_uid,
            created=datetime.fromtimestamp(run.created, UTC),
            last_time=datetime.fromtimestamp(run.last_time, UTC),
            is_deleted=run.phase == DELETED,
            status=statuses.get(run.id),
            spent=run.accounts.total,
            ledger="\n".join(ledgers[run.id]),
            omission=_omission(run, len(ledgers[run.id])),
            is_asked_for=run.id in asked_for,
        )
        for run in runs
    ]


def _asked_for(session: Session, question: RunsQuestion) -> dict[int, RunRow]:
    newest = select(RunRow).order_by(RunRow.created.desc(), RunRow.id.desc())
    newest = newest.where(RunRow.namespace == question.namespace) if question.namespace else newest
    queries = [newest.where(or_(RunRow.name == name, RunRow.uid == name)).limit(1) for name in question.names]
    if question.selector is not None:
        queries.append(newest.where(*labelled(question.selector, RunRow.id)).limit(MAX_SELECTED_RUNS))
    return {run.id: run for query in queries for run in session.scalars(query)}


def _ledgers(session: Session, runs: Sequence[RunRow], room: int) -> defaultdict[int, list[str]]:
    """Whole ledgers as long as they fit, then the end of one more."""
    lines, whole, queries = select(LineRow.run_id, LineRow.body), [], []
    for run in (run for run in runs if not run.is_pruned):
        if run.line_count > room:
            queries.append(lines.where(LineRow.run_id == run.id).order_by(LineRow.seq.desc()).limit(room))
            break
        whole.append(run.id)
        room -= run.line_count
    ledgers: defaultdict[int, list[str]] = defaultdict(list)
    for query in lines.where(LineRow.run_id.in_(whole)).order_by(LineRow.run_id, LineRow.seq), *queries:
        for run_id, body in session.execute(query):
            ledgers[run_id].append(body)
    return ledgers


def _omission(run: RunRow, lines_given: int) -> str | None:
    if run.is_pruned and run.line_count:
        return "its calls are older than the archive's retention, and only its totals are kept"
    if lines_given < run.line_count:
        return f"only the last {lines_given:,} of its {run.line_count:,} ledger lines are shown"
    if run.lacks_lines and not run.line_count:
        return "the archive never saw its ledger, and has only its status"
    return None
