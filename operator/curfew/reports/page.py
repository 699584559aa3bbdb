"""Draws a timeline as one HTML file with no scripts, that loads nothing. The archive's pages build on its templates."""

from datetime import UTC
from functools import cache
from itertools import count, takewhile

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from curfew.api.text import printable
from curfew.reports import folding, story
from curfew.reports.timeline import Timeline
from curfew.reports.wording import call_name, cents_text, count_text, shown, span_text

_MAX_TICKS = 8
_TICK_STEPS_MS = (
    *(1, 2, 5, 10, 20, 50, 100, 200, 500),
    *(unit * step for unit in (1000, 60_000) for step in (1, 2, 5, 10, 15, 30)),
    *(3_600_000 * hours for hours in (1, 2, 6, 12, 24, 48, 120)),
)


def timeline_html(timeline: Timeline) -> str:
    return templates().get_template("timeline.html").render(frame="file.html", timeline=timeline, zone=UTC)


@cache
def templates(*other_packages: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in ("curfew.reports", *other_packages)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(story=story, folding=folding, ticks=_ticks)
    environment.tests.update(fold=lambda row: isinstance(row, folding.Fold))
    environment.filters.update(
        shown=shown,
        printable=printable,
        call_name=call_name,
        cents=cents_text,
        counted=count_text,
        span=span_text,
        number="{:,}".format,
        percent="{:.3%}".format,
    )
    return environment


def _ticks(span_ms: float) -> tuple[float, list[float]]:
    """The step between the marks of a time axis, and their times."""
    step = next((step for step in _TICK_STEPS_MS if step * _MAX_TICKS >= span_ms), span_ms / _MAX_TICKS)
    return step, list(takewhile(lambda time: time < span_ms, count(0, step)))
