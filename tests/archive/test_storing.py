"""Each line is stored once, and totals stay right whatever was lost, repeated or late."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from curfew.archive.collect.updates import Gone
from curfew.archive.writer import prune
from tests.archive.archives import Archive, child_ledger, curfew, records, seen
from tests.reports.ledgers import START, Ledger, held_ledger, order_ledger, timeline


def spender(ledger, *costs):
    for cost in costs:
        ledger.model_call(costUSD=cost, inputTokens=100)
    return ledger.end(usage={"costUSD": sum(costs), "tokens": 100 * len(costs)})


def test_an_imported_ledger_gives_the_timeline_that_its_file_gives(archive):
    result = archive.curfew("archive", "--import", "-", stdin=str(order_ledger()))
    assert "Read 11 lines of 1 run; 11 of them are new" in result.stdout
    assert archive.json("timeline", "research") == timeline(order_ledger())
    assert "0 of them are new" in archive.curfew("archive", "--import", "-", stdin=str(order_ledger())).stdout
    assert archive.usage()["total"]["costUSD"] == 0.52


def test_a_file_with_no_ledger_is_refused(archive):
    result = archive.curfew("archive", "--import", "-", stdin="hello\n")
    assert (result.exit_code, "holds no ledger line" in result.stderr) == (1, True)


@pytest.mark.parametrize("seed", range(8))
def test_a_tree_counts_once_in_any_order_with_lines_lost_and_repeated(archive, seed):
    chance = random.Random(seed)
    ledgers = (
        spender(Ledger("root"), 1, 2),
        spender(child_ledger("child", "root", at=90_000), 4, 8),
        spender(child_ledger("grandchild", "child", at=90_000), 16, 32),
    )
    lines = [line for ledger in ledgers for line in records(ledger) for _ in range(chance.choice([0, 1, 1, 2]))]
    updates = [
        *lines,
        seen("root", labels={"team": "search"}, cost=63),
        seen("child", at=90_000, parent="root", labels={"team": "other"}, cost=60),
        seen("grandchild", at=90_000, parent="child", cost=48),
    ]
    chance.shuffle(updates)
    while updates:
        size = chance.randint(1, 6)
        archive.add(*updates[:size])
        del updates[:size]

    assert archive.costs("day,label:team") == {"2030-01-01/search": 63}
    stored = sum({(line.run, line.seq): getattr(line, "cost_usd", 0) for line in lines}.values())
    expected = {"small": stored, "(not itemised)": 63 - stored}
    assert archive.costs("model") == {model: cost for model, cost in expected.items() if cost}
    assert [run["usage"]["costUSD"] for run in archive.json("timeline", "root")["descendants"]] == [60, 48]


def test_a_gap_is_shown_until_its_lines_come(archive):
    lines = records(spender(Ledger(), 1, 2))
    archive.add(*lines[3:])
    assert archive.json("timeline", "research")["warnings"] == ["research: the ledger lacks 3 lines (seq 1-3)"]
    assert "missing from 1 run" in archive.usage()["warnings"][0]
    assert archive.costs("model") == {"small": 2, "(not itemised)": 1}
    archive.add(*lines)
    assert archive.json("timeline", "research")["warnings"] == archive.usage()["warnings"] == []
    assert archive.costs("model") == {"small": 3}


def test_a_run_whose_log_was_never_seen_is_known_by_its_status(archive):
    archive.add(seen(cost=5), seen("rejected", phase="Failed", reason="Rejected", startTime=None))
    document = archive.json("timeline", "research")
    assert (document["usage"]["costUSD"], "never saw its ledger" in document["warnings"][0]) == (5, True)
    assert archive.json("timeline", "rejected")["warnings"] == []
    assert "missing from 1 run" in archive.usage()["warnings"][0]


def test_a_run_that_is_deleted_in_flight_keeps_what_it_spent_after_its_last_status(archive):
    archive.add(seen(phase="Running", cost=1), Gone("research-uid"))
    archive.add(spender(Ledger(), 1, 2))
    assert archive.costs("namespace") == {"team": 3}
    assert "team/research  Deleted" in archive.curfew("timeline", "research").stdout


def test_new_labels_move_nothing_once_the_run_has_started(archive):
    for phase, team in ("Pending", "typo"), ("Running", "search"), ("Running", "ads"):
        archive.add(seen(phase=phase, labels={"team": team}, cost=1))
    assert archive.costs("label:team") == {"search": 1}


def test_the_labels_in_a_status_are_the_only_ones_that_count(archive):
    archive.add(seen("a", phase="Pending", labels={"team": "ads"}))
    archive.add(seen("a", labels={"team": "ads"}, counted={"team": "search"}, cost=1))
    archive.add(seen("b", labels={"team": "ads"}, counted={}, cost=2))
    assert archive.costs("label:team") == {"search": 1, "": 2}


def test_a_root_s_log_alone_has_what_its_ended_children_spent(archive):
    root = Ledger().model_call(costUSD=1).end(usage={"costUSD": 1}, childrenUsage={"costUSD": 2})
    archive.add(root)
    assert (archive.costs("model"), timeline(root)["usage"]["costUSD"]) == ({"small": 1, "(not itemised)": 2}, 3)
    archive.add(spender(child_ledger("child", "research"), 2))
    assert archive.costs("model") == {"small": 3}


def test_a_sub_agent_with_no_log_is_warned_of_until_that_is_imported(archive):
    root = Ledger().call("coder", taskId="coder-researchuid-7").call("export", taskId="job-7").end()
    archive.add(root)
    assert "1 run started sub-agents whose ledgers are missing" in archive.usage()["warnings"][0]
    assert "1 sub-agent, such as coder-researchuid-7" in timeline(root)["warnings"][0]
    archive.add(child := spender(child_ledger("coder-researchuid-7", "research"), 2))
    assert archive.usage()["warnings"] == timeline(f"{root}{child}")["warnings"] == []


def test_one_namespace_s_answer_has_no_run_of_another(archive):
    archive.add(seen("root"), seen("child", parent="root", namespace="other"))
    assert archive.json("timeline", "root", "-n", "team")["descendants"] == []


def test_retention_drops_old_calls_and_keeps_totals_even_if_the_lines_come_again(archive):
    old = spender(Ledger("old"), 1, 2)
    archive.add(old, Ledger("new").model_call(at=7200, costUSD=4), Ledger("live").call(), seen("live", phase="Running"))
    before = archive.costs("model")
    assert [prune(archive, START + timedelta(hours=1)) for _ in range(2)] == [1, 0]
    assert archive.add(old) == 0

    assert archive.costs("model") == before
    document = archive.json("timeline", "old")
    assert (document["calls"], document["usage"]["costUSD"], "retention" in document["warnings"][0]) == ([], 3, True)
    assert all(archive.json("timeline", name)["calls"] for name in ("new", "live"))


def test_writers_at_once_count_each_line_once(archive):
    ledger = spender(Ledger(), *[1] * 200)

    def write(_):
        with Archive(archive.location) as own:
            return sum(own.add(*records(ledger)[first : first + 50]) for first in range(0, 402, 50))

    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(write, range(3))) == 402
    assert archive.costs("model") == {"small": 200}


def test_no_name_or_amount_spoils_the_archive_for_others(archive):
    odd = Ledger("nul\0", "uid\0").call("x\0" * 10_000, costUSD=1e99).model_call(inputTokens=2**62, outputTokens=2**62)
    cycle = child_ledger("a", "b").model_call(costUSD=1), child_ledger("b", "a").model_call(costUSD=2)
    archive.add(odd, *cycle, seen(namespace="other", cost=5))
    assert archive.costs("namespace") == {"team": pytest.approx(1e99), "other": 5}
    assert len(archive.costs("tool")) == 3
    assert archive.json("timeline", "a")["usage"]["costUSD"] == 3


def test_a_run_s_answer_is_kept_and_cannot_drive_the_terminal(archive):
    archive.add(seen(output="Fixed.\n\x1b[2JTwice."))
    assert "Answer\n  Fixed.\n  \\x1b[2JTwice.\n" in archive.curfew("timeline", "research").stdout
    assert archive.json("timeline", "research")["output"] == "Fixed.\n\x1b[2JTwice."


def test_holds_and_edits_of_the_budget_are_kept(archive):
    archive.curfew("archive", "--import", "-", stdin=str(held_ledger()))
    assert archive.json("timeline", "research") == timeline(held_ledger())


def test_a_name_means_its_newest_run_and_a_uid_any(archive):
    archive.add(Ledger("nightly", "monday"), Ledger("nightly", "tuesday", at=86_400))
    assert [archive.json("timeline", name)["runUID"] for name in ("nightly", "monday")] == ["tuesday", "monday"]
    assert "no run nightly in namespace other" in archive.curfew("timeline", "nightly", "-n", "other").stderr


def test_timeouts_are_suggested_from_stored_runs_by_label(archive):
    for name, job in ("a", "nightly"), ("b", "nightly"), ("c", "other"):
        archive.add(Ledger(name).call().end(), seen(name, labels={"job": job}))
    assert archive.json("suggest", "-l", "job=nightly")["suggestions"][0]["outcomes"][0]["count"] == 2


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["--listen", "0.0.0.0:8080"], "must be on loopback"),
        (["--retention", "soon"], "such as 90d"),
        (["--import"], "give --import and their paths"),
    ],
)
def test_bad_options_are_refused_before_anything_is_made(tmp_path, args, said):
    assert said in curfew("archive", "--database", tmp_path / "archive.db", *args).stderr
    assert not list(tmp_path.iterdir())
