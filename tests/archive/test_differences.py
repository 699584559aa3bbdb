"""Usage agrees with a quota's count, or says by how much it differs and why."""

from datetime import timedelta

import pytest

from curfew.archive.collect.adoptions import Adoptions
from curfew.archive.collect.updates import Count
from curfew.archive.writer import store_counts
from tests.archive.archives import child_ledger, seen
from tests.reports.ledgers import START, Ledger

DAY = 86_400
FIRST, SECOND = (("--since", day, "--until", day) for day in ("2030-01-01", "2030-01-02"))
QUOTAS = [
    {"kind": kind, "name": name, "uid": name}
    for kind, name in [("AgentRunQuota", "own"), ("ClusterAgentRunQuota", "all")]
]


def count(archive, spent, assumed=0, day=1, days=1, name="own", namespace="team"):
    since, until = ((START + timedelta(days=one)).isoformat() for one in (day, day + days))
    limit = {"period": "Day" if days == 1 else "Month", "since": since, "resetsAt": until, "held": {}}
    limit |= {"spent": {"costUSD": spent}, "assumed": {"costUSD": assumed}}
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    store_counts(archive, Count.all_of({"metadata": metadata, "status": {"limits": [limit]}}))


def run(archive, name, *calls, quotas=QUOTAS, **status):
    """Each call is its time and its cost."""
    ledger = Ledger(name, at=calls[0][0])
    for at, cost in calls:
        ledger.model_call(at=at, costUSD=cost)
    archive.add(ledger.end(calls[-1][0] + 2), seen(name, at=calls[0][0], quotas=quotas, **status))


def causes(archive, *args):
    parts = "assumed", "unfinished", "earlier", "unexplained"
    differences = archive.usage(*args)["quotaDifferences"]
    return [{part: one[f"{part}USD"] for part in parts if one[f"{part}USD"]} for one in differences]


@pytest.fixture
def midnight(archive):
    run(archive, "long", (DAY - 600, 2), (DAY + 600, 0.2), labels={"team": "search"})
    run(archive, "short", (DAY + 900, 0.5))
    return archive


def test_a_run_that_is_extended_after_midnight_costs_the_new_day_only_its_new_calls(midnight):
    count(midnight, 0.7)
    usage = midnight.usage(*SECOND)
    assert (usage["total"]["costUSD"], usage["warnings"], usage["quotaDifferences"]) == (0.7, [], [])


def test_a_run_that_lives_across_midnight_is_named_on_both_days(midnight):
    count(midnight, 0, day=0)
    count(midnight, 0.5)
    assert (causes(midnight, *FIRST), causes(midnight, *SECOND)) == ([{"unfinished": 2}], [{"earlier": 0.2}])
    assert midnight.curfew("usage", *SECOND).stderr == (
        "Warning: AgentRunQuota team/own counts $0.50 from 2030-01-02 00:00 to 2030-01-03 00:00, and its runs' calls "
        "cost $0.70: it counts $0.20 in the earlier period that admitted the runs\n"
    )


def test_each_cause_has_its_amount(archive):
    run(archive, "lost", (DAY, 0.3))
    run(archive, "live", (DAY, 1), phase="Running")
    archive.add(child_ledger("child", "live", at=DAY).model_call(at=DAY, costUSD=0.25).end(DAY + 2))
    run(archive, "uncounted", (DAY, 64), quotas=None)
    count(archive, 7, assumed=4.7)
    assert causes(archive, *SECOND) == [{"assumed": 4.7, "unfinished": 1.25, "unexplained": 2}]
    [said] = archive.usage(*SECOND)["warnings"]
    assert all(part in said for part in ("assumed $4.70", "$2.00 that the archive never saw", "lacks $1.25 of runs"))
    count(archive, 0)
    assert "lacks $0.30 for no known cause" in archive.usage(*SECOND)["warnings"][0]


@pytest.mark.parametrize("is_quota_seen_first", [True, False])
def test_a_new_quota_s_older_runs_are_its_own(archive, is_quota_seen_first):
    adoptions, search = Adoptions(), {"team": "search"}
    adoptions.namespace_seen({"metadata": {"name": "team", "labels": {"agents": "on"}}})
    metadata = {"name": "all", "uid": "all", "creationTimestamp": "2030-01-02T12:00:00Z"}
    spec = {"selector": {"matchLabels": search}, "namespaceSelector": {"matchLabels": {"agents": "on"}}}
    runs = [
        seen("older", at=DAY, labels=search, cost=1, podUID="a"),
        seen("unselected", at=DAY, cost=2, podUID="b"),
        seen("elsewhere", at=DAY, labels=search, namespace="other", cost=4, podUID="c"),
        seen("newer", at=2 * DAY - 1, labels=search, cost=8, podUID="d"),
    ]
    steps = [lambda run=run: adoptions.run_seen(run) for run in runs]
    steps.insert(0 if is_quota_seen_first else 4, lambda: adoptions.quota_seen({"metadata": metadata, "spec": spec}))
    archive.add(*runs, *(adopted for step in steps for adopted in step()))
    count(archive, 17, name="all", namespace=None)
    assert causes(archive) == [{"unexplained": 16}]


def test_a_report_names_only_the_quotas_of_its_runs(midnight):
    count(midnight, 1)
    count(midnight, 2, namespace="other")
    count(midnight, 4, name="all", namespace=None)

    def named(*args):
        return [(one["namespace"], one["name"]) for one in midnight.usage(*args)["quotaDifferences"]]

    assert named() == [("", "all"), ("other", "own"), ("team", "own")]
    assert named("-n", "team") == [("team", "own")]
    assert named("-l", "team=search") == [("", "all"), ("team", "own")]
    assert named(*FIRST) == []


def test_a_month_is_held_against_the_month_s_count_and_a_few_differences_are_spelled_out(midnight):
    count(midnight, 0.5)
    count(midnight, 2.7, day=0, days=31)
    assert causes(midnight, "--since", "2030-01", "--until", "2030-01") == []
    for number in range(8):
        count(midnight, 1, name=f"quota-{number}")
    usage = midnight.usage()
    assert (len(usage["quotaDifferences"]), len(usage["warnings"])) == (8, 6)
    assert "3 smaller differences" in usage["warnings"][-1]
