"""What the ledger, the run's state and the agent's model are told of a call."""

import json
from datetime import timedelta
from decimal import Decimal

import pytest
from msgspec.structs import replace

from curfew.api.codes import Clock, Outcome, Reason, Semantics
from curfew.api.wire.amounts import Amount
from curfew.api.wire.base import encode
from curfew.api.wire.ledger import RunEnded
from curfew.api.wire.plan import ToolPlan
from curfew.api.wire.state import AgentReport, Cause, Grant, RunWarning, Verdict
from curfew.rules.call.endings import ended_line
from curfew.rules.call.evidence import MAX_PHASES, Evidence
from curfew.rules.call.explanation import advice_for, explain, timeout_sentence
from curfew.rules.call.lifecycle import COMPLETED, Claim, Ending, State
from curfew.rules.run import tallies
from curfew.rules.run.causes import deadline_message, hold_message, idle_message, stop_message
from curfew.rules.run.entries import (
    Caused,
    Closed,
    Closing,
    Ended,
    LimitsNear,
    Listed,
    Looped,
    Noticed,
    Rehandled,
    Reported,
    Shares,
    Warned,
)
from curfew.rules.run.meter import Bill
from curfew.rules.run.run_state import summary
from tests.rules.driver import NOW, TIMED_OUT, Driver, model_call, tool_call
from tests.support.client import has

STOPPED = Ending(Outcome.CANCELLED, Reason.STOP_REQUESTED, "stop")


@pytest.fixture
def run():
    return Driver()


def written(line):
    return json.loads(encode(line))


def test_a_cut_calls_lines_hold_all_that_was_seen(run):
    opened = run.open("order", cost_per_call_usd=Decimal("0.25"))
    opened.line.request_id, opened.line.retry_of, opened.line.recorded = "x", 7, {"a": 1}
    evidence = Evidence(State.CUT_WORKING, recorded={"b": 2}, task_id="t", task_status="working", server_version="4")
    for elapsed, phase in (100, "read"), (200, "read"), (300, None), (400, "write"):
        evidence.note(elapsed, None, phase, "Pending")
    line = ended_line(run.stamp(), opened, TIMED_OUT, evidence, 2.50016, 2.1)
    run.write(Ended(line=line, explanation="told"))
    same = {"call": 1, "kind": "Tool", "server": "s", "method": "tools/call", "tool": "order", "requestId": "x"}
    same |= {"retryOf": 7, "outcome": "TimedOut", "taskId": "t"}
    phases = [
        {"name": "read", "startMs": 100, "durationMs": 300},
        {"name": "write", "startMs": 400, "durationMs": 2100},
    ]
    assert has(written(line), **same, reason="TotalTimeout", message="time is up", clock="Total", phases=phases)
    assert has(written(line), durationMs=2500.2, longestGapMs=2100, progressCount=4, serverVersion="4", costUSD=0.25)
    assert has(written(line), recorded={"a": 1, "b": 2}, taskStatus="working")

    run.settle(line, evidence)
    assert len(run.entries) == 2, "nothing is new"
    run.settle(line, Evidence(State.SUCCEEDED, recorded={"c": 3}, task_id="t", task_status="completed"))
    cut = run.run_state.cut_task("s", "t")
    for known in run.entries[2], cut.line:
        assert has(written(known), **same, work="Completed", sideEffect="Applied", lateResult=True)
        assert has(written(known), recorded={"a": 1, "b": 2, "c": 3}, taskStatus="completed")
    assert cut.explanation == "told" and not run.run_state.cut_task("s", "u") and not run.run_state.cut_task("z", "t")
    assert has(written(run.run_state.usage), lateResults=1, unknownSideEffects=0, timeouts=1, costUSD=0.25)


def test_a_tools_claims_and_phases_are_bounded():
    evidence = Evidence()
    for number, claim in enumerate(["Applied", "Pending", "nonsense"] * 20):
        evidence.note(number, "é" * 999, f"{number}" + "p" * 999, claim)
    assert (evidence.claim, len(evidence.phase_starts), evidence.phase[:2]) == (Claim.APPLIED, MAX_PHASES, "59")
    assert len(evidence.last_progress.encode()) <= 300 and len(evidence.phase) == 100


def test_a_call_pays_what_was_reported_else_its_reservation_and_nothing_if_it_never_began(run):
    bill = Bill(input_tokens=3, output_tokens=4, cost_usd=Decimal(2))
    reported = run.end(run.send(model_call(100, 10)), COMPLETED, Evidence(State.SUCCEEDED, bill=lambda: bill))
    assert has(written(reported), model="m", inputTokens=3, outputTokens=4, costUSD=2, outputCap=100, estimated=None)
    for _ in range(2):
        assert has(written(run.cut(run.send(model_call(100, 10)))), costUSD=10, estimated=True, unpriced=None)
        assert has(written(run.cut(run.send(model_call(50)))), outputTokens=50, unpriced=True)
    run.cut(run.send(model_call(100, 10)), State.NOT_STARTED)
    run.cut(run.open("paid", cost_per_call_usd=Decimal(5)), State.NOT_STARTED)

    assert has(written(run.run_state.usage), tokens=307, costUSD=22, estimatedCostUSD=20, unpricedCalls=2, timeouts=6)
    assert run.run_state.reserved == Amount()


