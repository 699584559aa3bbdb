"""Draws a timeline in a terminal. Text goes in as `Text`, so none of it is read as markup."""

from collections.abc import Iterator, Sequence
from io import TextIOWrapper
from typing import TypeVar

from rich.console import Console
from rich.text import Text

from curfew.api.text import printable
from curfew.reports import story
from curfew.reports.folding import MAX_MARK_ROWS, MAX_ROWS, MAX_SHARE_ROWS, MAX_UNRESOLVED_ROWS, Fold, rows
from curfew.reports.marks import Mark
from curfew.reports.timeline import Timeline, TimelineCall, TimelineRun, Unresolved
from curfew.reports.wording import call_name, count_text, shown, span_text

_STYLES: dict[story.Tone, str] = {
    "good": "green",
    "error": "red",
    "timeout": "yellow",
    "cancelled": "magenta",
    "refused": "bright_black",
    "open": "cyan",
}
_TOOK_WIDTH = 7
_ENDING_WIDTH = 26
_MIN_BAR_WIDTH = 10
_MAX_ANSWER_LINES = 10

_Item = TypeVar("_Item")


def draw(timeline: Timeline, console: Console, *, everything: bool = False) -> None:
    if isinstance(console.file, TextIOWrapper):
        console.file.reconfigure(errors="replace")  # Not every encoding has the bars.
    drawing = _Drawing(timeline, console.width, everything)
    for section in (
        drawing.head,
        drawing.waiting,
        drawing.unresolved,
        drawing.resolved,
        drawing.answer,
        drawing.waterfall,
        drawing.marks,
        drawing.people,
        drawing.children,
        drawing.shares,
    ):
        for part in section():
            # A row keeps its ending on a narrow terminal, and a sentence is wrapped by the terminal itself.
            console.print(part, soft_wrap=True)


