import csv
import io
import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from curfew.archive.dates import period, span
from curfew.reports import ReportError
from tests.archive.archives import curfew, seen
from tests.reports.ledgers import Ledger

BERLIN = ZoneInfo("Europe/Berlin")
NOW = datetime(2026, 3, 31, 15, 0, tzinfo=BERLIN)
FOCUS_MANDATORY = """
    BilledCost BillingAccountId BillingAccountName BillingCurrency BillingPeriodStart BillingPeriodEnd ChargeCategory
    ChargeClass ChargeDescription ChargePeriodStart ChargePeriodEnd ContractedCost EffectiveCost InvoiceIssuerName
    ListCost PricingQuantity PricingUnit ProviderName PublisherName ServiceCategory ServiceName
"""


@pytest.fixture
def month(archive):
    first = Ledger("a").model_call("big", costUSD=2, inputTokens=900, outputTokens=100).call("pay", costUSD=0.25)
    second = Ledger("b", at=86_400).model_call(at=86_400, costUSD=0.5, estimated=True)
    second.model_call("new", at=86_400, inputTokens=7, unpriced=True)
    archive.add(
        first.call(outcome="Refused").end(),
        second.end(86_460),
        seen("a", labels={"team": "search"}, template="coder"),
        seen("b", at=86_400, labels={"team": "ads"}),
    )
    return archive


def rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def test_every_grouping_adds_up_to_the_same_total(month):
    assert month.costs("model") == {"big": 2, "small": 0.5, "": 0.25, "new": 0}
    assert month.costs("tool") == {"": 2.5, "crm/pay": 0.25}
    assert month.costs("server,template") == {"openai/coder": 2, "openai/": 0.5, "crm/coder": 0.25}
    assert month.costs("day,label:team,label:absent") == {"2030-01-01/search/": 2.25, "2030-01-02/ads/": 0.5}
    total = {"toolCalls": 1, "tokens": 1007, "costUSD": 2.75, "estimatedCostUSD": 0.5, "unpricedCalls": 1}
    assert month.usage()["total"] == month.usage("--by", "tool")["total"] == total


def test_the_table_shows_estimates_and_unpriced_calls_apart(month):
    lines = month.curfew("usage", "--since", "2030-01", "--by", "label:team").stdout.splitlines()
    assert [re.split(" {2,}", line.strip()) for line in lines] == [
        ["From 2030-01-01 00:00 to now, UTC"],
        ["TEAM", "TOOL CALLS", "TOKENS", "COST", "OF IT ESTIMATED", "UNPRICED CALLS"],
        ["search", "1", "1,000", "$2.25", "$0.00", "0"],
        ["ads", "0", "7", "$0.50", "$0.50", "1"],
        ["Total", "1", "1,007", "$2.75", "$0.50", "1"],
    ]


@pytest.mark.parametrize(
    ("args", "teams"),
    [
        (["--until", "2030-01-01"], {"search"}),
        (["--since", "2030-01-02"], {"ads"}),
        (["-n", "other"], set()),
        (["-l", "team=ads"], {"ads"}),
        (["-l", "team != ads,team"], {"search"}),
        (["-l", "team in (ads, search),!tier"], {"ads", "search"}),
        (["-l", "team notin (ads,search)"], set()),
    ],
)
def test_runs_are_chosen_by_period_namespace_and_labels(month, args, teams):
    assert set(month.costs("label:team", *args)) == teams


def test_days_turn_at_midnight_in_the_zone_across_daylight_saving(archive):
    times = "03-28T22:59", "03-28T23:00", "03-29T21:59", "03-29T22:00", "10-25T22:59", "10-25T23:00"
    archive.add(*(seen(f"r{n}", at=datetime.fromisoformat(f"2026-{at}Z"), cost=2**n) for n, at in enumerate(times)))
    days = {"2026-03-28": 1, "2026-03-29": 2 + 4, "2026-03-30": 8, "2026-10-25": 16, "2026-10-26": 32}
    assert archive.costs("day", "--time-zone", "Europe/Berlin") == days


def test_a_call_counts_on_the_day_when_it_ended_in_any_zone(archive):
    ledger = Ledger()
    # Midnight in Kathmandu is at 18:15.
    for minute, cost in (18 * 60 + 14, 1), (18 * 60 + 15, 2), (24 * 60, 4):
        ledger.model_call(at=minute * 60 - 30, took=31, costUSD=cost)
    archive.add(ledger, seen())
    assert archive.costs("day") == {"2030-01-01": 3, "2030-01-02": 4}
    assert archive.costs("day", "--time-zone", "Asia/Kathmandu") == {"2030-01-01": 1, "2030-01-02": 6}
    assert archive.costs("model", "--since", "2030-01-02") == {"small": 4}


def test_what_is_not_itemised_moves_with_its_tree_s_start(archive):
    archive.add(seen("child", at=86_400, parent="root", cost=2))
    archive.add(seen("root", cost=2))
    assert archive.costs("day") == {"2030-01-01": 2}


