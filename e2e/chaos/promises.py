"""The seven promises, each as clauses held against the evidence.

A clause yields once for each thing that it judges: the thing's name, and whether the promise was kept.
"""

from collections.abc import Callable, Iterator
from decimal import Decimal
from math import inf

from e2e.chaos import outages, stories
from e2e.chaos.evidence import Call, Evidence, Run, when
from e2e.chaos.play import CLEAN_UP
from e2e.chaos.stage import Act
from e2e.chaos.stories import GRACE, Fate
from e2e.clusters.workloads import condition, matching

Verdicts = Iterator[tuple[str, bool]]
Clause = Callable[[Evidence], Verdicts]

# Seconds that a crowded machine may add: to what a gateway does alone, and to what goes through the cluster.
GATEWAY_SLACK, CLUSTER_SLACK = 5, 25
# What the controller waits for: the gateway's word before SIGTERM, and a silent node's report.
_CANCELLATION_WAIT, _REPORT_MARGIN = 2, 20

_ORDERS = (Fate.STOP, Fate.STOP_POD, Fate.STOP_EARLY, Fate.DELETE_POD, Fate.FORCE_DELETE_POD, Fate.DELETE_RUN)
_AGENT_ENDS = (Fate.EXIT, Fate.KILL_AGENT)
_GATEWAY_DEATHS = (Fate.KILL_GATEWAY, Fate.LOSE_NODE, Fate.FORCE_DELETE_POD)
_EXHAUSTED = ("ToolCallsExhausted", "TokensExhausted", "CostExhausted")
_CLOSED = ("StopRequested", "DeadlineExceeded", "ParentEnded", "RunEnded", "PodLost", "AgentFailed", "Completed")
_CUT = ("TimedOut", "Cancelled", "UpstreamLost", "Refused")


def _told_agent(run: Run, reasons: tuple[str, ...]) -> float:
    """When the agent first read that its run was over. The gateway knew by then."""
    return min((note["time"] for note in run.notes if note.get("reason") in reasons), default=inf)


def _ordered(evidence: Evidence, run: Run) -> float:
    """When the run's end had been asked for, or an ancestor was seen to be ending."""
    times = [act.ended for act in run.acts(*_ORDERS, *_AGENT_ENDS)]
    for ancestor in evidence.ancestors(run):
        times += [act.ended for act in ancestor.acts(*_ORDERS)]
        times += [seen.time for seen in ancestor.diary.sightings if seen.status.get("reason") in _CLOSED + _EXHAUSTED]
    return min(times, default=inf)


def _undisturbed_until(run: Run) -> float:
    """Until then the run was open and its first gateway alive."""
    deaths = (act.began for act in run.acts(*_GATEWAY_DEATHS))
    return min(_told_agent(run, _CLOSED + _EXHAUSTED), run.last_alive, *deaths)


def _gateway_was_silenced(run: Run) -> bool:
    """The campaign killed it, and no later one lived to close the run."""
    return bool(run.acts(*_GATEWAY_DEATHS)) and not run.has_last_word


def _back_from(kill: Act, run: Run) -> float:
    """When the agent was first answered by the next gateway."""
    answers = (call.noted("answer") for call in run.calls if call.sent > kill.ended)
    return min(answers, default=inf)


def _clock(call: Call) -> float:
    return stories.IDLE_TIMEOUTS["hang"] if call.tool == "hang" and not call.is_model else call.timeout


# 1


def the_agent_is_answered_when_a_clock_runs_out(evidence: Evidence) -> Verdicts:
    for run, call in evidence.calls():
        if call.manner != "stall":
            # A call that waits for room in the budget is on its total clock alone.
            due = min(call.sent + call.timeout, call.visit.arrived + _clock(call) if call.visit else inf)
            # One that is sent to a restarting gateway waits in its socket's queue, where no clock has started.
            for kill in run.acts(Fate.KILL_GATEWAY):
                if call.sent > kill.began:
                    due += max(0, min(_back_from(kill, run), kill.ended + CLUSTER_SLACK) - call.sent)
            yield call.name, min(call.noted("closed"), run.last_alive) <= due + GATEWAY_SLACK