def test_the_state_lists_unresolved_calls_with_the_most_doubtful_first(run):
    run.cut(run.open("harmless", "", Semantics.READ_ONLY))
    run.end(run.open("read", "", Semantics.READ_ONLY), STOPPED, Evidence(State.CUT_SENT))
    run.settle(run.cut(run.open("done")), Evidence(State.SUCCEEDED))
    run.end(run.open("garbled"), Ending(Outcome.PROTOCOL_ERROR, Reason.BAD_ANSWER, "?"), Evidence(State.CUT_SENT))
    run.answer(run.open("fine"))
    run.write(Reported(report=AgentReport(achieved=True, summary="s")))
    run.write(Warned(warning=RunWarning(reason="R", message="m")))
    run.write(Closing())
    run.write(Closed(time=NOW))
    assert not run.run_state.state("pod").final
    run.write(RunEnded(**run.stamp(), reason=Reason.RUN_ENDED, message="", unresolved_calls=[]))

    state = written(run.run_state.state("pod"))
    assert [call["tool"] for call in state["unresolvedCalls"]] == ["garbled", "done", "read"]
    assert state["unresolvedCalls"][1] == {
        "call": 3,
        "server": "s",
        "method": "tools/call",
        "tool": "done",
        "outcome": "TimedOut",
        "clock": "Total",
        "reason": "TotalTimeout",
        "work": "Completed",
        "sideEffect": "Applied",
    }
    assert has(
        state, podUID="pod", version=16, seq=12, final=True, unresolvedCallCount=3, closedAt="2026-01-01T00:00:00Z"
    )
    assert has(state, report={"achieved": True, "summary": "s"}, warnings=[{"reason": "R", "message": "m"}])


def test_long_names_are_clipped_for_the_status_and_the_metrics(run):
    line = run.cut(run.open("t" * 200))
    listed = summary(replace(line, method="m" * 200, url="u" * 200))
    assert (listed.method, listed.tool, listed.url) == ("m" * 61 + "...", "t" * 125 + "...", "u" * 157 + "...")
    assert summary(replace(line, tool=None)).tool is None
    assert run.run_state.state("pod").tallies.durations[0].name == listed.tool


def test_a_cancellation_is_owed_until_it_is_old_or_answered_or_the_run_is_closed(run):
    lines = []
    for seconds in 0, 1, 2, 11:
        run.now, opened = NOW + timedelta(seconds=seconds), run.open(f"at {seconds}")
        run.write(Rehandled(call=opened.line.call, handle={"task": "t"}, task_id="t"))
        assert run.run_state.task_ids == {opened.line.call: "t"}
        lines.append(run.cut(opened))
    run.cut(run.open("unsent"), State.NOT_STARTED)
    run.settle(lines[1], Evidence(State.CUT_WORKING, task_status="working"))
    run.settle(lines[2], Evidence(State.STOPPED))
    owed = {call: (one.reason, one.opened.handle) for call, one in run.run_state.owed.items()}
    assert owed == dict.fromkeys((2, 4), ("time is up", {"task": "t"}))
    run.write(Closed(time=NOW))
    assert run.run_state.owed == {}
    run.settle(lines[3], Evidence(State.SUCCEEDED))
    assert run.run_state.usage.late_results == 1


def test_a_cut_without_words_is_remembered_without_any(run):
    run.end(run.open("t"), Ending(Outcome.CANCELLED), Evidence(State.CUT_SENT))
    known = run.run_state
    assert (known.owed[1].reason, known.cut[1].explanation, known.tally.cancellations) == ("", "", {})


def test_endings_are_tallied_in_bounded_space(run, monkeypatch):
    monkeypatch.setattr(tallies, "MAX_SERIES", 2)
    refused = Ending(Outcome.REFUSED, Reason.WRAP_UP, "late")
    for number, ending in enumerate([TIMED_OUT, STOPPED, refused, COMPLETED] * 2):
        run.end(run.open("t", str(number)), ending, Evidence(State.FAILED))

    counted = written(run.run_state.state("pod").tallies)
    assert has(counted, timeouts={"Total": 2}, cancellations={"StopRequested": 2}, refusals={"WrapUp": 2})
    assert [series["name"] for series in counted["durations"]] == ["t", "t", "other", "other"]
    assert has(
        counted["durations"][0], kind="Tool", server="s", outcome="TimedOut", seconds=2, counts=[0] * 5 + [2] + [0] * 10
    )


