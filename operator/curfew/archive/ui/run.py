"""One run's page: its timeline, and what can be done about it."""

from datetime import datetime

from sqlalchemy.orm import Session

from curfew.archive.histories import add_stored
from curfew.archive.questions import RunsQuestion
from curfew.archive.runs import stored_runs
from curfew.archive.ui.frame import go_on_command, page, run_url, stop_command
from curfew.reports.history import Histories
from curfew.reports.markup import tag
from curfew.reports.page import timeline_parts
from curfew.reports.timeline import build_timeline
from curfew.reports.wording import shown
from curfew.rules.run.chains import resume_command
from curfew.rules.run.conclusion import HELD

# Enough to read, and few enough to draw within a second. `curfew timeline` takes more.
_MAX_LINES = 6000
_MAX_CHILDREN_LINKED = 20


def run_page(session: Session, uid: str, now: datetime) -> str | None:
    histories = Histories()
    stored = stored_runs(session, RunsQuestion(names=[shown(uid)], with_descendants=True), _MAX_LINES)
    if not stored:
        return None
    [run] = add_stored(histories, stored)
    header, *rest = timeline_parts(timeline := build_timeline(histories, run, now))
    lines = []
    if run.parent_uid:
        lines.append(tag("p", "", tag("a", "", "Its parent run", href=run_url(run.parent_uid))))
    if children := [one for one in stored if one.parent_uid == run.uid][:_MAX_CHILDREN_LINKED]:
        lines.append(
            tag("p", "kin", "Its children:", *(tag("a", "", one.name, href=run_url(one.uid)) for one in children))
        )
    if others := [one.history for one in timeline.chain if one.history is not run]:
        links = (tag("a", "", shown(one.name), href=run_url(one.uid)) for one in others)
        lines.append(tag("p", "kin", "The other runs of its chain:", *links))
    if run.status and timeline.chain[-1].history is run and (resuming := resume_command(run.status)):
        lines.append(tag("p", "", "To go on from it: ", tag("code", "command", shown(resuming))))
    if run.is_live and run.status:
        hold = next((one for one in run.status.conditions if (one.type, one.status) == (HELD, "True")), None)
        if hold:
            command = go_on_command(session, run, hold.reason)
            lines.append(tag("p", "warning", f"Held: {shown(hold.message)}. To let it go on: ", command))
        elif run.status.budget and run.status.budget.cost_usd is not None:
            lines.append(tag("p", "", "To give it more: ", go_on_command(session, run)))
        lines.append(tag("p", "", "To stop it: ", stop_command(session, run)))
    return page(shown(run.name), header, *lines, *rest, is_live=run.is_live)
