"""How durations, money and other people's text are written."""

from decimal import Decimal

INCOMPLETE = "the usage is incomplete: model calls that went around the gateway are not in it"


def duration_text(seconds: float) -> str:
    """Go's notation, to the millisecond: `500ms`, `1.5s`, `1h30m`."""
    milliseconds = round(seconds * 1000)
    if 0 < milliseconds < 1000:
        return f"{milliseconds}ms"
    minutes, milliseconds = divmod(milliseconds, 60_000)
    hours, minutes = divmod(minutes, 60)
    parts = ((hours, "h"), (minutes, "m"), (milliseconds / 1000, "s"))
    return "".join(f"{count:g}{unit}" for count, unit in parts if count) or "0s"


def dollar_text(amount: Decimal) -> str:
    """Cents always, and further digits where there are any: `$5.00`, `$0.0125`."""
    whole, _, fraction = f"{amount.normalize():f}".partition(".")
    return f"${whole}.{fraction:0<2}"


def cost_text(total: Decimal, estimated: Decimal, unpriced_calls: int) -> str:
    """A cost with its doubts: `$1.20 ($0.05 estimated, 2 calls unpriced)`."""
    doubts = [f"{dollar_text(estimated)} estimated"] if estimated else []
    if unpriced_calls:
        doubts.append(f"{unpriced_calls} {'call' if unpriced_calls == 1 else 'calls'} unpriced")
    return dollar_text(total) + (f" ({', '.join(doubts)})" if doubts else "")


def clip(text: str, max_bytes: int) -> str:
    """Cut text to a size in UTF-8, marking the cut."""
    encoded = text[: max_bytes + 1].encode(errors="replace")
    if len(encoded) <= max_bytes:
        return encoded.decode()
    return encoded[: max_bytes - 3].decode(errors="ignore") + "..."


def printable(text: str) -> str:
    """Spell out control characters, so that text cannot drive a terminal or forge a log line."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def literal(text: str) -> str:
    """Text for a container's command or variable, in which the kubelet would otherwise expand `$(NAME)`."""
    return text.encode(errors="surrogateescape").decode(errors="replace").replace("$", "$$")
