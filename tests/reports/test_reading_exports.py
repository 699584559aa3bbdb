"""A whole file, as a log store exports it."""

import bz2
import gzip
import io
import json
import lzma
import tracemalloc

import pytest

from curfew.reports.exports import read_export
from curfew.reports.reader import MAX_LINE_BYTES, LedgerReader
from tests.archive.archives import Archive
from tests.reports.ledgers import Ledger, curfew, order_ledger, timeline


def loki(ledger):
    stream = {"stream": {"container": "curfew-gateway"}, "values": [["1893456000", line] for line in ledger.lines]}
    return {"status": "success", "data": {"resultType": "streams", "result": [stream], "stats": {}}}


FORMS = {
    "indented, as by jq": lambda ledger: "\n".join(json.dumps(record, indent=2) for record in ledger.records),
    "an array": lambda ledger: json.dumps(ledger.records),
    "an array of strings": lambda ledger: json.dumps(ledger.lines),
    "an array with a record on each line": lambda ledger: "[\n" + ",\n".join(ledger.lines) + "\n]\n",
    "gcloud, on Windows": lambda ledger: (
        "\ufeff"
        + json.dumps([{"jsonPayload": one} for one in ledger.records], indent=2, sort_keys=True).replace("\n", "\r\n")
    ),
    "Loki": lambda ledger: json.dumps(loki(ledger)),
    "Loki, indented": lambda ledger: json.dumps(loki(ledger), indent=4),
    "CloudWatch": lambda ledger: json.dumps({"events": [{"message": line} for line in ledger.lines]}, indent=4),
    "Elasticsearch": lambda ledger: json.dumps({"hits": {"hits": [{"_source": one} for one in ledger.records]}}),
    "lines after an array": lambda ledger: f'["starting"]\nready\n{ledger}',
}


def read(data):
    records = []
    reader = LedgerReader(records.append)
    list(read_export("file", io.BytesIO(data), reader))
    reader.end_line()
    return records


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_form_of_an_export_changes_nothing(form, pack):
    assert timeline(pack(FORMS[form](order_ledger()).encode())) == timeline(order_ledger())


def test_a_packed_export_is_imported(tmp_path):
    with Archive(str(tmp_path / "archive.db")) as archive:
        export = gzip.compress(FORMS["Loki, indented"](order_ledger()).encode())
        assert "Read 11 lines" in archive.curfew("archive", "--import", "-", stdin=export).stdout
        assert archive.costs("namespace") == {"team": 0.52}


@pytest.mark.parametrize("form", ["an array", "Loki", "CloudWatch"])
def test_a_large_export_is_read_whole_in_bounded_memory(form):
    ledger = Ledger()
    for _ in range(400):
        ledger.call(message="x" * 50_000)
    file, reader = io.BytesIO(FORMS[form](ledger).encode()), LedgerReader(lambda _: None)
    tracemalloc.start()
    list(read_export("file", file, reader))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (reader.records, reader.is_cut, reader.damaged_lines) == (801, False, 0)
    assert peak < 10 * MAX_LINE_BYTES


@pytest.mark.parametrize(
    "export",
    [FORMS["an array"](order_ledger()).encode(), gzip.compress(str(order_ledger()).encode())],
    ids=["array", "gzip"],
)
def test_a_cut_export_is_read_up_to_there_and_says_so(export):
    document = timeline(export[:-40])
    assert "standard input: is cut or damaged, and was read only up to there" in document["warnings"]
    assert document["calls"][0]["outcome"] == "Completed"


@pytest.mark.parametrize("form", ["indented, as by jq", "an array", "gcloud, on Windows"])
def test_a_recorded_value_cannot_pass_for_a_ledger_line_wherever_an_export_is_cut(form):
    forged = Ledger("forged")
    export = FORMS[form](Ledger().open(recorded={"a": forged.records[0], "b": forged.lines[0]})).encode()
    assert {record.run for length in range(len(export) + 1) for record in read(export[:length])} == {"research"}


@pytest.mark.parametrize("start", ["[", '{"a":', "[{", "{\n"])
def test_endless_nesting_is_no_ledger(start):
    assert read(start.encode() * 2 * MAX_LINE_BYTES) == []


@pytest.mark.parametrize(
    ("pack", "command"),
    [(bz2.compress, "bzip2 -dc"), (lzma.compress, "xz -dc"), (lambda data: data.decode().encode("utf-16"), "-t UTF-8")],
)
def test_another_form_is_named_with_the_command_that_converts_it(pack, command):
    result = curfew("timeline", pack(str(order_ledger()).encode()))
    assert (result.exit_code, command in result.stderr) == (1, True)
