"""An agent that exits 0 because it was told to finish."""

import pytest

from tests.support.client import has

LATE = {"timeout": "10m", "wrapUp": "9m59.9s"}
SPENT = {"toolCalls": 0, "onExhausted": "Finish"}
REPORT = "call('report_result', 'CURFEW', achieved={}, summary='so far', output='half done')"


@pytest.mark.parametrize(
    ("budget", "script", "ending"),
    [
        (LATE, "call()", (124, "Stopped", "WrappedUp")),
        (SPENT, f"call(); {REPORT.format(False)}", (124, "Stopped", "WrappedUp")),
        (LATE, f"call(); {REPORT.format(True)}", (0, "Succeeded", "Completed")),
        (LATE, "pass", (0, "Succeeded", "Completed")),
        (LATE, "call(); sys.exit(3)", (3, "Failed", "AgentFailed")),
    ],
)
async def test_a_run_whose_tools_were_refused_succeeds_only_if_its_agent_says_so(start, budget, script, ending):
    run = start(script, budget=budget)

    assert (await run.exit_code(), run.status()["phase"], run.status()["reason"]) == ending
    assert run.status().get("output") == ("half done" if "report_result" in script else None)
    assert has(
        run.ledger()[-1],
        event="run.ended",
        reason=ending[2],
        message=run.status()["message"].partition(". To go on")[0],
    )