def test_many_tiny_charges_add_up_exactly(archive):
    ledger = Ledger()
    for _ in range(1000):
        ledger.model_call(costUSD=0.000_000_075)
    archive.add(ledger)
    [row] = rows(archive.curfew("usage", "--since", "2030", "--by", "model", "-o", "csv"))
    assert row["costUSD"] == "0.000075"


@pytest.mark.parametrize("output", ["csv", "focus"])
def test_no_cell_is_a_formula_to_a_spreadsheet(archive, output):
    ledger = Ledger()
    for name in "=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "a;=1", 'a,"=1"\n=2':
        ledger.model_call(name, costUSD=1)
    archive.add(ledger)
    result = archive.curfew("usage", "--since", "2030", "--by", "model", "-o", output)
    assert len(rows(result)) == 8
    for delimiter in ",;":
        cells = [cell.strip() for row in csv.reader(io.StringIO(result.stdout), delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]


def test_focus_has_the_mandatory_columns_and_the_same_total(month):
    args = "--since", "2030", "--by", "label:team", "--time-zone", "Europe/Berlin", "-o", "focus"
    charges = rows(month.curfew("usage", *args))
    assert {name for name in FOCUS_MANDATORY.split() if not all(row[name] for row in charges)} == {"ChargeClass"}
    assert sum(float(row["BilledCost"]) for row in charges) == 2.75
    assert {
        "ChargePeriodStart": "2029-12-31T23:00:00Z",
        "ChargePeriodEnd": "2030-01-01T23:00:00Z",
        "BillingPeriodEnd": "2030-01-31T23:00:00Z",
        "ProviderName": "openai",
        "ServiceName": "big",
        "PricingQuantity": "1000",
        "Tags": '{"team": "search"}',
    }.items() <= charges[0].items()
    assert month.curfew("usage", *args, "-n", "nobody").stdout.strip().split(",") == list(charges[0])


def test_focus_keeps_names_as_they_are_and_has_no_placeholder(archive):
    archive.add(Ledger().call("Bash", started={"server": "@agent"}), seen(usage={"costUSD": 2, "toolCalls": 4}))
    charges = rows(archive.curfew("usage", "--since", "2030", "-o", "focus"))
    assert [
        [row[name] for name in ("ProviderName", "ServiceName", "ConsumedQuantity", "ConsumedUnit")] for row in charges
    ] == [
        ["Curfew", "Agent runs", "3", "Requests"],
        ["@agent", "@agent/Bash", "1", "Requests"],
    ]


@pytest.mark.parametrize(
    ("texts", "start", "end"),
    [
        (["2026-02-03", "2026/2/3", "3 Feb 2026", "February 3rd, 2026", " 20260203 "], "02-03T00:00", "02-04T00:00"),
        (["2026-02", "feb 2026", "Last  Month", "last-month"], "02-01T00:00", "03-01T00:00"),
        (["yesterday"], "03-30T00:00", "03-31T00:00"),
        (["last week"], "03-23T00:00", "03-30T00:00"),
        (["2026-02-03 14:30", "2026-02-03T13:30:00Z", "2026-02-03 13:30 UTC"], "02-03T14:30", "02-03T14:30"),
        (["7d", "1 week ago", "last 7 days", "167h60m"], "03-24T14:00", "03-24T14:00"),
        (["now"], "03-31T15:00", "03-31T15:00"),
    ],
)
def test_dates_are_taken_as_people_type_them(texts, start, end):
    expected = tuple(datetime.fromisoformat(f"2026-{time}").replace(tzinfo=BERLIN) for time in (start, end))
    assert [span(text, NOW) for text in texts] == [expected] * len(texts)


@pytest.mark.parametrize("text", ["01/02/2026", "1.2.26", "2026-02-30", "7", "1mo", "soon", " ", "999999w", "0001"])
def test_other_dates_are_refused_with_examples(text):
    with pytest.raises(ReportError, match="write it as 2026-12-01"):
        span(text, NOW)


def test_with_no_dates_the_period_is_this_month():
    assert period(None, None, NOW) == (datetime(2026, 3, 1, tzinfo=BERLIN), None)


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["--by", "team"], "as label:team"),
        (["--time-zone", "Berlin"], "as Europe/Berlin"),
        (["--since", "2030", "--until", "2029"], "the period is empty"),
        (["-l", "team=a=b"], "as team=search"),
    ],
)
def test_a_bad_question_is_told_what_to_write(archive, args, said):
    result = archive.curfew("usage", *args)
    assert (result.exit_code, said in result.stderr) == (1, True)


def test_without_the_extra_for_postgres_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setattr("curfew.archive.database.find_spec", lambda _: None)
    assert "pip install '.[archive]'" in curfew("usage", "--database", "postgresql://127.0.0.1/curfew").stderr


@pytest.mark.parametrize(("text", "start"), [("November", (2025, 11)), ("feb", (2026, 2)), ("MARCH", (2026, 3))])
def test_a_month_with_no_year_is_the_last_one_that_has_begun(text, start):
    assert span(text, NOW)[0] == datetime(*start, 1, tzinfo=BERLIN)


def test_a_time_zone_may_be_in_any_case(archive):
    assert archive.usage("--time-zone", "america/new york")["timeZone"] == "America/New_York"
