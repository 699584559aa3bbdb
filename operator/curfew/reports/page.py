"""Draws a timeline as one HTML file with no scripts, that loads nothing."""

from collections.abc import Iterator
from itertools import count, takewhile
from xml.etree.ElementTree import Element

from curfew.api.text import printable
from curfew.api.wire.ledger import CallPhase
from curfew.reports import story
from curfew.reports.folding import MAX_MARK_ROWS, MAX_SHARE_ROWS, MAX_UNRESOLVED_ROWS, Fold, rows
from curfew.reports.marks import Mark
from curfew.reports.markup import document, facts, section, tag
from curfew.reports.timeline import Timeline, TimelineCall, TimelineRun, Unresolved
from curfew.reports.wording import call_name, count_text, shown, span_text

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_MAX_TICKS = 8
_TICK_STEPS_MS = (
    *(1, 2, 5, 10, 20, 50, 100, 200, 500),
    *(unit * step for unit in (1000, 60_000) for step in (1, 2, 5, 10, 15, 30)),
    *(3_600_000 * hours for hours in (1, 2, 6, 12, 24, 48, 120)),
)


def timeline_html(timeline: Timeline) -> str:
    policy = Element("meta", {"http-equiv": "Content-Security-Policy"}, content=_POLICY)
    return document(f"{shown(timeline.root.history.name)}: Curfew timeline", [policy], timeline_parts(timeline))


def timeline_parts(timeline: Timeline) -> list[Element]:
    """The header first."""
    return [
        _header(timeline),
        *(tag("p", "warning", warning) for warning in timeline.warnings),
        *_waiting(timeline),
        *_unresolved(timeline),
        *_answer(timeline.root),
        _Waterfall(timeline).section(),
        *_people(timeline),
        *_shares(timeline),
    ]


def _header(timeline: Timeline) -> Element:
    run = timeline.root
    state, tone = story.run_state(run)
    namespace, name = shown(run.history.namespace), shown(run.history.name)
    title = tag("h1", "", tag("span", "quiet", f"{namespace} / "), tag("span", "", name))
    return tag(
        "header",
        "",
        tag("div", "", tag("div", "title", title, tag("span", f"badge {tone}", state)), *_paragraphs(timeline)),
        facts(story.run_facts(run)),
    )


def _paragraphs(timeline: Timeline) -> list[Element]:
    return [tag("p", "quiet", note) for note in (*story.run_notes(timeline.root), story.chain_note(timeline)) if note]


def _answer(run: TimelineRun) -> Iterator[Element]:
    if lines := story.answer_lines(run):
        yield section("Answer", tag("p", "answer", "\n".join(lines)))


def _waiting(timeline: Timeline) -> Iterator[Element]:
    items = [
        tag(
            "div",
            "unresolved",
            tag("span", "badge open", "needs approval"),
            tag("strong", "", f"#{call.call} {printable(call.target)}{story.whereabouts(run, timeline)}"),
            tag("p", "answer", "\n".join(story.request_lines(call))),
        )
        for run in timeline.runs
        for call in run.waiting
    ]
    if items:
        yield section("Waiting for approval", *items)


def _unresolved(timeline: Timeline) -> Iterator[Element]:
    items = [_cut(item, timeline) for item in timeline.unresolved()]
    if unlisted := sum(run.unlisted for run in timeline.runs):
        items.append(tag("p", "quiet", f"and {count_text(unlisted, 'call')} whose ledger lines are missing"))
    if items:
        yield section("Unresolved calls", *_first(items, MAX_UNRESOLVED_ROWS))
    if items := [_cut(item, timeline) for item in timeline.resolved()]:
        yield section("Resolved by a person", *_first(items, MAX_UNRESOLVED_ROWS))


def _cut(item: Unresolved, timeline: Timeline) -> Element:
    verdict, tone = story.verdict(item)
    how, *recorded = story.evidence(item)
    cells = (
        tag("span", f"badge {tone}", verdict),
        tag("strong", "", f"#{item.cut.call} {call_name(item.cut)}{story.whereabouts(item.run, timeline)}"),
        tag("div", "", tag("span", "", how), *(tag("code", "", value) for value in recorded)),
    )
    return tag("div", "unresolved", *cells)


def _people(timeline: Timeline) -> Iterator[Element]:
    told = (story.action_row(action, run, timeline) for action, run in timeline.actions())
    if items := [tag("p", "", tag("span", "quiet", f"{time} "), done) for time, done in told]:
        yield section("Who did what", *_first(items, MAX_MARK_ROWS))