def the_server_is_told_when_a_clock_runs_out(evidence: Evidence) -> Verdicts:
    for run, call in evidence.calls():
        if call.lingers and (due := call.visit.arrived + _clock(call) + GATEWAY_SLACK) < _undisturbed_until(run):
            yield call.name, call.told <= due


def no_tool_is_given_more_time_than_the_manifest_allows(evidence: Evidence) -> Verdicts:
    for _, call in evidence.calls():
        if call.visit and not call.is_model:
            yield call.name, 0 < (call.visit.timeout_ms or 0) <= call.timeout * 1000


def calls_and_agent_end_at_the_deadline(evidence: Evidence) -> Verdicts:
    for run in evidence.runs.values():
        if run.visits and run.last_alive > (deadline := evidence.deadline(run)) - 1:
            sent_late = any(call.visit and call.sent > deadline + 0.1 for call in run.calls)
            yield run.name, not sent_late and run.last_alive <= deadline + _CANCELLATION_WAIT + GRACE + CLUSTER_SLACK


# 2


def nothing_is_forwarded_once_the_gateway_knows(evidence: Evidence) -> Verdicts:
    for run in evidence.runs.values():
        closed, exhausted = _told_agent(run, _CLOSED), _told_agent(run, _EXHAUSTED)
        for call in run.calls:
            if call.sent > (closed if call.tool == "read" else min(closed, exhausted)):
                yield call.name, not call.visit


def all_in_flight_is_cancelled(evidence: Evidence) -> Verdicts:
    for run in evidence.runs.values():
        if _gateway_was_silenced(run):
            continue
        known = min(_told_agent(run, _CLOSED), _told_agent(run, _EXHAUSTED) + GRACE, evidence.deadline(run))
        # A gateway that was killed must first be started again.
        slack = CLUSTER_SLACK if run.acts(Fate.KILL_GATEWAY) else GATEWAY_SLACK
        due = min(known + slack, evidence.after(_ordered(evidence, run), CLUSTER_SLACK))
        for call in run.calls:
            # One whose own clock ran out well before is for the first promise to judge.
            if call.lingers and call.visit.arrived + _clock(call) + GATEWAY_SLACK >= _undisturbed_until(run):
                yield call.name, call.told < min(due, call.noted("gave up") + slack)


def the_agent_ends_after_a_stop(evidence: Evidence) -> Verdicts:
    for run in evidence.runs.values():
        if run.notes and (ordered := _ordered(evidence, run)) < inf:
            yield run.name, run.last_alive <= evidence.after(ordered, _CANCELLATION_WAIT + GRACE + CLUSTER_SLACK)


# 3


def nothing_sent_after_the_ending_reaches_the_agent(evidence: Evidence) -> Verdicts:
    for _, call in evidence.calls():
        if call.visit and call.ending:
            ended = min(when(call.ending), call.noted("answer"))
            is_late = any(note["sent"] > ended for note in matching(call.notes, event="heard"))
            yield call.name, not is_late and call.noted("more after the answer") == inf


def a_late_result_is_logged(evidence: Evidence) -> Verdicts:
    for run, call in evidence.calls():
        visit = call.visit
        is_late = visit and visit.answer == "Completed" and call.ending and call.ending["outcome"] == "TimedOut"
        if is_late and call.server == "sessions" and visit.answered:
            is_logged = any(line.get("lateResult") for line in call.lines)
            if is_logged or visit.answered + GATEWAY_SLACK < _undisturbed_until(run):
                yield call.name, is_logged


# 4


def each_call_is_sent_once_and_ends_once(evidence: Evidence) -> Verdicts:
    for run, call in evidence.calls():
        if call.visit or call.lines:
            counts = [len(matching(call.lines, event=event)) for event in ("call.started", "call.ended")]
            most = max(*counts, len(call.visits), len(matching(call.notes, event="answer")))
            yield call.name, most <= 1 and (counts == [1, 1] or _gateway_was_silenced(run))


def the_ledger_has_no_gap(evidence: Evidence) -> Verdicts:
    for run in evidence.runs.values():
        if numbers := {line["seq"] for line in run.ledger}:
            yield run.name, len(numbers) == max(numbers)


