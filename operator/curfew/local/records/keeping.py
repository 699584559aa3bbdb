"""Writes the record of a run."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

from curfew.api.resources.status import RunStatus
from curfew.local import linux
from curfew.local.environments import Environments, RunFailure
from curfew.local.preparation import Prepared
from curfew.local.records.record import RunRecord
from curfew.local.records.resuming import taking_over
from curfew.local.records.start import Start, write_start
from curfew.local.records.store import Store
from curfew.local.terminal import tell


@contextmanager
def store_for(prepared: Prepared) -> Iterator[Store]:
    """The user's, or one that is gone with the run. Raises RunFailure."""
    store = Store.of_the_user()
    try:
        store.make()
        tempfile.TemporaryFile(dir=store.root).close()
        # The run around it meters its calls, so a record here would count them twice.
        is_kept = not store.settle().run_around(os.getpid())
    except OSError as error:
        trouble = f"{store.root} cannot be written ({error.strerror}); set XDG_STATE_HOME to a folder that can"
        if prepared.quotas:
            raise RunFailure(f"quotas cannot be counted, since {trouble}") from error
        tell(f"no record of this run is kept, since {trouble}")
        is_kept = False
    if is_kept:
        yield store
        return
    with tempfile.TemporaryDirectory(prefix="curfew-") as folder:
        (store := Store(Path(folder))).make()
        yield store


class OpenRecord:
    def __init__(self, record: RunRecord, ledger: int, prepared: Prepared) -> None:
        # Whoever may still spend for the run has `ledger` open, and so shares its lock.
        self.record, self.ledger = record, ledger
        run = prepared.run
        metadata = run.metadata.as_json() | {"namespace": prepared.plan.namespace, "annotations": {}}
        metadata["labels"] = prepared.labels
        spec = {"templateRef": {"name": run.spec.template_ref.name}} if run.spec.template_ref else {}
        self._run = {"apiVersion": run.api_version, "kind": run.kind, "metadata": metadata, "spec": spec}
        self._has_failed = False
        self.on_note: Callable[[RunStatus], None] = lambda status: None

    def note(self, status: RunStatus) -> None:
        """A full disk must not keep a run from being stopped in order."""
        self.on_note(status)
        try:
            self.record.write(self._run | {"status": status.as_json()}, is_final=status.phase.is_final)
        except OSError as error:
            if not self._has_failed:
                tell(f"the run's status cannot be written to {self.record.folder}: {error.strerror}")
            self._has_failed = True
        else:
            if status.phase.is_final:
                shutil.rmtree(self.record.live_folder, ignore_errors=True)


@contextmanager
def open_record(
    store: Store, prepared: Prepared, environments: Environments, start: Start, status: RunStatus
) -> Iterator[OpenRecord]:
    """Raises CannotResume."""
    plan, previous = prepared.plan, prepared.link.chain.previous if prepared.link else None
    assert prepared.run.metadata.creation_timestamp
    record = RunRecord.of(store.root, prepared.run.metadata.creation_timestamp, plan.run_uid, plan.run)
    with ExitStack() as stack:
        with taking_over(store, previous.uid, record) if previous else nullcontext():
            record.folder.mkdir(exist_ok=True)
            kept = OpenRecord(record, stack.enter_context(linux.locked(record.ledger)), prepared)
            record.gateway_folder.mkdir(parents=True)
            record.pid_file.write_text(linux.process_name(os.getpid()))
            write_start(record, start, prepared, environments)
            kept.note(status)
        yield kept
