"""The run state, the guard and the journal, driven by entries alone."""

import itertools
from decimal import Decimal

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from curfew.api.codes import Outcome, Reason, Semantics, SideEffect
from curfew.api.wire.base import encode
from curfew.api.wire.ledger import RunStarted
from curfew.api.wire.state import AgentReport, Cause, read_termination_message, termination_message
from curfew.gateway import journal
from curfew.rules.call.evidence import Evidence
from curfew.rules.call.lifecycle import Ending, State
from curfew.rules.run import run_state as run_state_module
from curfew.rules.run.causes import stop_message
from curfew.rules.run.entries import (
    Bypassed,
    Caused,
    Entry,
    OutputGiven,
    Reported,
    Streaming,
    ToldOfEarlierRuns,
    ToolAskedFor,
)
from curfew.rules.run.meter import Bill, CutBill
from curfew.rules.run.run_state import RunState
from tests.rules.driver import NOW, TIMED_OUT, Driver, model_call

STEPS = st.lists(
    st.tuples(st.sampled_from(["open", "open", "answer", "cut", "unsent", "late", "stopped"]), st.integers(0, 5)),
    max_size=60,
)


@given(STEPS)
def test_a_doubtful_write_is_never_sent_again_and_a_replay_gives_the_same_state(steps):
    driver = Driver(toolCalls=20, costUSD=1.5)
    flying, cut, doubtful = [], [], {}
    for step, pick in steps:
        if step == "open":
            if opened := driver.open("write", str(pick % 3), cost_per_call_usd=Decimal("0.1")):
                assert opened.charges.fingerprint not in doubtful.values()
                flying.append(opened)
        elif step in ("answer", "cut", "unsent") and flying:
            opened = flying.pop(pick % len(flying))
            if step == "answer":
                driver.end(opened, Ending(Outcome.COMPLETED), Evidence(State.SUCCEEDED))
            elif step == "unsent":
                driver.end(opened, TIMED_OUT, Evidence(State.NOT_STARTED))
            else:
                cut.append(driver.end(opened, TIMED_OUT, Evidence(State.CUT_SENT)))
                doubtful[opened.line.call] = opened.charges.fingerprint
        elif step in ("late", "stopped") and cut:
            line, evidence = cut.pop(pick % len(cut)), Evidence(State.SUCCEEDED)
            if step == "stopped":
                evidence = Evidence(State.STOPPED)
                evidence.note(0, None, None, "Pending")
                del doubtful[line.call]
            driver.settle(line, evidence)
        usage = driver.run_state.usage
        assert (usage.in_flight, usage.unknown_side_effects) == (len(flying), len(cut))
        assert driver.run_state.unresolved_count == len(doubtful)
        assert usage.tool_calls <= 20 and usage.cost_usd <= Decimal("1.5")

    replayed = RunState()
    for index, entry in enumerate(driver.entries):
        if index % 7 == 0:
            replayed = msgspec.json.decode(encode(replayed), type=RunState)
        replayed.apply(msgspec.json.decode(encode(entry), type=Entry))
    assert replayed == driver.run_state


def test_after_100_000_calls_state_and_journal_are_small(tmp_path, monkeypatch):
    monkeypatch.setattr(run_state_module, "MAX_REMEMBERED_CUTS", 500)
    file = journal.Journal(tmp_path / "journal")

    def keep(entry):
        if file.is_full:
            file.start_over(driver.run_state)
        file.append(entry)

    driver = Driver(keep)
    file.start_over(driver.run_state)
    driver.end(driver.open("order", "first"), TIMED_OUT, Evidence(State.CUT_SENT))
    endings = itertools.cycle([TIMED_OUT, *[Ending(Outcome.COMPLETED)] * 9])
    for number in range(99_999):
        driver.end(
            driver.open(f"tool-{number % 1000}", str(number), Semantics.READ_ONLY),
            next(endings),
            Evidence(State.CUT_SENT),
        )

    state = driver.run_state.state("pod")
    assert (state.usage.tool_calls, state.usage.timeouts) == (100_000, 10_001)
    assert len(encode(state)) < 64 * 1024
    assert (tmp_path / "journal").stat().st_size < journal.MAX_BYTES_SINCE_SNAPSHOT + 1024 * 1024
    assert driver.open("order", "first") is None, "timeouts of reads must not push a write out of memory"
    recovered, entries = file.read()
    for entry in entries:
        recovered.apply(entry)
    assert recovered == driver.run_state


@given(st.text(), st.integers(0, 4096))
def test_a_termination_messages_first_line_stands_alone_wherever_the_kubelet_cuts(text, kept):
    driver = Driver()
    for number in range(25):
        driver.end(driver.open(f"{text[:9]}{number}", ""), TIMED_OUT, Evidence(State.CUT_SENT))
    driver.write(Caused(cause=Cause(reason=Reason.STOP_REQUESTED, message=stop_message(text * 100), time=NOW)))
    driver.write(Reported(report=AgentReport(achieved=True, summary="s" * 900)))
    driver.run_state.wrapped_up_calls = 1000
    state = driver.run_state.state("8f14e45f-ceea-467f-a0e6-0123456789ab")
    message = termination_message(state)
    first_line = message.index(b"\n")

    assert first_line < 1024 and len(message) <= 4096
    read = read_termination_message(message[: max(kept, first_line)].decode(errors="ignore"))
    assert (read.usage, read.cause, read.unresolved_call_count) == (state.usage, state.cause, 25)
    assert all(
        call in state.unresolved_calls and call.side_effect is SideEffect.UNKNOWN for call in read.unresolved_calls
    )


def test_what_a_restarted_gateway_must_know_of_its_agent_is_kept():
    run, if_cut = Driver(), CutBill(input=Bill(), output_rate=Decimal(1), content_bytes=3, choices=1)
    known = run.run_state
    run.write(RunStarted(**run.stamp()))
    run.send(model_call(1))
    for entry in Streaming(call=1, if_cut=if_cut), ToolAskedFor(id="1", name="Bash"), ToldOfEarlierRuns(), Bypassed():
        run.write(entry)
    assert (known.seq, known.open[1].if_cut, known.models.tool_names) == (2, if_cut, {"1": "Bash"})
    assert known.was_told_of_earlier_runs and known.usage.incomplete

    run.write(OutputGiven(output="said", is_last_message=True))
    assert not known.is_output_reported
    run.write(OutputGiven(output="reported"))
    assert (known.state("pod").output, known.is_output_reported, known.state("pod").edit) == ("reported", True, 0)
