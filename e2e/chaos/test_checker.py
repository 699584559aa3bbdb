"""The chaos campaign's checker, on made-up evidence. `make chaos ARGS="--break all"` tries it on the product."""

import runpy
from datetime import UTC, datetime

import pytest

from e2e.chaos.breaks import BREAKS
from e2e.chaos.evidence import Evidence, Run
from e2e.chaos.jobs import Visit
from e2e.chaos.promises import budgets, claims, promise_of
from e2e.chaos.stage import Diary, Edit
from e2e.chaos.stories import MODELS, USUAL_LIMITS, Fate, Story
from tests.support.manifests import ROOT


def run_of(*calls, edit=None):
    """Each call is when it was sent, and what its `call.ended` says a second later. All arrive, and write the same."""
    run = Run(Diary(Story("run", Fate.STOP, 0, []), edit=edit), [], [], [])
    for number, (sent, ending) in enumerate(calls):
        name, is_model = f"run.{number}", "inputTokens" in ending
        server = "messages" if is_model else "sessions"
        run.notes.append({"event": "sent", "time": sent, "call": name, "server": server, "tool": "x", "manner": "wait"})
        visit = Visit(name, MODELS if is_model else server, "x", sent, 100 * is_model, applied=True, arguments="same")
        run.visits.append(visit)
        ended = datetime.fromtimestamp(sent + 1, UTC).isoformat()
        run.ledger.append({"event": "call.ended", "requestId": name, "time": ended, **ending})
    return Evidence({"run": run}, [])


def verdict(clause, evidence):
    [(_, kept)] = clause(evidence)
    return kept


@pytest.mark.parametrize(
    ("first", "second_sent", "kept"),
    [("ProtocolError", 2, False), ("UpstreamLost", 2, False), ("Completed", 0.5, False), ("Completed", 2, True)],
)
def test_a_second_write_is_a_violation_unless_the_first_was_known_to_be_done(first, second_sent, kept):
    evidence = run_of((0, {"outcome": first}), (second_sent, {"outcome": "Completed"}))
    assert verdict(claims.no_write_is_applied_twice, evidence) is kept


@pytest.mark.parametrize(
    ("tokens", "dollars", "estimated", "kept"),
    [
        (100, 0.001, False, True),
        (200, 0.002, True, True),
        (200, 0.002, False, False),
        (99, 0.00099, True, False),
        (100, 0.0009, False, False),
    ],
)
def test_only_an_estimate_may_differ_from_a_bill_of_100_tokens_and_only_upward(tokens, dollars, estimated, kept):
    evidence = run_of((0, {"inputTokens": tokens, "costUSD": dollars, "estimated": estimated}))
    assert verdict(budgets.a_model_call_is_booked_as_billed_or_as_a_higher_estimate, evidence) is kept


@pytest.mark.parametrize(("times", "kept"), [((1, 2, 3), True), ((1, 9), True), ((1, 2, 9), False)])
def test_a_limit_lowered_to_two_calls_binds_only_later_ones(times, kept):
    edit = Edit(USUAL_LIMITS, USUAL_LIMITS._replace(tool_calls=2), began=4, in_force=5)
    evidence = run_of(*((sent, {}) for sent in times), edit=edit)
    assert verdict(budgets.an_edit_binds_from_when_it_is_in_force, evidence) is kept


def test_each_sabotage_has_a_run_of_its_own_and_each_promise_a_sabotage():
    by_program = runpy.run_path(str(ROOT / "e2e/chaos/sabotage/sitecustomize.py"))["BREAKS"]
    names = sorted(name for breaks in by_program.values() for name in breaks)
    assert names == sorted(one.name for one in BREAKS)
    assert not [name for name in names for other in names if name != other and name.startswith(other)]
    assert {promise_of(one.clause) for one in BREAKS} == set(range(1, 8))