class _Drawing:
    def __init__(self, timeline: Timeline, width: int, everything: bool) -> None:
        self._timeline = timeline
        self._everything = everything
        self._span_ms = timeline.span_ms
        calls = [call for run in timeline.chain for call in run.calls]
        self._number_width = max((len(str(call.line.call)) for call in calls), default=1) + 2
        names = [call_name(call.line) for call in calls] + [
            _run_name(run) for run in timeline.runs if len(timeline.runs) > 1
        ]
        self._name_width = min(max([16, *map(len, names)]), max(16, width // 4))
        used = self._number_width + self._name_width + _TOOK_WIDTH + _ENDING_WIDTH + 6
        self._bar_width = max(_MIN_BAR_WIDTH, width - used)

    def head(self) -> Iterator[Text]:
        run = self._timeline.root
        state, tone = story.run_state(run)
        name = shown(f"{run.history.namespace}/{run.history.name}")
        yield Text.assemble((name, "bold"), "  ", (state, f"bold {_STYLES[tone]}"))
        yield from map(Text, filter(None, (*story.run_notes(run), story.chain_note(self._timeline))))
        yield Text("   ").join(Text.assemble((f"{label} ", "dim"), value) for label, value in story.run_facts(run))

    def waiting(self) -> Iterator[Text]:
        calls = [(call, run) for run in self._timeline.runs for call in run.waiting]
        if calls:
            yield _heading("Waiting for approval")
        for call, run in calls:
            yield Text(f"  #{call.call} {printable(call.target)}{story.whereabouts(run, self._timeline)}", "cyan")
            yield from (Text(f"      {line}") for line in story.request_lines(call))

    def unresolved(self) -> Iterator[Text]:
        items = self._timeline.unresolved()
        unlisted = sum(run.unlisted for run in self._timeline.runs)
        if items or unlisted:
            yield _heading("Unresolved calls")
        yield from self._cuts(items)
        if unlisted:
            yield Text(f"  and {count_text(unlisted, 'call')} whose ledger lines are missing")

    def resolved(self) -> Iterator[Text]:
        if items := self._timeline.resolved():
            yield _heading("Resolved by a person")
            yield from self._cuts(items)

    def people(self) -> Iterator[Text]:
        if actions := self._timeline.actions():
            yield _heading("Who did what")
        for action, run in self._first(actions, MAX_ROWS):
            time, done = story.action_row(action, run, self._timeline)
            yield Text.assemble((f"  {time}  ", "dim"), done)
        yield from self._rest(actions, MAX_ROWS)

    def _cuts(self, items: list[Unresolved]) -> Iterator[Text]:
        for item in self._first(items, MAX_UNRESOLVED_ROWS):
            verdict, tone = story.verdict(item)
            where = story.whereabouts(item.run, self._timeline)
            yield Text.assemble(
                f"  #{item.cut.call} {call_name(item.cut)}{where}  ", (verdict, f"bold {_STYLES[tone]}")
            )
            yield from (Text(f"      {line}") for line in story.evidence(item))
        yield from self._rest(items, MAX_UNRESOLVED_ROWS)

    def answer(self) -> Iterator[Text]:
        if lines := story.answer_lines(self._timeline.root):
            yield _heading("Answer")
            yield from (Text(f"  {line}") for line in self._first(lines, _MAX_ANSWER_LINES))
            yield from self._rest(lines, _MAX_ANSWER_LINES)

    def waterfall(self) -> Iterator[Text]:
        links = self._timeline.chain
        if len(links) == 1 and not links[0].calls:
            yield Text("\nThe ledger shows no calls.")
            return
        yield self._axis("Calls")
        for run in links:
            if len(links) > 1:
                yield from self._run(run, "▔")
            yield from self._calls(run)

    def _calls(self, run: TimelineRun) -> Iterator[Text]:
        shown_rows = run.calls if self._everything else rows(run)
        for row in shown_rows:
            yield from self._fold(row) if isinstance(row, Fold) else self._call(row, run)
        if len(shown_rows) < len(run.calls):
            yield Text(f"  --all shows each of the {len(run.calls):,} calls", "dim")

    def marks(self) -> Iterator[Text]:
        marks = [(mark, run) for run in self._timeline.chain for mark in run.marks]
        if marks:
            yield self._axis("Holds and budget")
        for mark, run in self._first(marks, MAX_MARK_ROWS):
            name, took, ending, note = story.mark_row(mark, run)
            yield self._row("", name, self._bar(mark, "▒"), took, ending, "blue")
            yield self._note(note)
        yield from self._rest(marks, MAX_MARK_ROWS)

    def children(self) -> Iterator[Text]:
        runs = self._timeline.descendants
        if runs:
            yield self._axis("Child runs")
        for run in self._first(runs, MAX_ROWS):
            yield from self._run(run, "█")
        yield from self._rest(runs, MAX_ROWS)

    def shares(self) -> Iterator[Text]:
        shares = self._timeline.shares()
        if not shares:
            return
        yield _heading("Where the time went")
        largest = self._first(shares, MAX_SHARE_ROWS)
        width = max(len(share.name) for share in largest)
        for share in largest:
            took = span_text(share.milliseconds)
            yield Text(f"  {share.name:{width}} {took:>{_TOOK_WIDTH}}  {story.share_summary(share)}")
        yield from self._rest(shares, MAX_SHARE_ROWS)

    def _first(self, items: Sequence[_Item], limit: int) -> Sequence[_Item]:
        return items if self._everything else items[:limit]

    def _rest(self, items: Sequence[object], limit: int) -> Iterator[Text]:
        if rest := len(items) - len(self._first(items, limit)):
            yield Text(f"  and {rest:,} more, which --all shows", "dim")

    def _axis(self, title: str) -> Text:
        scale = "0s" + span_text(self._span_ms).rjust(self._bar_width - 2)
        return _heading(title.ljust(self._number_width + self._name_width + 3)) + Text(scale, "not bold dim")

    def _run(self, run: TimelineRun, block: str) -> Iterator[Text]:
        state, tone = story.run_state(run)
        yield self._row("", _run_name(run), self._bar(run, block), span_text(run.duration_ms), state, _STYLES[tone])
        yield self._note(story.spending(run.spent))

    def _call(self, call: TimelineCall, run: TimelineRun) -> Iterator[Text]:
        style = _STYLES[story.call_tone(call)]
        bar, took = self._bar(call, "█"), span_text(call.duration_ms)
        yield self._row(f"#{call.line.call}", call_name(call.line), bar, took, story.ending(call, run), style)
        yield from map(self._note, story.call_notes(call))

    def _fold(self, fold: Fold) -> Iterator[Text]:
        yield self._row("", fold.name, self._bar(fold, "░"), "", story.outcomes(fold.outcomes), "dim")
        yield from map(self._note, story.fold_notes(fold))

    def _row(self, number: str, name: str, bar: str, took: str, ending: str, style: str) -> Text:
        label = Text(name)
        label.truncate(self._name_width, overflow="ellipsis", pad=True)
        return Text(" ").join(
            [
                Text(number.rjust(self._number_width + 1), "dim"),
                label,
                Text(bar, style),
                Text(took.rjust(_TOOK_WIDTH)),
                Text(f" {ending}", style),
            ]
        )

    def _note(self, text: str) -> Text:
        return Text(f"{'':{self._number_width + 4}}{text}", "dim")

    def _bar(self, item: TimelineCall | Fold | Mark | TimelineRun, block: str) -> str:
        cells = self._bar_width / self._span_ms
        first = min(int(item.start_ms * cells), self._bar_width - 1)
        length = min(round(item.duration_ms * cells), self._bar_width - first)
        return (" " * first + (block * length or "▏")).ljust(self._bar_width)


def _heading(title: str) -> Text:
    return Text(f"\n{title}", "bold")


def _run_name(run: TimelineRun) -> str:
    return "  " * (run.depth - 1) + shown(run.history.name)
