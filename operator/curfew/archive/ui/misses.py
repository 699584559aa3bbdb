"""Filters that name what no run has, each with the nearest ones that exist."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import InstrumentedAttribute, Session

from curfew.archive.questions import LABEL_PREFIX, dimensions, requirements
from curfew.archive.schema import Label, RunRow
from curfew.archive.ui.filters import Filters

_MOST_COMPARED = 2000
_MOST_OFFERED = 12


@dataclass(frozen=True)
class Miss:
    # As in "No run has ...".
    what: str
    # URLs, by what to call them.
    offers: dict[str, str]


def misses(session: Session, filters: Filters) -> Iterator[Miss]:
    def look(field: str, prefix: str, word: str, nearest: list[str] | None) -> Iterator[Miss]:
        if nearest is not None:
            typed, whole_word = getattr(filters, field), re.compile(rf"(?<![\w./-]){re.escape(word)}(?![\w./-])")
            offers = {prefix + one: filters.url(**{field: one.join(whole_word.split(typed))}) for one in nearest}
            yield Miss(f"the {'namespace' if field == 'namespace' else 'label'} {prefix}{word}", offers)

    if namespace := filters.namespace:
        yield from look("namespace", "", namespace, _nearest(session, namespace, RunRow.namespace))
    for one in requirements(filters.labels):
        yield from look("labels", "", one.key, keys := _nearest(session, one.key, Label.key))
        for value in filter(None, one.values or ()) if keys is None else ():
            yield from look("labels", f"{one.key}=", value, _nearest(session, value, Label.value, Label.key == one.key))
    for by in dimensions(filters.by):
        if (key := by.removeprefix(LABEL_PREFIX)) != by:
            yield from look("by", "", key, _nearest(session, key, Label.key))


def _nearest(
    session: Session, word: str, column: InstrumentedAttribute[str], *where: ColumnElement[bool]
) -> list[str] | None:
    """None if the word itself is there."""
    if session.scalar(select(column).where(column == word, *where).limit(1)) is not None:
        return None
    known = session.scalars(select(column).where(*where).distinct().limit(_MOST_COMPARED)).all()
    return get_close_matches(word, known, _MOST_OFFERED, cutoff=0)
