"""Reads runs from ledger files and exported logs."""

from collections.abc import Iterable, Sequence
from typing import BinaryIO

from curfew.reports import ReportError
from curfew.reports.exports import read_export
from curfew.reports.family import chain
from curfew.reports.history import Histories, RunHistory
from curfew.reports.reader import LedgerReader
from curfew.reports.wording import shown, time_text

_MAX_RUNS_NAMED = 10


def read_files(files: Iterable[tuple[str, BinaryIO]]) -> Histories:
    """Takes each file with its name."""
    histories = Histories()
    for name, file in files:
        reader = LedgerReader(histories.add)
        for _ in read_export(shown(name), file, reader):
            pass
        histories.finish_file(shown(name), reader)
    if not histories.runs:
        raise histories.nothing_found()
    return histories


def matching(histories: Histories, names: Sequence[str], namespace: str | None) -> list[RunHistory]:
    """The runs with these names or UIDs; with none given, all."""
    runs = [run for run in histories.runs.values() if namespace in (None, run.namespace)]
    known = {word for run in runs for word in (run.name, run.uid)}
    absent = [shown(name) for name in names if name not in known]
    if absent or not runs:
        what = " ".join(["run", *absent, *([f"in namespace {shown(namespace)}"] if namespace else [])])
        raise ReportError(f"the ledger has no {what}. It has:\n{_listing(list(histories.runs.values()))}")
    return [run for run in runs if not names or run.name in names or run.uid in names]


def the_run(histories: Histories, name: str | None, namespace: str | None) -> RunHistory:
    """The run that is named; with none named, the only one that is not another's child, or a chain's last."""
    runs = matching(histories, [name] if name else [], namespace)
    if not name:
        runs = [run for run in runs if run.parent_uid not in histories.runs] or runs
        runs = [linked[-1]] if len(linked := chain(runs[0], runs)) == len(runs) else runs
    if len(runs) > 1:
        raise ReportError(f"the ledger has {len(runs)} such runs. Give one's name or UID:\n{_listing(runs)}")
    return runs[0]


def _listing(runs: list[RunHistory]) -> str:
    newest = sorted(runs, key=lambda run: run.first_time, reverse=True)[:_MAX_RUNS_NAMED]
    lines = [
        f"  {shown(run.name)}  {shown(run.uid)}  namespace {shown(run.namespace)}  {time_text(run.first_time)}"
        for run in newest
    ]
    return "\n".join([*lines, f"  and {len(runs) - len(newest)} older"] if len(runs) > len(newest) else lines)
