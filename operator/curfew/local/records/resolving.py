"""A person's word on a cut write of a run that has finished."""

from collections.abc import Callable
from datetime import UTC, datetime

from curfew.api.resources.status import RunStatus
from curfew.api.wire.answers import Answers
from curfew.local import linux
from curfew.local.records.orders import OrderRefused
from curfew.local.records.store import Store
from curfew.rules.run.actions import actions_in, with_actions


def resolve_finished(store: Store, name_or_uid: str, answers_to: Callable[[RunStatus], Answers]) -> None:
    """Of several runs with that name it takes the newest, as `curfew timeline` does. Raises OrderRefused."""
    record = store.find(name_or_uid)[-1]
    with linux.locked(record.ledger):
        if not (run := record.read()):
            raise OrderRefused("its status was lost")
        status = RunStatus.of(run)
        said = actions_in(answers_to(status), status, datetime.now(UTC).replace(microsecond=0))
        record.write(run | {"status": with_actions(status, said).as_json()}, is_final=True)