def _shares(timeline: Timeline) -> Iterator[Element]:
    shares = timeline.shares()
    items = []
    for share in shares:
        width = f"width:{share.milliseconds / max(shares[0].milliseconds, 1):.2%}"
        cells = (
            tag("span", "name", share.name, title=share.name),
            tag("span", "track", tag("i", "bar", style=width)),
            tag("span", "took", span_text(share.milliseconds)),
            tag("span", "quiet", story.share_summary(share)),
        )
        items.append(tag("div", "row", *cells))
    if items:
        yield section("Where the time went", *_first(items, MAX_SHARE_ROWS))


def _first(items: list[Element], limit: int) -> list[Element]:
    if rest := items[limit:]:
        return [*items[:limit], tag("details", "", tag("summary", "more", f"{len(rest):,} more"), *rest)]
    return items


class _Waterfall:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._span_ms = timeline.span_ms
        steps = (step for step in _TICK_STEPS_MS if step * _MAX_TICKS >= self._span_ms)
        self._tick_ms = next(steps, self._span_ms / _MAX_TICKS)

    def section(self) -> Element:
        trees = self._timeline.trees
        times = takewhile(lambda time: time < self._span_ms, count(0, self._tick_ms))
        ticks = (tag("span", "", span_text(time), style=f"left:{time / self._span_ms:.2%}") for time in times)
        axis = tag("div", "row axis", tag("h2", "", "Calls"), tag("span", "ticks", *ticks))
        content: list[Element] = []
        for root, *descendants in trees:
            content += [self._run(root, open="")] if len(trees) > 1 else self._rows(root)
            content += map(self._run, descendants)
        return tag("section", "waterfall", axis, *content, style=f"--tick:{self._tick_ms / self._span_ms:.3%}")

    def _rows(self, run: TimelineRun) -> list[Element]:
        drawn = [self._fold(row, run) if isinstance(row, Fold) else self._call(row, run) for row in rows(run)]
        marks = _first([self._mark(mark, run) for mark in run.marks], MAX_MARK_ROWS)
        return [*marks, *(drawn or [tag("p", "quiet", "The ledger shows no calls.")])]

    def _mark(self, mark: Mark, run: TimelineRun) -> Element:
        name, took, ending, note = story.mark_row(mark, run)
        label = tag("span", "name", tag("span", "number"), name)
        return tag("div", "row mark", *self._cells(label, self._bar(mark), took, ending, [note]))

    def _call(self, call: TimelineCall, run: TimelineRun) -> Element:
        ended, name = call.ended, call_name(call.line)
        bar = self._bar(call, *(_phase(phase, call) for phase in (ended.phases if ended else ())))
        if ended and ended.message:
            bar.set("title", shown(ended.message))
        label = tag("span", "name", tag("span", "number", f"#{call.line.call}"), tag("span", "", name), title=name)
        cells = self._cells(label, bar, span_text(call.duration_ms), story.ending(call, run), story.call_notes(call))
        return tag("div", f"row {story.call_tone(call)}", *cells)

    def _fold(self, fold: Fold, run: TimelineRun) -> Element:
        label = tag("span", "name", fold.name)
        summary = tag(
            "summary",
            "row fold",
            *self._cells(label, self._bar(fold), "", story.outcomes(fold.outcomes), story.fold_notes(fold)),
        )
        return tag("details", "", summary, *(self._call(call, run) for call in fold.calls))

    def _run(self, run: TimelineRun, **attributes: str) -> Element:
        state, tone = story.run_state(run)
        label = tag("span", "name", f"run {shown(run.history.name)}", style=f"padding-left:{max(run.depth - 1, 0)}em")
        notes = [story.spending(run.spent), *story.run_notes(run)]
        cells = self._cells(label, self._bar(run), span_text(run.duration_ms), state, notes)
        return tag("details", "child", tag("summary", f"row {tone}", *cells), *self._rows(run), **attributes)

    def _cells(self, label: Element, bar: Element, took: str, ending: str, notes: list[str]) -> list[Element]:
        cells = [label, tag("span", "track", bar), tag("span", "took", took), tag("span", "ending", ending)]
        return [*cells, tag("span", "notes", *(tag("span", "", note) for note in notes))] if notes else cells

    def _bar(self, item: TimelineCall | Fold | Mark | TimelineRun, *phases: Element) -> Element:
        place = f"left:{item.start_ms / self._span_ms:.3%};width:{item.duration_ms / self._span_ms:.3%}"
        return tag("i", "bar", *phases, style=place)


def _phase(phase: CallPhase, call: TimelineCall) -> Element:
    whole, name = max(call.duration_ms, 1), shown(phase.name, 120)
    place = f"left:{phase.start_ms / whole:.2%};width:{phase.duration_ms / whole:.2%}"
    return tag("i", "phase", tag("span", "", name), style=place, title=f"{name}: {span_text(phase.duration_ms)}")
