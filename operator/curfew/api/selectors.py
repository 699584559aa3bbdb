"""Reads a label selector, as kubectl's `--selector` takes it."""

import re
from collections.abc import Mapping
from typing import NamedTuple

LABEL_WORD = r"[A-Za-z0-9][\w./-]*"
_TERM = re.compile(
    rf"(?P<absent>!)?\s*(?P<key>{LABEL_WORD})"
    rf"(?:\s*(?P<sign>==?|!=)\s*(?P<value>{LABEL_WORD}|)|\s+(?P<verb>in|notin)\s*\((?P<values>[\w.,\s-]*)\))?",
    re.ASCII,
)


class LabelFilter(NamedTuple):
    """The label is there, with one of the values if there are any; or, if `is_negated`, that is not so."""

    key: str
    values: list[str] | None
    is_negated: bool

    def is_met_by(self, labels: Mapping[str, str]) -> bool:
        return (labels.get(self.key) in self.values if self.values else self.key in labels) != self.is_negated


def label_filters(selector: str) -> list[LabelFilter]:
    """Raises ValueError, also for an empty one, which would select everything."""
    return [_filter(term.strip()) for term in re.split(r",(?![^(]*\))", selector)]


def _filter(term: str) -> LabelFilter:
    if not (match := _TERM.fullmatch(term)) or (match["absent"] and (match["sign"] or match["verb"])):
        raise ValueError(f"{term[:100]!r} is no label selector; write one as team=search or team in (ads,search)")
    text = match["value"] if match["sign"] else match["values"]
    values = None if text is None else [value.strip() for value in text.split(",")]
    return LabelFilter(match["key"], values, bool(match["absent"]) or match["sign"] == "!=" or match["verb"] == "notin")
