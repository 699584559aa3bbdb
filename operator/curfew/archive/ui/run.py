"""One run's page: its timeline, and what can be done about it."""

from datetime import datetime

from sqlalchemy.orm import Session

from curfew.archive.histories import add_stored
from curfew.archive.questions import RunsQuestion
from curfew.archive.runs import stored_runs
from curfew.archive.ui.filters import Filters
from curfew.archive.ui.frame import page
from curfew.archive.ui.steps import steps_by_uid
from curfew.reports.history import Histories
from curfew.reports.timeline import build_timeline
from curfew.reports.wording import shown

# Enough to read, and few enough to draw within a second. `curfew timeline` takes more.
_MAX_LINES = 6000


def run_page(session: Session, uid: str, now: datetime, zone: str = "") -> str | None:
    histories = Histories()
    stored = stored_runs(session, RunsQuestion(names=[shown(uid)], with_descendants=True), _MAX_LINES)
    if not stored:
        return None
    [run] = add_stored(histories, stored)
    timeline = build_timeline(histories, run, now)
    filters, problems = Filters.of({"zone": zone}).checked(now)
    with_calls_to_answer = (one.history.uid for one in timeline.runs if one.waiting or one.unresolved)
    return page(
        "run.html",
        filters,
        frame="frame.html",
        timeline=timeline,
        problems=problems,
        children=[one for one in stored if one.parent_uid == run.uid],
        steps=steps_by_uid(session, {run.uid, *with_calls_to_answer}),
    )