def the_ending_says_what_happened(evidence: Evidence) -> Verdicts:
    for run, call in evidence.calls():
        if call.ending:
            said = {line["outcome"] for line in call.lines + call.notes if "outcome" in line}
            yield call.name, len(said) == 1 and _is_borne_out(evidence, run, call)


def _is_borne_out(evidence: Evidence, run: Run, call: Call) -> bool:
    ending, ended = call.ending, when(call.ending)
    match ending["outcome"], ending.get("clock"), ending.get("reason"):
        case "Completed" | "ToolError" as outcome, _, _:
            return bool(call.visit) and call.visit.answer == outcome
        case "TimedOut", "Run", _:
            return ended > evidence.deadline(run) - 0.1
        case "TimedOut", clock, _:
            limit = stories.IDLE_TIMEOUTS.get(call.tool, inf) if clock == "Idle" else call.timeout
            return ended > call.sent + limit - 0.1
        case "Cancelled", _, "AgentCancelled":
            return min(call.noted("gave up"), run.last_alive, *(act.began for act in run.acts(Fate.KILL_AGENT))) < ended
        case "Cancelled", _, reason:
            return reason in _CLOSED + _EXHAUSTED
        case "UpstreamLost", _, reason:
            return bool(run.acts(Fate.KILL_GATEWAY)) if reason == "GatewayRestarted" else call.tool == "reset"
        case "Refused", _, _:
            return not call.visit
    return False


# 5


def work_and_side_effects_are_as_the_server_saw_them(evidence: Evidence) -> Verdicts:
    for _, call in evidence.calls():
        answer, applied = (call.visit.answer, call.visit.applied) if call.visit else (None, False)
        work = {"NotStarted": not call.visit, "Stopped": answer == "Stopped", "Unknown": True}
        work["Completed"] = answer in ("Completed", "ToolError")
        effect = {"None": call.is_model or not applied, "Applied": applied, "Unknown": True}
        if claims := [line for line in call.lines if "work" in line]:
            is_true = all(work[line["work"]] and effect[line["sideEffect"]] for line in claims)
            yield call.name, is_true and (work["Completed"] or not any(line.get("lateResult") for line in claims))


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
        grounds = {
            "Completed": 0 in exits,
            "AgentFailed": run.acts(Fate.KILL_AGENT) or 1 in exits,
            "PodLost": run.acts(Fate.DELETE_POD, Fate.FORCE_DELETE_POD, Fate.LOSE_NODE),
            "StopRequested": run.acts(Fate.STOP, Fate.STOP_POD, Fate.STOP_EARLY, Fate.DELETE_RUN),
            "DeadlineExceeded": finished > evidence.deadline(run),
            "ParentEnded": any(_began_to_end(parent) <= finished for parent in evidence.ancestors(run)),
            "Rejected": run.diary.story.parent and not run.notes,
            **dict.fromkeys(_EXHAUSTED, matching(run.ledger, outcome="Refused", reason=run.diary.status["reason"])),
        }
        yield run.name, bool(grounds.get(run.diary.status["reason"]))


def _began_to_end(run: Run) -> float:
    seen = (one.time for one in run.diary.sightings if one.status.get("phase") not in (None, "Pending", "Running"))
    # The campaign looks at a parent and its child one after the other.
    return min([*seen, *(act.began for act in run.acts(Fate.DELETE_RUN))], default=inf) - 1


# 6


def _spent(evidence: Evidence, run: Run) -> tuple[int, int, int]:
    """Tool calls, tokens and microdollars, of the run and its descendants, by the servers' own count."""
    visits = [visit for story in run.diary.story.tree() for visit in evidence.runs[story.name].visits]
    tool_calls = sum(visit.server in stories.TOOL_SERVERS and visit.tool != "read" for visit in visits)
    tokens = sum(visit.tokens for visit in visits)
    return tool_calls, tokens, tool_calls * stories.FEE_MICRODOLLARS + tokens * stories.TOKEN_MICRODOLLARS


def _within_budget(evidence: Evidence, applies: Callable[[Run], object]) -> Verdicts:
    for run in filter(applies, evidence.runs.values()):
        budget = run.diary.story.tool_calls, run.diary.story.tokens, run.diary.story.microdollars
        yield run.name, all(spent <= limit for spent, limit in zip(_spent(evidence, run), budget, strict=True))


