"""Each clause of the retry guard, and where it ends."""

import pytest

from curfew.api.codes import Outcome, Reason, Semantics
from curfew.rules.call.evidence import Evidence
from curfew.rules.call.lifecycle import COMPLETED, TOOL_ERROR, Claim, Ending, State
from curfew.rules.run import run_state
from tests.rules.driver import Driver, tool_call

CHECKED = {"verify_with": "check"}
CHANGED_NOTHING = Evidence(State.STOPPED, claim=Claim.PENDING)


@pytest.fixture
def run():
    return Driver()


def objection(run, *args, **entry):
    return getattr(run.verdict(tool_call(*args, **entry)), "message", None)


def check(run, tool="check", ending=COMPLETED, **entry):
    run.answer(run.open(tool, "", Semantics.READ_ONLY, **entry), ending)


def test_a_declared_write_is_refused_only_while_its_own_twin_flies(run):
    declared = {"declared": Semantics.NON_IDEMPOTENT}
    first, other = run.open("order", "a", **declared), run.open("order", "b", **declared)
    run.open("undeclared")
    run.answer(other)
    assert "call 1, with the same arguments, is still in flight" in objection(run, "order", "a")
    assert not objection(run, "order", "b") and not objection(run, "undeclared")
    run.answer(first)
    assert not objection(run, "order", "a")


@pytest.mark.parametrize(
    ("evidence", "expected"),
    [(Evidence(State.CUT_SENT), "may have taken"), (Evidence(State.SUCCEEDED), "did take"), (CHANGED_NOTHING, None)],
)
def test_a_cut_write_blocks_its_own_arguments_by_what_is_known_of_it(run, evidence, expected):
    run.settle(run.cut(run.open("order", "a")), evidence)
    assert expected in objection(run, "order", "a") if expected else not objection(run, "order", "a")
    assert not objection(run, "order", "b")
    assert not objection(run, "order", "a", Semantics.IDEMPOTENT)


def test_a_harmless_twin_does_not_hide_one_in_doubt(run):
    for state, opened in zip(
        [State.NOT_STARTED, State.CUT_SENT, State.NOT_STARTED], [run.open("order") for _ in "abc"], strict=True
    ):
        run.cut(opened, state)
    assert "call 2," in objection(run, "order")
    assert (run.run_state.guard.retry_of("sorder"), run.run_state.guard.retry_of(None)) == (3, None)


def test_an_unverified_call_blocks_any_arguments_of_that_tool_on_that_server(run):
    run.cut(run.open("order", "a", server="m", **CHECKED))
    assert "call check first" in objection(run, "order", "b", server="m")
    assert not any(
        objection(run, tool, server=server) for server, tool in [("m", "a"), ("m", "z"), ("a", "order"), ("z", "order")]
    )


def test_only_the_named_tools_answer_to_a_later_call_verifies(run):
    early = run.open("check", "", Semantics.READ_ONLY)
    run.cut(run.open("order", "a", **CHECKED))
    run.answer(early)
    for tool, server in ("a", "s"), ("z", "s"), ("check", "a"), ("check", "z"):
        check(run, tool, server=server)
    check(run, ending=Ending(Outcome.PROTOCOL_ERROR, Reason.SERVER_ERROR, "crashed"))
    run.cut(run.open("check", "", Semantics.READ_ONLY))
    assert "call check first" in objection(run, "order", "b")

    check(run, ending=TOOL_ERROR)
    assert not objection(run, "order", "b")


def test_a_check_lets_the_same_arguments_pass_once_unless_they_took_effect(run):
    first, second = run.open("order", "a", **CHECKED), run.open("order", "b", **CHECKED)
    run.cut(first)
    run.settle(run.cut(second), Evidence(State.SUCCEEDED))
    check(run)
    assert "did take effect" in objection(run, "order", "b")
    run.answer(run.open("order", "a", **CHECKED))
    assert "may have taken effect" in objection(run, "order", "a")


def test_a_retry_that_changed_nothing_gives_its_pass_back_and_needs_no_check(run):
    run.cut(run.open("order", **CHECKED))
    check(run)
    run.cut(run.open("order", **CHECKED), State.NOT_STARTED)
    run.settle(run.cut(run.open("order", **CHECKED)), CHANGED_NOTHING)
    assert not objection(run, "order")


def test_news_that_leaves_a_doubt_does_not_verify(run):
    run.settle(run.cut(run.open("order", "a", **CHECKED)), Evidence(State.STOPPED))
    assert "call check first" in objection(run, "order", "b")


def test_past_the_limit_the_harmless_are_forgotten_first_and_nothing_is_left_of_them(run, monkeypatch):
    monkeypatch.setattr(run_state, "MAX_REMEMBERED_CUTS", 2)
    run.cut(run.open("order", **CHECKED))
    run.cut(run.open("unsent", **CHECKED), State.NOT_STARTED)
    run.cut(run.open("second"))
    assert objection(run, "order") and objection(run, "second")
    run.cut(run.open("third"))
    guard = run.run_state.guard
    assert (set(guard.cut), guard.unverified, guard.passes) == ({"ssecond", "sthird"}, {}, set())
