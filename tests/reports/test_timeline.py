import re
from html.parser import HTMLParser

import pytest
from click.testing import CliRunner

from curfew.cli import main
from tests.reports.ledgers import CUT_WRITE, Ledger, curfew, held_ledger, order_ledger, timeline

HOSTILE = "\x1b]0;x\x07\x9b2J\u202e\n[red]</style><script>alert(1)</script>\"'><img src=x onerror=alert(1)>"


class Page(HTMLParser):
    def __init__(self, log, folder):
        super().__init__()
        self.tags, self.text = [], ""
        assert curfew("timeline", log, "--html", folder / "page.html").exit_code == 0
        self.feed((folder / "page.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def row(text, number):
    return next(line for line in text.partition("\nCalls")[2].splitlines() if f"#{number} " in line)


def test_terminal_and_page_tell_what_was_cut_by_which_clock_and_whether_it_wrote(tmp_path):
    for text in (curfew("timeline", order_ledger()).stdout, Page(order_ledger(), tmp_path).text):
        unresolved, _, calls = text.partition("Calls")
        for said in ("Stopped (StopRequested)", "wrong dataset", "2 of 10", "$0.52 of $5.00", "#2 crm/create_order"):
            assert said in unresolved
        for said in ("did write", 'arguments.ref = "A-1"', "result.id = 77"):
            assert said in unresolved
        for said in ("TimedOut (Total, 18s)", "17s of 18s waiting on billing-db", "late result dropped", "retry of #2"):
            assert said in calls
        assert "1,200 tokens in, 34 out, $0.50" in calls


def test_a_call_that_only_waited_paid_nothing_and_is_in_no_doubt():
    ledger = Ledger().open("sent", admitted=False)
    ledger.add("call.started", 1, **ledger._call | {"admitted": True}).open("held", admitted=False)
    ledger.records[1]["event"] = ledger.records[3]["event"] = "call.waiting"
    for lines in ledger.lines, reversed(ledger.lines):
        text = "\n".join(lines)
        assert timeline(text)["usage"]["toolCalls"] == 1
        shown = curfew("timeline", text).stdout
        assert "Not sent" in row(shown, 2) and "#2" not in shown.partition("\nCalls")[0]


def test_bars_start_and_end_where_their_calls_do(tmp_path):
    ledger = Ledger().call(at=0, took=30).call(at=30, took=15).end(at=60)
    text = curfew("timeline", ledger, columns=118).stdout
    first, second = (re.search("█+", row(text, number)) for number in (1, 2))
    assert first.end() == second.start()
    assert len(first[0]) == 2 * len(second[0])
    styles = [attributes.get("style") for _, attributes in Page(ledger, tmp_path).tags]
    assert "left:50.000%;width:25.000%" in styles


def test_json_has_the_ledger_s_fields_with_what_was_learned_later():
    document = timeline(order_ledger())
    expected = {"outcome": "TimedOut", "sideEffect": "Applied", "lateResult": True, "startMs": 2000, "timeoutMs": 18000}
    assert expected.items() <= document["calls"][1].items()
    assert document["calls"][1]["recorded"] == {"arguments.ref": "A-1", "result.id": 77}
    assert {"toolCalls": 2, "tokens": 1234, "costUSD": 0.52}.items() <= document["usage"].items()


def test_unknown_side_effects_come_first_and_cut_reads_only_at_the_run_s_end():
    cut_read = CUT_WRITE | {"sideEffect": "None"}
    ledger = Ledger().call("timed_out_read", **cut_read).call("completed_write", sideEffect="Applied")
    ledger.call("stopped_read", outcome="Cancelled", reason="StopRequested")
    ledger.call("landed", **CUT_WRITE | {"sideEffect": "Applied"}).call("doubtful", **CUT_WRITE).end()
    unresolved = curfew("timeline", ledger).stdout.partition("\nCalls")[0]
    assert re.findall(r"crm/(\w+)  (.*)", unresolved) == [
        ("doubtful", "may have written"),
        ("landed", "did write"),
        ("stopped_read", "wrote nothing"),
    ]


def test_the_run_s_final_report_fills_in_for_missing_lines():
    cut = {"call": 1, "server": "crm", "method": "tools/call", "tool": "pay", **CUT_WRITE}
    text = curfew("timeline", Ledger().open("pay").end(unresolvedCalls=[cut], unresolvedCallCount=3)).stdout
    assert "#1 crm/pay  may have written" in text
    assert "and 2 calls whose ledger lines are missing" in text


def test_a_write_with_no_ending_is_not_passed_over():
    text = curfew("timeline", Ledger().open("pay", recorded={"arguments.ref": 5}).call(at=1)).stdout
    assert "No ending" in row(text, 1)
    assert "#1 crm/pay  may have written\n      the ledger has its start but no ending\n      arguments.ref = 5" in text


def test_ten_thousand_calls_fit_two_screens_and_keep_the_few_that_matter(tmp_path):
    ledger = Ledger()
    odd = {4000: ("pay", CUT_WRITE), 7000: ("search", {"took": 99}), 9000: ("search", {"outcome": "ToolError"})}
    for number in range(1, 10_001):
        tool, fields = odd.get(number, (f"tool{number % 7}", {}))
        ledger.call(tool, at=number, **fields)
    log = str(ledger.end(at=10_001))
    text = curfew("timeline", log).stdout
    assert len(text.splitlines()) < 80
    assert all(row(text, number) for number in odd)
    folded = sum(int(count.replace(",", "")) for count in re.findall(r"^ +([\d,]+) calls ", text, re.MULTILINE))
    assert folded + len(re.findall(r"^ +#\d+ ", text.partition("\nCalls")[2], re.MULTILINE)) == 10_000
    assert sum(attributes.get("class") == "number" for _, attributes in Page(log, tmp_path).tags) == 10_000


def test_a_call_counts_from_its_admission_even_if_it_is_never_sent():
    ledger = Ledger().call(outcome="UpstreamLost", reason="Unreachable", work="NotStarted")
    ledger.call(started={"admitted": False}, outcome="Cancelled", work="NotStarted")
    assert timeline(ledger)["usage"]["toolCalls"] == 1


def test_holds_are_spans_and_the_last_budget_is_the_run_s(tmp_path):
    document = timeline(held_ledger())
    holds = [(hold["reason"], hold["startMs"], hold["durationMs"], hold["resumed"]) for hold in document["holds"]]
    assert holds == [("CostExhausted", 10e3, 30e3, True), ("HoldRequested", 20e3, 40e3, False)]
    assert (document["budget"], document["budgetChanges"][0]["startMs"]) == ({"costUSD": 3}, 40e3)
    assert document["warnings"] == []
    for text in (curfew("timeline", held_ledger()).stdout, Page(held_ledger(), tmp_path).text):
        for said in "$1.00 of $3.00", "Resumed (CostExhausted)", "Never resumed (HoldRequested)", "now $3.00, until":
            assert said in text


def test_all_gives_each_call_a_row():
    ledger = Ledger()
    for number in range(100):
        ledger.call(at=number)
    assert curfew("timeline", ledger, "--all").stdout.count("crm/search") == 100 + 1


def family():
    def child(name, parent, at):
        return Ledger(name, at=at, parent={"name": parent, "uid": f"{parent}-uid"})

    runs = (
        child("grandchild", "child", 20).call("pay", at=21, costUSD=1, **CUT_WRITE).end(reason="ParentEnded"),
        Ledger("planner").call(costUSD=2).end(),
        child("child", "planner", 10).end(reason="ParentEnded"),
    )
    return "".join(map(str, runs))


def test_a_tree_is_drawn_from_its_root_with_its_descendants_writes_and_cost(tmp_path):
    document = timeline(family())
    assert [(run["run"], run["startMs"]) for run in document["descendants"]] == [("child", 10e3), ("grandchild", 20e3)]
    assert document["usage"]["costUSD"] == 3
    for text in (curfew("timeline", family()).stdout, Page(family(), tmp_path).text):
        assert "#1 crm/pay in grandchild" in text
        assert text.count("Stopped (ParentEnded)") == 2
    assert [run["run"] for run in timeline(family(), "child")["descendants"]] == ["grandchild"]


def test_runs_that_are_each_other_s_parent_are_drawn_once():
    log = "".join(str(Ledger(name, parent={"name": other, "uid": f"{other}-uid"})) for name, other in ("ab", "ba"))
    assert [run["run"] for run in timeline(log, "a")["descendants"]] == ["b"]


@pytest.mark.parametrize(
    ("args", "said"),
    [([], "2 such runs"), (["nightly"], "2 such runs"), (["typo"], "no run typo"), (["-n", "x"], "in namespace x")],
)
def test_where_the_run_is_not_clear_the_choices_are_listed(args, said):
    log = f"{Ledger('nightly', 'monday')}{Ledger('nightly', 'tuesday')}"
    result = curfew("timeline", log, *args)
    assert result.exit_code == 1
    assert all(word in result.stderr for word in (said, "monday", "tuesday"))
    assert timeline(log, "tuesday")["runUID"] == "tuesday"


def hostile_ledger():
    fields = {"message": HOSTILE, "taskId": HOSTILE, "taskStatus": HOSTILE, "recorded": {HOSTILE: HOSTILE}}
    phases = [{"name": HOSTILE, "startMs": 0, "durationMs": 1}]
    ledger = Ledger(HOSTILE).call(HOSTILE, phases=phases, **CUT_WRITE | fields | {"clock": None})
    ledger.add("run.held", 1, reason=HOSTILE, message=HOSTILE)
    child = Ledger(HOSTILE, "child", parent={"name": "", "uid": f"{HOSTILE}-uid"})
    return f"{ledger.end(message=HOSTILE, report={'achieved': False, 'summary': HOSTILE})}{child}"


@pytest.mark.parametrize("output", ["text", "json"])
def test_other_people_s_text_cannot_drive_the_terminal(output):
    text = curfew("timeline", hostile_ledger(), "-o", output).output
    assert text.replace("\n", "").isprintable()
    assert "\n[red]" not in text
    assert "[red]" in text


def test_a_terminal_without_unicode_still_gets_the_timeline():
    result = CliRunner(charset="ascii").invoke(main, ["timeline", "--ledger", "-"], input=str(order_ledger()))
    assert "TimedOut (Total, 18s)" in row(result.stdout, 2)


def test_the_page_runs_and_loads_nothing(tmp_path):
    page = Page(hostile_ledger(), tmp_path)
    assert "<script>alert(1)</script>" in page.text
    assert not {tag for tag, _ in page.tags} & {"script", "img", "link"}
    names = {name for _, attributes in page.tags for name in attributes}
    assert names == {"lang", "charset", "http-equiv", "name", "content", "id", "class", "style", "title"}


def test_the_page_is_never_written_over_the_ledger(tmp_path):
    path = tmp_path / "ledger.jsonl"
    path.write_text(str(order_ledger()))
    result = CliRunner().invoke(main, ["timeline", "--ledger", str(path), "--html", str(path)])
    assert "would overwrite the ledger" in result.stderr
    assert path.read_text() == str(order_ledger())


@pytest.mark.parametrize("command", ["timeline", "suggest"])
def test_with_no_run_or_no_cluster_the_error_says_what_to_give(command, tmp_path):
    runner = CliRunner(env={"KUBECONFIG": str(tmp_path / "none"), "KUBERNETES_SERVICE_HOST": None})
    assert "--ledger PATH" in runner.invoke(main, [command]).stderr
    assert "set KUBECONFIG" in runner.invoke(main, [command, "research"]).stderr


def test_folded_rows_show_their_totals_so_that_the_rows_add_up(tmp_path):
    ledger = Ledger()
    for number in range(100):
        ledger.model_call(at=number, inputTokens=10, costUSD=0.01)
    for text in (curfew("timeline", ledger).stdout, Page(ledger, tmp_path).text):
        assert "in all 990 tokens, $0.99" in text


def test_estimates_and_unpriced_calls_are_told_apart_in_every_form(tmp_path):
    child = Ledger("child", parent={"name": "research", "uid": "research-uid"}).model_call(costUSD=1, estimated=True)
    log = f"{Ledger().model_call(costUSD=2).model_call('new', inputTokens=5, unpriced=True)}{child}"
    for text in (curfew("timeline", log).stdout, Page(log, tmp_path).text):
        head, _, rest = text.partition("Calls")
        assert "$3.00 ($1.00 estimated, 1 call unpriced)" in head
        assert "5 tokens in, 0 out, unpriced" in rest
        assert "$3.00 ($1.00 estimated)" in rest.partition("Where the time went")[2]
    assert {"costUSD": 3, "estimatedCostUSD": 1, "unpricedCalls": 1}.items() <= timeline(log)["usage"].items()


@pytest.mark.parametrize("field", ["kind", "outcome", "clock", "reason", "work", "sideEffect"])
def test_a_newer_gateway_s_code_is_shown_as_text_and_its_write_stays_in_doubt(field, tmp_path):
    ledger = Ledger().call(**CUT_WRITE | {field: HOSTILE}).end()
    result = curfew("timeline", ledger)
    assert result.output.replace("\n", "").isprintable()
    assert (result.stderr, "may have written" in result.stdout) == ("", field != "outcome")
    assert timeline(ledger)["calls"][0][field] == HOSTILE
    assert "script" not in {tag for tag, _ in Page(ledger, tmp_path).tags}
    assert curfew("suggest", ledger).output.replace("\n", "").isprintable()


def test_what_a_person_said_of_a_cut_write_is_told_apart_from_what_was_seen(tmp_path):
    ledger = order_ledger()
    [cut] = (line for line in ledger.records if line["event"] == "call.ended" and line["call"] == 2)
    call = {key: cut[key] for key in ("call", "kind", "server", "method", "tool")}
    ledger.add("call.answered", 1, **call, approved=True, by="on-call")
    ledger.add("call.resolved", 30, **call, applied=False, by=HOSTILE)

    for text in (curfew("timeline", ledger).stdout, Page(ledger, tmp_path).text):
        resolved = text.partition("Resolved by a person")[2].partition("Calls")[0]
        assert "found that it changed nothing" in resolved and "the server finished the work" in resolved
        assert "#2 Approved by on-call" in text and "\x1b" not in text
    assert 2 not in [call["call"] for call in timeline(ledger)["unresolvedCalls"]]
