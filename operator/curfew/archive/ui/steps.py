"""What a person can do about a run. A command is offered only where the run's status says that it applies."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from curfew.api.codes import Phase
from curfew.api.resources.status import Condition, RunStatus
from curfew.api.wire.amounts import COST
from curfew.api.wire.orders import HOLD_ANNOTATION
from curfew.archive.bulk import is_among
from curfew.archive.schema import RunRow, Status
from curfew.reports.wording import shown
from curfew.rules.run.chains import resume_command
from curfew.rules.run.conclusion import HELD
from curfew.rules.run.next_commands import RunCommands, spent_dimension


@dataclass(frozen=True)
class Steps:
    run: RunRow
    status: RunStatus
    commands: RunCommands

    @property
    def hold(self) -> Condition | None:
        return self.status.true_condition(HELD)

    @property
    def go_on(self) -> str | None:
        """Ends its hold. Only the quota's own edit ends that of a suspended quota."""
        if self.hold and (spent := spent_dimension(self.hold.reason)):
            return self.commands.extend(spent, self.status.budget, exceeds_template=bool(self.run.template))
        return self.commands.release() if self.hold and self.hold.message.startswith(HOLD_ANNOTATION) else None

    @property
    def more(self) -> str | None:
        """A child can have only what its parent has left."""
        budget, is_running = self.status.budget, self.status.phase is Phase.RUNNING
        if self.run.parent_uid or not (is_running and budget and budget.cost_usd is not None):
            return None
        return self.commands.extend(COST, budget, exceeds_template=bool(self.run.template))

    @property
    def resume(self) -> str | None:
        return resume_command(self.status)

    def can_resolve(self, call: int) -> bool:
        return any(one.call == call for one in self.status.unresolved_calls or ())


def steps_by_uid(session: Session, uids: Collection[str]) -> dict[str, Steps]:
    """Runs that are gone have none: by now their names may be those of other runs."""
    query = select(RunRow, Status.body).join(Status).where(is_among(session, RunRow.uid, uids), RunRow.is_in_cluster)
    return {
        run.uid: Steps(run, RunStatus.model_validate_json(body), _commands(run, is_local=session.info["is_local"]))
        for run, body in session.execute(query)
    }


def _commands(run: RunRow, *, is_local: bool) -> RunCommands:
    return RunCommands(shown(run.uid.partition("-")[0]), None) if is_local else RunCommands(run.name, run.namespace)
