"""Writes the record of a run, and reads back how it was started."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from curfew.api.resources.status import RunStatus
from curfew.api.wire.base import Wire, encode
from curfew.local import linux
from curfew.local.environments import Environments, RunFailure
from curfew.local.preparation import Prepared
from curfew.local.records.record import RunRecord, replace_file
from curfew.local.records.store import Store
from curfew.local.terminal import tell

REDACTED = "[secret]"
# A shorter value may be part of other text by chance.
_SHORTEST_SECRET = 8


class Start(Wire, kw_only=True):
    """Secrets are in it by name only. Where a key's value was typed into the command, `REDACTED` stands for it."""

    # Merged with its template.
    run: dict[str, Any]
    # The templates, policies and quotas that it was started with.
    others: list[dict[str, Any]] = []
    # What followed `--`.
    command: list[str] = []
    folder: str
    # The variable for each NAME/KEY of `--secret`.
    secret_variables: dict[str, str] = {}


def read_start(record: RunRecord) -> Start | None:
    """None once the record is pruned."""
    try:
        return msgspec.json.decode(record.start_file.read_bytes(), type=Start)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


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
        spec = {"templateRef": {"name": run.spec.template_ref.name}} if run.spec.template_ref else {}
        self._run = {"apiVersion": run.api_version, "kind": run.kind, "metadata": metadata, "spec": spec}
        self._has_failed = False

    def note(self, status: RunStatus) -> None:
        """A full disk must not keep a run from being stopped in order."""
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
    store: Store, prepared: Prepared, environments: Environments, command: Sequence[str]
) -> Iterator[OpenRecord]:
    assert prepared.run.metadata.creation_timestamp
    record = RunRecord.of(
        store.root, prepared.run.metadata.creation_timestamp, prepared.plan.run_uid, prepared.plan.run
    )
    record.folder.mkdir()
    with linux.locked(record.ledger) as ledger:
        record.gateway_folder.mkdir(parents=True)
        record.pid_file.write_text(linux.process_name(os.getpid()))
        start = encode(_start(prepared, environments, command))
        replace_file(record.start_file, msgspec.Raw(without_secrets(start, environments.secrets.values())))
        yield OpenRecord(record, ledger, prepared)


def _start(prepared: Prepared, environments: Environments, command: Sequence[str]) -> Start:
    manifests, folder = prepared.tree.manifests, ""
    with suppress(FileNotFoundError):
        folder = os.getcwd()
    run, *others = (
        one.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude={"status"})
        for one in (prepared.run, *manifests.policies, *manifests.quotas, *manifests.templates)
    )
    return Start(
        run=run,
        others=others,
        command=list(map(_as_text, command)),
        folder=_as_text(folder),
        secret_variables={f"{secret.name}/{secret.key}": name for secret, name in environments.renamed.items()},
    )


def without_secrets(text: bytes, secrets: Iterable[bytes | str]) -> bytes:
    """For plain text, or JSON."""
    for secret in secrets:
        if len(value := _as_text(os.fsdecode(secret)).removeprefix("Bearer ").strip()) >= _SHORTEST_SECRET:
            for form in encode(value)[1:-1], value.encode():
                text = text.replace(form, REDACTED.encode())
    return text


def _as_text(word: str) -> str:
    return os.fsencode(word).decode(errors="replace")
