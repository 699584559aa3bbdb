"""Gives a final status to a run whose `curfew run` was killed. Its gateway has ended too, and may have said how."""

import shutil
from contextlib import suppress
from datetime import UTC, datetime

from curfew.api.codes import Phase, Reason
from curfew.api.resources.status import RunStatus
from curfew.api.wire.amounts import Amount
from curfew.local.records.record import RunRecord
from curfew.local.sidecar import last_report
from curfew.rules.run.chains import with_resume_command, with_what_is_left
from curfew.rules.run.conclusion import finished, is_confirmed, with_gateway_state

_KILLED = "curfew run was killed, or its machine went down"


def conclude_lost(record: RunRecord, all_records: list[RunRecord]) -> None:
    if (run := record.read()) and not (status := RunStatus.of(run)).phase.is_final:
        state, below = last_report(record.gateway_folder), _children(record, all_records)
        # No agent starts before its run is noted as running.
        is_proven = state.final and all(map(is_confirmed, below)) if state else status.phase is Phase.PENDING
        if state:
            status = with_gateway_state(status, state, sum((child.spent for child in below), Amount()))
        last_seen = datetime.fromtimestamp(record.ledger.stat().st_mtime, UTC)
        doubt = None if is_proven else "the gateway left no final report"
        status = finished(status, Reason.POD_LOST, _KILLED, last_seen, doubt=doubt)
        status = with_resume_command(with_what_is_left(status, Amount()), record.reference)
        record.write(run | {"status": status.as_json()}, is_final=True)
    with suppress(OSError):
        shutil.rmtree(record.agent_files_link.readlink())
    shutil.rmtree(record.live_folder, ignore_errors=True)


def _children(parent: RunRecord, all_records: list[RunRecord]) -> list[RunStatus]:
    later = filter(None, (record.read() for record in all_records if record.id > parent.id))
    return [RunStatus.of(run) for run in later if run["status"].get("parentUID") == parent.uid]
