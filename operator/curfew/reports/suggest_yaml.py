"""Writes suggestions as YAML that pastes under a manifest's `spec`, with the measurements as comments."""

import glob
import sys
from collections.abc import Iterator
from itertools import groupby

import yaml

from curfew.api.codes import Kind
from curfew.api.text import duration_text
from curfew.api.wire.plan import AGENT_SERVER
from curfew.reports.suggest import Suggestion
from curfew.reports.wording import count_text, shown, span_text
from curfew.rules.run.run_state import CUT_OUTCOMES

_COLUMNS = ("", "outcome", "calls", "p50", "p99", "longest gap")


def suggestions_yaml(suggestions: list[Suggestion], runs: int, headroom: float) -> str:
    lines = [
        f"# From {count_text(runs, 'run')}. Each limit is the p99 of completed calls plus {headroom:.0%}, rounded up."
    ]
    lines += ["#", *(f"# {row}" for row in _table(suggestions))]
    if any(measure.outcome in CUT_OUTCOMES for suggestion in suggestions for measure in suggestion.outcomes):
        lines += ["#", "# >= marks calls that were cut: lower bounds, not samples."]
    if built_in := [suggestion for suggestion in suggestions if suggestion.server == AGENT_SERVER]:
        lines += ["", "agent:", "  # These need a preset.", *(f"  {line}" for line in _server(built_in))]
    suggestions = [suggestion for suggestion in suggestions if suggestion.server != AGENT_SERVER]
    for kind, key, entry in ((Kind.TOOL, "toolServers", _server), (Kind.MODEL, "modelProviders", _provider)):
        if of_kind := [suggestion for suggestion in suggestions if suggestion.kind is kind]:
            lines += ["", f"{key}:"]
        for server, group in groupby(of_kind, key=lambda suggestion: suggestion.server):
            lines += [f"  - name: {_quoted(server)}", *(f"    {line}" for line in entry(list(group)))]
    return "\n".join(lines)


def _table(suggestions: list[Suggestion]) -> Iterator[str]:
    rows: list[tuple[str, ...]] = [_COLUMNS]
    for suggestion in suggestions:
        for position, measure in enumerate(suggestion.outcomes):
            name = "" if position else shown(f"{suggestion.server}/{suggestion.name}", 80)
            bound = ">=" if measure.outcome in CUT_OUTCOMES else ""
            times = (bound + span_text(time) for time in (measure.p50_ms, measure.p99_ms, measure.longest_gap_ms))
            rows.append((name, measure.outcome, f"{measure.count:,}", *times))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(f"{cell:{align}{width}}" for cell, align, width in zip(row, "<<>>>>", widths, strict=True))


def _server(tools: list[Suggestion]) -> Iterator[str]:
    yield "tools:"
    for tool in tools:
        if tool.timeout_seconds is None:
            yield from (f"  # {shown(tool.name)}: {note}" for note in tool.notes)
            continue
        # An entry's name is a glob, and this one must match its own tool alone.
        yield f"  - name: {_quoted(glob.escape(tool.name))}"
        yield from (f"    # {note}" for note in tool.notes)
        yield from (f"    {line}" for line in _limits(tool.timeout_seconds, tool.idle_timeout_seconds))


def _provider(models: list[Suggestion]) -> Iterator[str]:
    """A provider has one timeout for all its models, so the slowest decides."""
    yield from (f"# {shown(model.name)}: {note}" for model in models for note in model.notes)
    limits = [(model.timeout_seconds, model.idle_timeout_seconds) for model in models if model.timeout_seconds]
    if limits:
        timeout, idle = max(total for total, _ in limits), max(idle or total for total, idle in limits)
        yield from _limits(timeout, idle if any(idle for _, idle in limits) else None)


def _limits(timeout: int, idle_timeout: int | None) -> Iterator[str]:
    yield f"timeout: {duration_text(timeout)}"
    if idle_timeout:
        yield f"idleTimeout: {duration_text(idle_timeout)}"


def _quoted(name: str) -> str:
    return yaml.safe_dump(name, default_style='"', width=sys.maxsize).strip()
