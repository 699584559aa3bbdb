"""The record claims only what was seen."""

from collections import defaultdict
from itertools import pairwise
from math import inf

from e2e.chaos.evidence import Evidence, Run, when
from e2e.chaos.play import CLEAN_UP
from e2e.chaos.promises.terms import EXHAUSTED, GATEWAY_SLACK, Verdicts, abandoned_at
from e2e.chaos.stories import Fate
from e2e.clusters.workloads import condition, matching


def work_and_side_effects_are_as_the_server_saw_them(evidence: Evidence) -> Verdicts:
    for _, call in evidence.calls():
        answer, applied = (call.visit.answer, call.visit.applied) if call.visit else (None, False)
        work = {"NotStarted": not call.visit, "Stopped": answer == "Stopped", "Unknown": True}
        work["Completed"] = answer in ("Completed", "ToolError", "ProtocolError")
        if call.server == "shell" and call.lines:  # a command may be killed before its work, or after it
            work["Stopped"] = not call.visit or call.told <= when(call.lines[-1]) + GATEWAY_SLACK
        effect = {"None": call.is_model or not applied, "Applied": applied, "Unknown": True}
        if not call.sub_agent and (claims := [line for line in call.lines if "work" in line]):
            is_true = all(work[line["work"]] and effect[line["sideEffect"]] for line in claims)
            yield call.name, is_true and (work["Completed"] or not any(line.get("lateResult") for line in claims))


def a_sub_agent_is_said_to_be_over_only_once_it_is(evidence: Evidence) -> Verdicts:
    for call, run in evidence.delegations():
        for line in call.lines:
            if line.get("work", "Unknown") != "Unknown":
                yield call.name, not run.notes if line["work"] == "NotStarted" else run.last_alive <= when(line)


def no_write_is_applied_twice(evidence: Evidence) -> Verdicts:
    """Unless the first was known to be done: then the agent has asked for a second."""
    writes = defaultdict(list)
    for _, call in evidence.calls():
        for visit in call.visits:
            if visit.applied and visit.arguments:
                is_done = call.ending and call.ending["outcome"] == "Completed"
                writes[visit.arguments].append((visit.arrived, when(call.ending) if is_done else inf))
    for arguments, spans in writes.items():
        yield arguments, all(done <= arrived for (_, done), (arrived, _) in pairwise(sorted(spans)))


def teardown_is_confirmed_only_where_it_was_seen(evidence: Evidence) -> Verdicts:
    for run in evidence.runs.values():
        if condition(run.diary.status, "TeardownConfirmed") == "True":
            is_quiet = run.last_alive <= run.diary.sightings[-1].time
            yield run.name, is_quiet and (run.has_last_word or not (run.ledger or run.notes))


def the_reason_in_the_status_is_something_that_happened(evidence: Evidence) -> Verdicts:
    for run in evidence.runs.values():
        if condition(run.diary.status, "Finished") != "True":
            continue
        exits, finished = [note["code"] for note in matching(run.notes, event="exit")], run.diary.sightings[-1].time
        refusals = matching(run.ledger, outcome="Refused", reason=run.diary.status["reason"])
        is_abandoned = (call := evidence.call_for(run)) and abandoned_at(evidence, call) <= finished
        is_wrapped_up = matching(run.ledger, event="call.ended", reason="WrapUp")
        grounds = {
            "Completed": 0 in exits and not is_wrapped_up,
            "WrappedUp": 0 in exits and is_wrapped_up,
            "AgentFailed": run.acts(Fate.KILL_AGENT) or 1 in exits,
            "PodLost": run.acts(Fate.DELETE_POD, Fate.FORCE_DELETE_POD, Fate.LOSE_NODE),
            "StopRequested": run.acts(Fate.STOP, Fate.STOP_POD, Fate.STOP_EARLY, Fate.DELETE_RUN) or is_abandoned,
            "DeadlineExceeded": finished > evidence.deadline(run),
            "ParentEnded": any(_began_to_end(parent) <= finished for parent in evidence.ancestors(run)),
            "Rejected": run.diary.story.parent and not run.notes,
            **dict.fromkeys(EXHAUSTED, refusals or run.acts(Fate.LOWER)),
        }
        yield run.name, bool(grounds.get(run.diary.status["reason"]))


def the_archive_counts_each_run_once(evidence: Evidence) -> Verdicts:
    for run in evidence.runs.values():
        if run.confirmed_usage and run.acts(CLEAN_UP):
            yield run.name, run.archived == run.confirmed_usage


def _began_to_end(run: Run) -> float:
    seen = (one.time for one in run.diary.sightings if one.status.get("phase") not in (None, "Pending", "Running"))
    # The campaign looks at a parent and its child one after the other.
    return min([*seen, *(act.began for act in run.acts(Fate.DELETE_RUN))], default=inf) - 1


CLAUSES = (
    work_and_side_effects_are_as_the_server_saw_them,
    a_sub_agent_is_said_to_be_over_only_once_it_is,
    no_write_is_applied_twice,
    teardown_is_confirmed_only_where_it_was_seen,
    the_reason_in_the_status_is_something_that_happened,
    the_archive_counts_each_run_once,
)
