"""Finds the ledger's records in a log, as `kubectl logs` or a log store gives it back."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from decimal import Decimal
from itertools import islice
from typing import Any

import msgspec

from curfew.api.wire.base import encode
from curfew.api.wire.ledger import BudgetChanged, CallEnded, CallLine, CallStarted, Record, RunEnded, RunStarted

MAX_LINE_BYTES = 1024 * 1024

# How the text of a ledger line starts, under any number of JSON quotings.
_EVENT = re.compile(r'"event\\*"\s*:\s*\\*"(?:run|call|budget)\.')
# A prefix may hold braces of its own, as Loki's labels do.
_MAX_BRACES_TRIED = 4
# Loki's answer has its lines under six objects and arrays.
_MAX_WRAPPING_DEPTH = 10
_MAX_RECORDED_DEPTH = 16
_MAX_MILLISECONDS = 10**11
_MAX_COUNT = 2**63 - 1
_UNREADABLE = (ValueError, RecursionError)

_decode = msgspec.json.Decoder(Record).decode


class LedgerReader:
    """Takes bytes in chunks of any size and hands on each record. No bytes make it raise.

    `verbatim` is for a container's own log, where a line that is prefixed or wrapped is not the gateway's.
    """

    def __init__(self, take: Callable[[Record], None], *, verbatim: bool = False) -> None:
        self._take = take
        self._verbatim = verbatim
        self._line = bytearray()
        self.records = 0
        self.damaged_lines = 0
        self.oversized_lines = 0
        # A packed file or a JSON document could not be read to its end.
        self.is_cut = False

    def feed(self, chunk: bytes) -> None:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            self._extend(end)
            self.end_line()
        self._extend(rest)

    def end_line(self) -> None:
        """Call it at the end of the input, whose last line may have no newline."""
        if len(self._line) > MAX_LINE_BYTES:
            self.oversized_lines += 1
        elif _EVENT.search(text := self._line.decode(errors="replace")):
            self._read(text)
        self._line.clear()

    def read_value(self, value: Any) -> None:
        """Takes decoded JSON."""
        for record in _within(value, _MAX_WRAPPING_DEPTH):
            self._hand_on(record)

    def _extend(self, part: bytes) -> None:
        self._line += part[: MAX_LINE_BYTES + 1 - len(self._line)]

    def _read(self, text: str) -> None:
        if self._verbatim and not text.startswith("{"):
            return
        record = _bare(text)
        found = [record] if record or self._verbatim else list(_within(text, _MAX_WRAPPING_DEPTH))
        for one in found or [None]:
            self._hand_on(one)

    def _hand_on(self, record: Record | None) -> None:
        if not record or not _is_plausible(record):
            self.damaged_lines += 1
            return
        if isinstance(record, CallLine) and record.recorded:
            record.recorded = _pruned(record.recorded, _MAX_RECORDED_DEPTH)
        self.records += 1
        self._take(record)


def _bare(text: str | bytes) -> Record | None:
    try:
        record: Record = _decode(text)
    except _UNREADABLE:
        return None
    return record


def _within(value: Any, depth: int) -> Iterator[Record | None]:
    """The records behind a prefix, or anywhere in a log store's object. None is one that is damaged."""
    if isinstance(value, str) and _EVENT.search(value) and (value := next(_objects_in(value), None)) is None:
        yield None
    elif isinstance(value, dict) and "runUID" in value and "event" in value:
        # Never look inside a ledger line: what a tool had recorded could pass for another.
        try:
            yield _bare(encode(value))
        except _UNREADABLE:
            yield None
    elif isinstance(value, dict | list) and depth:
        for part in value.values() if isinstance(value, dict) else value:
            yield from _within(part, depth - 1)


def _objects_in(text: str) -> Iterator[Any]:
    end = text.rfind("}") + 1
    for brace in islice(re.finditer("{", text), _MAX_BRACES_TRIED):
        try:
            yield msgspec.json.decode(text[brace.start() : end])
        except _UNREADABLE:
            # What follows the start of a cut ledger line is that line's content.
            if _EVENT.match(text, brace.end()):
                return


def _pruned(value: Any, depth: int) -> Any:
    if isinstance(value, dict):
        return {key: _pruned(item, depth - 1) for key, item in value.items()} if depth else "..."
    if isinstance(value, list):
        return [_pruned(item, depth - 1) for item in value] if depth else "..."
    return value


def _is_plausible(record: Record) -> bool:
    """Whether a gateway could have written these numbers. Reports do arithmetic on them unchecked."""
    times: list[datetime | None] = [record.time]
    milliseconds: list[float | None] = []
    counts: list[int | None] = [record.seq - 1]
    dollars: list[Decimal | None] = []
    match record:
        case RunStarted() | BudgetChanged():
            times.append(record.deadline)
            dollars.append(record.budget.cost_usd if record.budget else None)
        case RunEnded():
            dollars += (record.usage.cost_usd, record.usage.estimated_cost_usd) if record.usage else ()
            if below := record.children_usage:
                dollars += below.cost_usd, below.estimated_cost_usd
                counts += below.tool_calls, below.tokens, below.unpriced_calls
        case CallStarted():
            milliseconds += record.timeout_ms, record.idle_timeout_ms
            dollars.append(record.fee_usd)
        case CallEnded():
            milliseconds += record.duration_ms, record.longest_gap_ms
            milliseconds += (value for phase in record.phases for value in (phase.start_ms, phase.duration_ms))
            counts += record.input_tokens, record.output_tokens
            dollars.append(record.cost_usd)
    return (
        all(time.tzinfo and 1970 <= time.year < 9000 for time in times if time)
        and all(0 <= value < _MAX_MILLISECONDS for value in milliseconds if value)
        and all(0 <= count < _MAX_COUNT for count in counts if count)
        and all(amount.is_finite() and abs(amount.adjusted()) < 100 for amount in dollars if amount is not None)
    )
