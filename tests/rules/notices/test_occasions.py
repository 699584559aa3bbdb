import json
import re
import shlex
from datetime import UTC, datetime, timedelta

import pytest

from curfew.api.codes import Reason
from curfew.api.resources.quota import QuotaSpec, QuotaStatus
from curfew.api.resources.status import RunStatus, Successor
from curfew.rules.notices.notice import Topic
from curfew.rules.notices.occasions import NamedRun, quota_changes, run_changes, suggested_raise
from curfew.rules.quotas.count import QuotaId
from curfew.rules.run.chains import with_resume_command
from curfew.rules.run.conclusion import HELD, finished, with_condition
from curfew.rules.run.next_commands import RunCommands

NOW = datetime(2027, 1, 1, tzinfo=UTC)
RUN = NamedRun("fix", "uid-1", RunCommands("fix", "team"))
OTHERS_TEXT = "SECRET <!channel> @here [x](https://example.com) `"


def running(**fields):
    return RunStatus.model_validate({"phase": "Running", "budget": {"timeout": "1h", "costUSD": 8}, **fields})


def waiting(*calls, **fields):
    call = {"server": "crm", "method": "tools/call", "tool": "refund", "since": NOW, "deadline": NOW, **fields}
    listed = [{"id": f"id-{number}", "call": number, **call} for number in calls]
    return running(pendingApprovals=listed, pendingApprovalCount=len(calls))


def cut(side_effect, **fields):
    call = {"call": 4, "server": "crm", "method": "tools/call", "outcome": "TimedOut", "work": "Unknown"}
    return running(unresolvedCalls=[{**call, "sideEffect": side_effect, **fields}])


def held(reason=Reason.COST_EXHAUSTED, message="budget.costUSD is $8.00"):
    return with_condition(running(), HELD, "True", reason, message)


def ended(reason, message="it ended", **fields):
    return finished(running(**fields), reason, message, NOW, doubt=None)


def new(after, before=None, run=RUN):
    return run_changes(run, before or running(), after).new


def test_each_waiting_call_is_told_once_and_withdrawn_when_it_is_answered():
    [first] = new(waiting(3))
    assert first.text.splitlines() == [
        "The run `team/fix` waits for approval of call 3, to `crm/refund`. Read its arguments, and answer:",
        "`curfew timeline fix -n team`",
        "`curfew approve fix 3 -n team`",
        "`curfew deny fix 3 -n team`",
    ]
    assert [one.data["call"] for one in new(waiting(3, 5), waiting(3))] == [5]
    assert run_changes(RUN, waiting(3, 5), waiting(5)) == ([], {first.id})


def test_an_id_follows_from_the_run_and_the_event_alone():
    same_name = NamedRun("fix", "uid-2", RUN.commands)
    assert new(waiting(3, 5), RunStatus())[1].id == new(waiting(5), held())[0].id
    statuses = waiting(3), waiting(4), held(), cut("Unknown"), ended(Reason.IDLE)
    assert len({new(status, run=run)[0].id for status in statuses for run in (RUN, same_name)}) == 10


def test_each_hold_by_a_budget_is_told_and_one_by_a_person_is_not():
    assert new(held())[0].commands == ("curfew extend fix -n team --cost 2",)
    assert suggested_raise(held()).cost_usd == 10
    assert new(held(), held()) == new(held(Reason.HOLD_REQUESTED)) == []
    assert len(new(held(message="budget.costUSD is $10.00"), held())) == 1


def test_a_cut_write_is_told_once_with_both_answers_and_a_cut_read_is_not():
    [notice] = new(cut("Unknown"), run=NamedRun("fix", "uid-1", RunCommands("ab12cd34", None)))
    assert notice.commands == tuple(
        f"curfew resolve ab12cd34 4 --{word} --local" for word in ("applied", "not-applied")
    )
    assert new(cut("None")) == new(cut("Applied"), cut("Unknown")) == []


def test_only_an_ending_that_nobody_wanted_or_handles_is_told():
    assert new(ended(Reason.AGENT_FAILED))[0].commands == ("curfew timeline fix -n team",)
    assert new(ended(Reason.COMPLETED)) == new(ended(Reason.STOP_REQUESTED)) == []
    assert new(ended(Reason.AGENT_FAILED, parentUID="parent")) == []
    assert new(ended(Reason.POD_LOST, resumedBy=Successor(name="fix-2"))) == []
    assert new(ended(Reason.IDLE), ended(Reason.IDLE)) == []


def test_a_run_that_can_go_on_has_its_resume_command_and_no_other_from_its_message():
    chain = {"first": "fix", "firstUID": "uid-1", "left": {"timeout": "50m", "costUSD": 0}}
    status = ended(Reason.COST_EXHAUSTED, "x. To go on: rm -r ~", chain=chain, podUID="pod")
    assert new(status)[0].commands == ("curfew timeline fix -n team",)
    assert (
        new(with_resume_command(status, ["fix", "-n", "team"]))[0].commands[1] == "curfew resume fix -n team --cost 8"
    )


@pytest.mark.parametrize(
    "status",
    [
        waiting(1, **dict.fromkeys(("server", "method", "tool", "url", "arguments"), OTHERS_TEXT)),
        waiting(1, tool="SECRET" * 11, url="https://example.com/SECRET"),
        cut("Unknown", **dict.fromkeys(("server", "method", "tool", "url", "reason"), OTHERS_TEXT)),
        held(message=OTHERS_TEXT),
        ended(Reason.AGENT_FAILED, OTHERS_TEXT, output=OTHERS_TEXT, report={"achieved": False, "summary": OTHERS_TEXT}),
    ],
)
def test_what_a_user_or_an_agent_wrote_is_left_out(status):
    [notice] = new(status)
    assert not re.search("SECRET|[<@]|example", notice.text + json.dumps(notice.data))


def test_a_name_like_a_domain_makes_no_link_and_its_command_still_works():
    run = NamedRun("www.example.com", "uid-1", RunCommands("www.example.com", "team"))
    [notice] = new(waiting(1, tool="example.com"), run=run)
    assert not re.search(r"\w\.\w", notice.text)
    assert shlex.split(notice.text.splitlines()[2].strip("`"))[:3] == ["curfew", "approve", "www.example.com"]


def test_a_quota_is_told_once_a_period_when_four_fifths_are_spent():
    spec = QuotaSpec.model_validate({"limits": [{"period": "Day", "costUSD": 100, "tokens": 0}]})

    def count(spent, since=NOW):
        times = {"since": since, "resetsAt": since + timedelta(days=1)}
        limit = {"period": "Day", "spent": {"costUSD": spent}, "held": {"costUSD": 20}, **times}
        return QuotaStatus.model_validate({"limits": [limit]})

    def told(before, after):
        return quota_changes(QuotaId("AgentRunQuota", "team", "daily", "uid"), spec, before, after, "show").new

    [notice] = told(count(79), count(80))
    assert notice.topic is Topic.QUOTA and "`team/daily` has spent $80.00 of its $100.00 for the day" in notice.text
    assert told(count(0), count(79)) == told(count(80), count(99)) == []
    assert told(count(80), count(85, NOW + timedelta(days=1)))[0].id != notice.id
