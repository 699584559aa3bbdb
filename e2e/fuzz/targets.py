"""What must hold for any bytes. Each target raises where it does not."""

import io
import json
from datetime import UTC, datetime

from rich.console import Console

from curfew.api.wire.base import encode
from curfew.api.wire.plan import PipesPlan, ServerPlan, ToolPlan
from curfew.gateway import sse
from curfew.gateway.mcp import jsonrpc, progress, rounds, tasks, verdicts
from curfew.gateway.mcp.catalog import Catalog
from curfew.gateway.mcp.upstreams.base import Addressing
from curfew.reports import terminal
from curfew.reports.document import timeline_json
from curfew.reports.history import Histories
from curfew.reports.page import timeline_html
from curfew.reports.reader import LedgerReader
from curfew.reports.timeline import build_timeline
from curfew.rules.call.evidence import Evidence

RECORD = ("arguments.a", "arguments.a.0.b", "result.content.0.text", "result.a.1")
SERVER = ServerPlan(name="s", link=PipesPlan(), timeout=1, tools=[ToolPlan(name="*", timeout=1, record=RECORD)])
CALL = jsonrpc.parse(b'{"id":1,"method":"tools/call","params":{"name":"t","task":{}}}')


def event_streams(data):
    """The events are the same however the bytes are cut up."""
    whole, pieces = sse.Parser(), sse.Parser()
    step = 1 + len(data) % 5
    events = [event for start in range(0, len(data), step) for event in pieces.feed(data[start : start + step])]
    assert events == whole.feed(data)
    assert (pieces.last_id, pieces.retry_ms) == (whole.last_id, whole.retry_ms)
    assert pieces.buffered <= len(data)


def messages(data):
    """A message is refused as malformed, or every reader takes it and rewriting changes nothing but its id."""
    catalog = Catalog(SERVER)
    try:
        parsed = jsonrpc.parse_all(data)
    except jsonrpc.Malformed as error:
        json.loads(jsonrpc.error(None, error.code, str(error)))
        return
    for message in parsed:
        again = jsonrpc.parse(jsonrpc.one_line(message.rewritten(id="new")))
        assert (again.id, again.method, set(again.params)) == ("new", message.method, set(message.params))
        evidence = Evidence()
        evidence.note(0, *progress.describe(message))
        verdicts.judge(message.result, message.error, catalog.call_request(CALL, Addressing()), evidence)
        catalog.learn("tools/list", message)
        tasks.created_task(CALL, message)
        rounds.call_continued_by(message)
        encode([rounds.marked(message.result, 1), rounds.unmarked(message.params)])
        try:
            request = catalog.call_request(message, Addressing())
        except jsonrpc.Malformed:
            continue
        assert 0 < request.timeout <= 1
        # What goes into the ledger must be JSON that anyone can read.
        json.loads(encode([request.recorded, evidence.recorded, request.tool, request.request_id]))


def ledgers(data):
    """Whatever is found in a log can be drawn, and nothing in it reaches the terminal as a control code."""
    histories = Histories()
    reader = LedgerReader(histories.add)
    reader.feed(data)
    reader.end_line()
    for run in histories.runs.values():
        timeline, screen = build_timeline(histories, run, datetime.now(UTC)), io.StringIO()
        terminal.draw(timeline, Console(file=screen, color_system=None), everything=False)
        assert "\x1b" not in screen.getvalue()
        json.loads(timeline_json(timeline))
        timeline_html(timeline)


def _line(event, seq, **fields):
    head = {"event": event, "v": 1, "seq": seq, "time": "2026-01-01T00:00:01Z"}
    return json.dumps(head | {"namespace": "n", "run": "r", "runUID": "u"} | fields).encode() + b"\n"


_CALL = {"call": 1, "kind": "Tool", "server": "s", "method": "tools/call", "tool": "t", "recorded": {"a": [1]}}
_ENDING = {"outcome": "TimedOut", "work": "Unknown", "sideEffect": "Unknown"}
_PHASES = [{"name": "db", "startMs": 1, "durationMs": 8}]
_LEDGER = [
    _line("run.started", 1, deadline="2026-01-01T01:00:00Z", parent={"name": "p", "uid": "v"}),
    _line("call.started", 2, **_CALL, timeoutMs=10),
    _line("call.ended", 3, **_CALL, **_ENDING, durationMs=10.5, clock="Idle", phases=_PHASES, costUSD=0.5),
    _line("call.settled", 4, **_CALL, **_ENDING, lateResult=True),
    _line("run.ended", 5, reason="StopRequested", message="m", unresolvedCalls=[]),
]
# Where each search starts.
SEEDS = {
    event_streams: [b"\xef\xbb\xbfid: 1\r\nretry: 5\revent: a\ndata: b\ndata\n: c\n\n"],
    messages: [
        b'{"id":1,"method":"tools/call","params":{"name":"t","arguments":{"a":[{"b":1.0e2}]},'
        b'"requestState":"curfew.1:x","_meta":{"dev.curfew/timeoutMs":5,"traceparent":"00"}}}',
        b'[{"id":"a","result":{"content":[{"text":"\\ud83d\\ude00"}],"a":[1,2.5],"isError":true,"task":{"taskId":"t"},'
        b'"tools":[{"name":"t","annotations":{"readOnlyHint":true}}]}},{"id":2,"error":{"code":0,"message":"cancel"}}]',
        b'{"method":"notifications/progress","params":{"progress":1,"total":2e9,"message":"m",'
        b'"_meta":{"dev.curfew/phase":"p","dev.curfew/sideEffect":"Applied"}}}',
    ],
    ledgers: [
        b"".join(_LEDGER),
        b"2026-01-01T00:00:00Z stdout F " + _LEDGER[2],
        json.dumps({"log": _LEDGER[2].decode()}).encode(),
    ],
}
