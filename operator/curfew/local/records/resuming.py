"""Finds in the records what a local run takes over from an earlier one, and lets that be resumed once."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from curfew.api.resources.run import AgentRun
from curfew.api.resources.status import Inherited, RunStatus, Successor
from curfew.local import linux
from curfew.local.records.record import RunRecord
from curfew.local.records.start import Start, read_start
from curfew.local.records.store import Store
from curfew.rules.run.chains import resumed_by
from curfew.rules.spec.resuming import CannotResume


@dataclass(frozen=True)
class Earlier:
    record: RunRecord
    start: Start
    run: AgentRun
    successor: RunStatus | None


def find_earlier(store: Store, name_or_uid: str) -> Earlier:
    """Of several with one name, the newest. Raises CannotResume."""
    if "CURFEW_RUN" in os.environ or store.settle().run_around(os.getpid()):
        raise CannotResume(name_or_uid, "cannot be resumed by a run's own processes; use another terminal")
    record = next(reversed(store.find(name_or_uid)), None)
    if not (record and (stored := record.read())):
        raise CannotResume(name_or_uid, "is not among the local runs; `curfew list --local` shows them")
    if not (start := read_start(record)):
        raise CannotResume(record.name, "is so old that only its totals are kept")
    if not os.path.isdir(start.folder):
        raise CannotResume(record.name, f"has lost its workspace: the folder {start.folder} is gone")
    status = _without_a_void_successor(store, RunStatus.of(stored))
    run = AgentRun.model_validate(start.run | {"metadata": stored["metadata"]})
    run.status = status.model_copy(update={"inherited": start.inherited and Inherited.model_validate(start.inherited)})
    return Earlier(record, start, run, _status_of(store, status.resumed_by.uid) if status.resumed_by else None)


@contextmanager
def taking_over(store: Store, earlier_uid: str, record: RunRecord) -> Iterator[None]:
    """The new run's record must have its status by the end. Raises CannotResume."""
    [earlier] = store.find(earlier_uid)
    with linux.locked(earlier.ledger):
        stored = earlier.read() or {}
        status = _without_a_void_successor(store, RunStatus.of(stored))
        if status.resumed_by:
            raise CannotResume(earlier.name, f"is already resumed by {status.resumed_by.name}")
        status = resumed_by(status, Successor(name=record.name, uid=record.uid))
        earlier.write(stored | {"status": status.as_json()}, is_final=True)
        record.folder.mkdir()
        with suppress(FileNotFoundError):
            shutil.copy(earlier.handover, record.handover)
        yield


def _without_a_void_successor(store: Store, status: RunStatus) -> RunStatus:
    """One that was killed before it had a status has done nothing."""
    is_void = status.resumed_by and not _status_of(store, status.resumed_by.uid)
    return status.model_copy(update={"resumed_by": None}) if is_void else status


def _status_of(store: Store, uid: str | None) -> RunStatus | None:
    stored = next((record.read() for record in store.find(uid or "")), None)
    return RunStatus.of(stored) if stored else None