UNKNOWN = "Its effect is unknown: the change may have happened, or may still happen."
APPLIED = Evidence(State.CUT_WORKING, claim=Claim.APPLIED, last_progress="3 of 4", phase_starts=[("save", 0)])
STOPPED_IN_TIME = Evidence(State.STOPPED, claim=Claim.PENDING)


@pytest.mark.parametrize(
    ("evidence", "check", "is_over", "advice"),
    [
        (
            Evidence(State.NOT_STARTED),
            None,
            False,
            "It was not sent, so it changed nothing. You may try again, or go on without it.",
        ),
        (STOPPED_IN_TIME, None, True, "It changed nothing. Make no more tool calls; finish with what you have."),
        (Evidence(State.CUT_SENT), "get", False, f"{UNKNOWN} Call get to find out before you try again."),
        (
            Evidence(State.CUT_SENT),
            None,
            False,
            f"{UNKNOWN} Check whether it took effect before you do anything that would repeat it.",
        ),
        (
            APPLIED,
            "get",
            False,
            "Last progress: 3 of 4. Last phase: save. The tool said that its change was applied. Do not repeat it.",
        ),
    ],
)
def test_the_model_reads_what_happened_and_what_to_do_next(run, evidence, check, is_over, advice):
    line = run.end(run.open("order"), TIMED_OUT, evidence)
    assert (
        explain(line, evidence, check, run_is_over=is_over) == f"Curfew: call 1 (order) timed out: time is up. {advice}"
    )


def test_a_model_call_is_explained_without_a_word_of_tools(run):
    evidence = Evidence(State.CUT_SENT)
    line = run.end(run.send(model_call(1)), Ending(Outcome.UPSTREAM_LOST, Reason.UNMETERED, "gone"), evidence)
    assert explain(line, evidence, None, run_is_over=False) == "Curfew: call 1 (m) failed: gone."
    assert explain(line, evidence, None, run_is_over=True).endswith("gone. The run takes no more model calls.")


def test_a_request_is_explained_by_its_method_and_url(run):
    line = replace(run.cut(run.open("t")), method="POST", tool=None, url="https://a.test/x")
    assert f"(POST https://a.test/x) timed out: time is up. {UNKNOWN}" in explain(
        line, Evidence(), None, run_is_over=True
    )


def test_advice_for_an_agents_own_tools_names_what_still_runs():
    plain, limited = ToolPlan(name="Bash"), ToolPlan(name="Bash(git push *)", max_calls=0)
    saving = [ToolPlan(name=name, allow_during_wrap_up=True) for name in ("Write", "Edit")]
    assert advice_for([plain, limited], [plain]) == {}
    assert advice_for([plain, limited, *saving], [plain, limited]) == {
        Reason.WRAP_UP: "These still run: Write, Edit. Save your work, and finish with what you have.",
        Reason.MAX_CALLS_REACHED: "No part of the line ran. Do not try what that limit covers in another way.",
    }


def test_a_timeout_names_its_clock_and_who_set_it():
    request = tool_call("t")
    request.idle_timeout = 0.5
    assert timeout_sentence(request, Clock.IDLE) == (
        Reason.IDLE_TIMEOUT,
        "no progress came within the idle timeout of 500ms",
    )
    assert timeout_sentence(request, Clock.TOTAL) == (Reason.TOTAL_TIMEOUT, "the total timeout of 1s is over")
    request.timeout_is_agents = True
    assert timeout_sentence(request, Clock.TOTAL)[1] == "the total timeout of 1s, which the agent asked for, is over"


def test_the_sentences_for_a_runs_end():
    hold = Cause(reason=Reason.HOLD_REQUESTED, message=hold_message(" a\nb "), time=NOW)
    assert (
        deadline_message(90, hold) == f"{deadline_message(90)}, while it was held because curfew.dev/hold is set: a\\nb"
    )
    assert "of 1m30s" in deadline_message(90) and "for 5s" in idle_message(5)
    assert (stop_message(" "), stop_message("x" * 301)) == ("no reason was given", "x" * 297 + "...")


def test_the_state_counts_on_and_shows_what_it_was_told(run):
    cause, grants = Cause(reason=Reason.IDLE, message="m", time=NOW), {"a": Grant(verdict=Verdict.GRANTED)}
    for number in range(2):
        run.settle(run.cut(run.open("t", str(number))), Evidence(State.SUCCEEDED, task_id="late"))
        run.write(Looped())
        run.write(Listed(server="s", tools=[str(number)]))
    for entry in Caused(cause=cause), Shares(grants=grants), LimitsNear(limits={"a": "A"}), Noticed():
        run.write(entry)
    run.write(LimitsNear(limits={"a": "A", "b": "B"}))
    known, state = run.run_state, run.run_state.state("pod")
    assert (state.usage.late_results, state.cause, state.grants, state.near_limits) == (2, cause, grants, ["A", "B"])
    assert (known.loops.strikes, known.listed_tools, known.untold) == (2, {"s": {"0", "1"}}, ["b"])
    assert known.cut_task("s", "late").line.call == 2
