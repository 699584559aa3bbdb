"""How reports write numbers, times and other people's text."""

from datetime import UTC, datetime, tzinfo
from decimal import Decimal

from curfew.api.text import clip, duration_text, printable
from curfew.api.wire.ledger import CallLine
from curfew.api.wire.state import CutCall

_MAX_SHOWN_BYTES = 400


def shown(text: str, max_bytes: int = _MAX_SHOWN_BYTES) -> str:
    """All text from a ledger passes through here on its way to a terminal or a page."""
    start = text[: max_bytes + 1]
    return clip(start if start.isprintable() else printable(start), max_bytes)


def count_text(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def cents_text(amount: Decimal) -> str:
    """For columns of sums: `$1,250.00`, and `<$0.01` for what would round to nothing."""
    return "<$0.01" if 0 < amount <= Decimal("0.005") else f"${amount:,.2f}"


def span_text(milliseconds: float) -> str:
    """A measured time, to as many digits as a reader wants: `0.4ms`, `230ms`, `1.8s`, `17s`, `2m5s`."""
    if 0 < milliseconds < 1:
        return f"{max(milliseconds, 0.1):.1f}ms"
    digits = 3 if milliseconds < 1000 else 1 if milliseconds < 10_000 else 0
    return duration_text(round(milliseconds / 1000, digits))


def time_text(time: datetime, zone: tzinfo = UTC) -> str:
    return f"{time.astimezone(zone):%Y-%m-%d %H:%M:%S %Z}"


def call_name(call: CallLine | CutCall) -> str:
    return shown(f"{call.method} {call.url.partition('://')[2]}", 200) if call.url else group_name(call)


def group_name(call: CallLine | CutCall) -> str:
    """The same for all calls of one tool or model, and for all requests with one method to one host."""
    model = call.model if isinstance(call, CallLine) else None
    return shown(f"{call.server}/{call.tool or model or call.method}", 200)
