"""Dates as people type them. Each names a span, so that `--until 2026-12` takes in all of December."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo

from curfew.reports import ReportError
from curfew.reports.wording import shown

_EXAMPLES = "2026-12-01, 2026-12, '2026-12-01 14:30', '1 Dec 2026', November, yesterday, 'last month' or 7d"
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_UNIT = r"s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?"
_PART = re.compile(rf"(\d{{1,6}}) ?({_UNIT})(?![a-z]) ?")
# Day and month are never both numbers before the year: 01/02/2026 is two different days.
_FORMATS = {
    "day": ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"),
    "month": ("%Y %m", "%b %Y", "%B %Y"),
    "year": ("%Y",),
}


def span(text: str, now: datetime) -> tuple[datetime, datetime]:
    """Its start, and the start of what follows it. A time with no zone is in that of `now`."""
    with suppress(ValueError, OverflowError):
        start, end = _span(" ".join(text.lower().split()), now)
        if 1970 <= start.year < 9000:
            return start, end
    raise ReportError(f"{shown(text)} is no date that can be read in one way only; write it as {_EXAMPLES}")


def period(since: str | None, until: str | None, now: datetime) -> tuple[datetime | None, datetime | None]:
    """With neither, this month."""
    start = span(since or "this month", now)[0] if since or not until else None
    end = span(until, now)[1] if until else None
    if start and end and start >= end:
        raise ReportError(f"the period is empty: {shown(until or '')} is not after {shown(since or '')}")
    return start, end


def period_text(start: datetime | None, end: datetime | None, zone: tzinfo) -> str:
    first, last = (time and f"{time.astimezone(zone):%Y-%m-%d %H:%M}" for time in (start, end))
    return f"From {first or 'the beginning'} to {last or 'now'}, {zone}"


def duration(text: str) -> timedelta | None:
    """From `90d`, `1h30m` or `2 weeks`."""
    if not text or _PART.sub("", text):
        return None
    return timedelta(seconds=sum(int(count) * _UNITS[unit[0]] for count, unit in _PART.findall(text)))


def _span(words: str, now: datetime) -> tuple[datetime, datetime]:
    words = {"today": "this day", "yesterday": "last day", "now": "0s"}.get(words, words)
    if match := re.fullmatch(r"(this|last)[ -](day|week|month|year)", words):
        start, end = around(now, match[2])
        return (start, end) if match[1] == "this" else around(start - timedelta(days=1), match[2])
    if (length := duration(re.sub(r"^last |^-| ago$", "", words))) is not None:
        moment = now.astimezone(UTC) - length
        return moment, moment
    words = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", words)
    bare = " ".join(re.sub(r"(?<=\d)(st|nd|rd|th)\b|[-/.,]", " ", words).split())
    for unit, formats in _FORMATS.items():
        for format in formats:
            with suppress(ValueError):
                return around(datetime.strptime(bare, format).replace(tzinfo=now.tzinfo), unit)
    # A month with no year is the last one of that name that has begun.
    for format in "%b", "%B":
        with suppress(ValueError):
            month = datetime.strptime(bare, format).month
            return around(now.replace(year=now.year - (month > now.month), month=month, day=1), "month")
    moment = datetime.fromisoformat(words.upper().replace(" UTC", "Z"))
    moment = moment.replace(tzinfo=moment.tzinfo or now.tzinfo)
    return moment, moment


def around(time: datetime, unit: str) -> tuple[datetime, datetime]:
    """The day, week, month or year that the time is in."""
    day = time.replace(hour=0, minute=0, second=0, microsecond=0)
    match unit:
        case "day":
            return day, day + timedelta(days=1)
        case "week":
            monday = day - timedelta(days=day.weekday())
            return monday, monday + timedelta(weeks=1)
        case "month":
            return day.replace(day=1), (day.replace(day=28) + timedelta(days=4)).replace(day=1)
    first = day.replace(month=1, day=1)
    return first, first.replace(year=first.year + 1)
