"""An answer's usage block: which of its numbers are known, and whether they can be believed."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

# More than any context window holds, however often a provider's tools read it.
_MAX_COUNT = 10**8
_MAX_DEPTH = 5
_NOT_BILLED = re.compile(r"time|latency|duration|_ms$|per_s|cost|price", re.IGNORECASE)


class UsageFields:
    """Every count that an API's usage is known to have. A dot goes into an object, or into each of a list's."""

    def __init__(self, input: str, output: str, total: str = "", *, others: str) -> None:
        self.input, self.output, self.total = input, output, total
        self.counts = frozenset((input, output, total, *others.split()))
        self.groups = frozenset(path[: dot.start()] for path in self.counts for dot in re.finditer(r"\.", path))


@dataclass(frozen=True, slots=True)
class BilledUsage:
    """One part of a bill, in genai-prices' units: other counts of tokens are parts of input or output."""

    counts: Counter[str]
    # Where it is not the model that was asked for.
    model: str | None = None
    # Whether that model is behind a tool of the provider's, so that the request need not name it.
    is_tool: bool = False


@dataclass(slots=True)
class Usage:
    # The first is that of the model that was asked for.
    parts: list[BilledUsage] = field(default_factory=list)
    has_input: bool = False
    has_output: bool = False
    # Known fields that hold no count, and numbers in fields that are not known.
    damaged: set[str] = field(default_factory=set)
    unknown: dict[str, float] = field(default_factory=dict)

    def total(self, unit: str) -> int:
        return sum(part.counts[unit] for part in self.parts)


def sift(value: Any, fields: UsageFields, usage: Usage, path: str = "") -> Any:
    """`value` with only sound counts. What else it holds is noted in `usage`."""
    if path and path in fields.counts:
        if type(value) in (int, float) and 0 <= value < _MAX_COUNT and not value % 1:
            return int(value)
    elif isinstance(value, dict | list) and path.count(".") >= _MAX_DEPTH:
        return None
    elif isinstance(value, dict):
        inner = ((name, sift(one, fields, usage, f"{path}.{name}" if path else name)) for name, one in value.items())
        return {name: one for name, one in inner if one is not None}
    elif isinstance(value, list):
        return [sift(one, fields, usage, path) for one in value if isinstance(one, dict)]
    elif path not in fields.groups:
        if type(value) in (int, float) and value > 0 and not _NOT_BILLED.search(path):
            usage.unknown[path] = min(usage.unknown.get(path, 0) + value, _MAX_COUNT)
        return value
    if value is not None:
        usage.damaged.add(path)
    return None


def extract(seller: str, flavor: str, answer: dict[str, Any]) -> Counter[str]:
    """The counts in an answer of that seller's shape, as genai-prices reads them."""
    # Not at the top: the controller imports dialects too, and the price list is large.
    from genai_prices.data_snapshot import get_snapshot

    try:
        _, usage = get_snapshot().find_provider(None, seller, None).extract_usage(answer, api_flavor=flavor)
    except (ValueError, TypeError):
        return Counter()
    return Counter({name: count_at(count) for name, count in vars(usage).items() if count})


def count_at(value: Any, *path: str) -> int:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return int(value) if isinstance(value, int | float) and 0 < value < _MAX_COUNT else 0
