"""What every page has around it, and the parts that they share."""

from collections.abc import Iterable, Sequence
from importlib.resources import files
from urllib.parse import quote
from xml.etree.ElementTree import Element

from sqlalchemy.orm import Session

from curfew.api.codes import Reason
from curfew.archive.schema import RunRow
from curfew.reports.history import RunHistory
from curfew.reports.markup import document, tag
from curfew.reports.wording import shown
from curfew.rules.run.next_commands import RunCommands, spent_dimension

Cell = Element | str


def page(title: str, *content: Element, is_live: bool = False, form: Element | None = None) -> str:
    """The form stands outside what is refreshed, so that nothing that is being typed is lost."""
    head = [
        tag("style", "", files(__package__).joinpath("ui.css").read_text()),
        tag("link", "", rel="icon", href="data:,"),
        *([tag("script", "", src="/refresh.js", defer="")] if is_live else []),
    ]
    bar = tag("nav", "", tag("a", "brand", "Curfew", href="/"), *([] if form is None else [form]))
    stale = tag("p", "warning", "The archive does not answer, so this page is out of date.", id="stale", hidden="")
    return document(f"{title}: Curfew", head, [bar, stale, tag("main", "", *content)])


def run_url(uid: str) -> str:
    return f"/runs/{quote(uid, safe='')}"


def warning(text: str) -> Element:
    return tag("p", "warning", shown(text[:1].upper() + text[1:], 1024))


def error_page(text: str) -> str:
    return page("Error", warning(text))


def table(titles: Sequence[str], rows: Iterable[Sequence[Cell]]) -> Element:
    """A title that starts with `>` is that of a column of figures."""
    kinds = ["figure" if title.startswith(">") else "" for title in titles]
    head = tag("tr", "", *(tag("th", kind, title.lstrip(">")) for kind, title in zip(kinds, titles, strict=True)))
    body = (tag("tr", "", *(tag("td", kind, cell) for kind, cell in zip(kinds, row, strict=True))) for row in rows)
    return tag("div", "scroll", tag("table", "", tag("thead", "", head), tag("tbody", "", *body)))


def meter(spent: float, limit: float, reserved: float = 0) -> Element:
    share = min(spent / limit, 1) if limit else 1
    tone = "error" if share >= 1 else "timeout" if spent + reserved >= 0.8 * limit else ""
    reserved_share = min(reserved / limit, 1 - share) if limit else 0
    parts = tag("i", "", style=f"width:{share:.1%}"), tag("i", "reserved", style=f"width:{reserved_share:.1%}")
    return tag("span", f"meter {tone}".strip(), *parts)


def stop_command(session: Session, run: RunRow | RunHistory) -> Element:
    return tag("code", "command", _commands(session, run).stop())


def go_on_command(session: Session, run: RunRow | RunHistory, hold: str = Reason.COST_EXHAUSTED) -> Element:
    """What ends a hold of that reason."""
    commands, spent = _commands(session, run), spent_dimension(hold)
    return tag("code", "command", commands.extend(spent) if spent else commands.release())


def _commands(session: Session, run: RunRow | RunHistory) -> RunCommands:
    if session.info["is_local"]:
        return RunCommands(shown(run.uid.partition("-")[0]), None)
    return RunCommands(shown(run.name), shown(run.namespace))
