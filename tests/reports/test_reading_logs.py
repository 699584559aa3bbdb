import json
import random
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from curfew.reports.reader import MAX_LINE_BYTES, LedgerReader
from tests.reports.ledgers import Ledger, curfew, order_ledger, timeline

LINES = order_ledger().lines
FORMS = {
    "kubectl timestamps": lambda line: f"2030-01-01T00:00:00.123456789Z {line}",
    "kubectl prefix": lambda line: f"[pod/research-1/curfew-gateway] {line}",
    "CRI": lambda line: f"2030-01-01T00:00:00.1Z stdout F {line}",
    "Loki labels": lambda line: f'2030-01-01T00:00:00Z {{pod="research-1"}} {line}',
    "Docker": lambda line: json.dumps({"log": f"{line}\n", "stream": "stdout"}),
    "CRI in an object": lambda line: json.dumps({"_source": {"message": f"2030-01-01T00:00:00Z stdout F {line}"}}),
    "wrapped twice": lambda line: json.dumps({"line": json.dumps({"log": line})}),
    "parsed into a field": lambda line: json.dumps({"jsonPayload": json.loads(line)}, sort_keys=True),
    "merged with labels": lambda line: json.dumps({"kubernetes": {"pod": "research-1"}, **json.loads(line)}),
    "CRLF": lambda line: f"{line}\r",
    "byte order mark": lambda line: f"\ufeff{line}",
    "colour": lambda line: f"\x1b[32mresearch-1\x1b[0m {line}\x1b[0m",
    "other lines between": lambda line: f'starting\n\n{{"event":"other","runUID":"x"}}\n{line}',
    "duplicates": lambda line: f"{line}\n{line}",
}


def read(*chunks, verbatim=False):
    records = []
    reader = LedgerReader(records.append, verbatim=verbatim)
    for chunk in chunks:
        reader.feed(chunk)
    reader.end_line()
    return records


@pytest.mark.parametrize("form", FORMS)
def test_a_log_store_s_form_changes_nothing(form):
    assert timeline("\n".join(map(FORMS[form], LINES))) == timeline(order_ledger()) | {"warnings": []}


@pytest.mark.parametrize("seed", range(5))
def test_the_order_of_lines_changes_nothing(seed):
    assert timeline("\n".join(random.Random(seed).sample(LINES, len(LINES)))) == timeline(order_ledger())


def test_chunks_may_end_anywhere():
    data = str(order_ledger()).replace("A-1", "Ä→1").encode()
    assert read(*(data[n : n + 1] for n in range(len(data)))) == read(data)
    assert len(read(data)) == len(LINES)


def test_a_cut_last_line_is_told():
    assert timeline(str(order_ledger())[:-30])["warnings"] == [
        "standard input: skipped 1 cut or damaged ledger line",
        "research: the ledger has no run.ended: the run was still going, or its last lines are missing",
    ]


def test_missing_lines_are_named_and_the_rest_is_drawn():
    document = timeline("\n".join(LINES[2:4] + LINES[5:]))
    assert document["warnings"] == ["research: the ledger lacks 3 lines (seq 1-2, 5)"]
    assert [call.get("outcome") for call in document["calls"]] == ["Completed", None, "Refused", "Completed"]
    assert document["calls"][0]["startMs"] == 0


def test_a_line_over_the_limit_is_skipped_in_bounded_memory():
    records, chunk = [], b"x" * 65536
    reader = LedgerReader(records.append)
    tracemalloc.start()
    for _ in range(20 * MAX_LINE_BYTES // len(chunk)):
        reader.feed(chunk)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    reader.feed(f"\n{LINES[0]}\n".encode())
    assert (reader.oversized_lines, len(records)) == (1, 1)
    assert peak < 3 * MAX_LINE_BYTES
    assert "1 line over the limit of 1 MiB" in curfew("timeline", "x" * (MAX_LINE_BYTES + 1) + f"\n{LINES[0]}").stderr


@pytest.mark.parametrize("log", [b"", b"hello\n"])
def test_a_file_with_no_ledger_is_an_error_that_says_what_one_is(log):
    result = curfew("timeline", log)
    assert result.exit_code == 1
    assert "holds no ledger line" in result.stderr
    assert "UTF-8" in result.stderr


def test_a_recorded_value_cannot_pass_for_a_ledger_line():
    forged = Ledger("forged").records[0]
    for value in (forged, json.dumps(forged)):
        line = Ledger().open(recorded={"result.x": value}).lines[1]
        for length in range(len(line) + 1):
            assert {record.run for record in read(f"prefix {line[:length]}".encode())} <= {"research"}


def test_in_a_container_s_own_log_only_bare_lines_count():
    assert len(read(f"server files: {LINES[0]}\n{FORMS['Docker'](LINES[1])}\n{LINES[2]}".encode(), verbatim=True)) == 1


def test_fields_of_a_later_release_are_ignored():
    assert timeline(str(order_ledger()).replace('"v":1', '"v":2,"new":[1]')) == timeline(order_ledger())


def survives(log, folder):
    for args in (["timeline", "--html", folder / "page.html", "-o", "text"], ["timeline", "-o", "json"]):
        assert curfew(args[0], log, *args[1:]).exit_code in (0, 1)
    assert curfew("suggest", log, "--min-calls", 1).exit_code in (0, 1)


@pytest.mark.parametrize("depth", [300, 900, 100_000])
def test_deep_nesting_crashes_nothing(depth, tmp_path):
    log = str(order_ledger()).replace('"A-1"', "[" * depth + "]" * depth)
    survives(log, tmp_path)
    survives("\n".join(map(FORMS["CRI"], log.splitlines())), tmp_path)


ODD_VALUES = st.sampled_from(
    [
        *(None, True, 0, -1, 1e308, 1e-320, 10**400, 2**63 - 1, [], {}, "", "\ud800", "\x00"),
        *(
            "NaN",
            "sNaN",
            "Infinity",
            "1e999999",
            "0e-999999",
            {"costUSD": "sNaN"},
            {"name": "p", "uid": "research-uid"},
        ),
        *("0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00", "1970-01-01T00:00:00Z", "8999-01-01T00:00:00Z"),
        [{"name": "x", "startMs": 10**400, "durationMs": -1}],
    ]
)
PLACES = [(row, key) for row, record in enumerate(order_ledger().records) for key in (*record, "parent", "usage")]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(changes=st.lists(st.tuples(st.sampled_from(PLACES), ODD_VALUES), max_size=12), noise=st.binary(max_size=8))
def test_no_field_s_value_crashes_a_report(changes, noise, tmp_path_factory):
    ledger = order_ledger()
    for (row, key), value in changes:
        ledger.records[row][key] = value
    survives(str(ledger).encode().replace(b"A-1", noise), tmp_path_factory.getbasetemp())