def no_run_or_tree_overspends(evidence: Evidence) -> Verdicts:
    return _within_budget(evidence, lambda run: run.visits)


def nor_one_that_runs_out_with_the_operator_down(evidence: Evidence) -> Verdicts:
    downs = [outage for outage in evidence.outages if outage.what == outages.KILL_OPERATOR]
    spendings = Fate.SPEND, Fate.SPEND_UNWATCHED
    return _within_budget(
        evidence, lambda run: any(down.began < act.ended < down.ended for act in run.acts(*spendings) for down in downs)
    )


def nor_one_that_runs_out_across_a_restart_of_its_gateway(evidence: Evidence) -> Verdicts:
    return _within_budget(evidence, lambda run: run.acts(Fate.KILL_GATEWAY) and run.acts(Fate.SPEND))


def the_status_shows_at_least_what_was_spent(evidence: Evidence) -> Verdicts:
    for run in evidence.runs.values():
        if run.visits and not run.diary.story.children and condition(run.diary.status, "TeardownConfirmed") == "True":
            usage = run.diary.status["usage"]
            shown = usage["toolCalls"], usage["tokens"], Decimal(str(usage["costUSD"])) * 10**6
            yield run.name, all(spent <= told for spent, told in zip(_spent(evidence, run), shown, strict=True))


# 7


def the_agent_starts_at_most_once(evidence: Evidence) -> Verdicts:
    for run in evidence.runs.values():
        yield run.name, len(matching(run.notes, event="started")) <= 1


def the_run_finishes_and_stays_finished(evidence: Evidence) -> Verdicts:
    for run in evidence.runs.values():
        if not run.acts(Fate.DELETE_RUN):
            ending = min(_ordered(evidence, run), _told_agent(run, _EXHAUSTED) + GRACE, evidence.deadline(run))
            due = evidence.after(ending, 2 * (_CANCELLATION_WAIT + GRACE) + _REPORT_MARGIN + CLUSTER_SLACK)
            finals = [seen for seen in run.diary.sightings if condition(seen.status, "Finished") == "True"]
            yield run.name, finals == run.diary.sightings[-1:] != [] and finals[0].time <= due


def the_run_can_be_deleted(evidence: Evidence) -> Verdicts:
    for run in evidence.runs.values():
        for act in run.acts(Fate.DELETE_RUN, CLEAN_UP)[:1]:
            yield run.name, (run.diary.gone or inf) <= evidence.after(act.ended, CLUSTER_SLACK)


PROMISES: dict[str, list[Clause]] = {
    "Every call has a clock, and every run a ceiling": [
        the_agent_is_answered_when_a_clock_runs_out,
        the_server_is_told_when_a_clock_runs_out,
        no_tool_is_given_more_time_than_the_manifest_allows,
        calls_and_agent_end_at_the_deadline,
    ],
    "Stop means stop": [
        nothing_is_forwarded_once_the_gateway_knows,
        all_in_flight_is_cancelled,
        the_agent_ends_after_a_stop,
    ],
    "Nothing of a call reaches the agent after its ending": [
        nothing_sent_after_the_ending_reaches_the_agent,
        a_late_result_is_logged,
    ],
    "Each call has one ending": [
        each_call_is_sent_once_and_ends_once,
        the_ledger_has_no_gap,
        the_ending_says_what_happened,
    ],
    "The record claims only what was seen": [
        work_and_side_effects_are_as_the_server_saw_them,
        teardown_is_confirmed_only_where_it_was_seen,
        the_reason_in_the_status_is_something_that_happened,
    ],
    "Budgets hold with the operator down, and across a gateway's restart": [
        no_run_or_tree_overspends,
        nor_one_that_runs_out_with_the_operator_down,
        nor_one_that_runs_out_across_a_restart_of_its_gateway,
        the_status_shows_at_least_what_was_spent,
    ],
    "A run starts its agent at most once, finishes, and can be deleted": [
        the_agent_starts_at_most_once,
        the_run_finishes_and_stays_finished,
        the_run_can_be_deleted,
    ],
}
