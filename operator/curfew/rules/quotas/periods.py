"""When a quota's day, week and month begin and end."""

from calendar import monthrange
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from curfew.api.resources.quota import Period


def period_around(moment: datetime, period: Period, time_zone: str) -> tuple[datetime, datetime]:
    """From midnight to midnight, so a day has 23 or 25 hours when the clocks change."""
    zone = ZoneInfo(time_zone)
    today = moment.astimezone(zone).date()
    match period:
        case Period.DAY:
            first, following = today, today + timedelta(days=1)
        case Period.WEEK:
            first = today - timedelta(days=today.weekday())
            following = first + timedelta(days=7)
        case Period.MONTH:
            first = today.replace(day=1)
            following = first + timedelta(days=monthrange(first.year, first.month)[1])
    return _midnight(first, zone), _midnight(following, zone)


def _midnight(day: date, zone: ZoneInfo) -> datetime:
    """Where the clocks skip midnight, this is the moment at which they do."""
    return datetime.combine(day, time.min, zone).astimezone(UTC)
