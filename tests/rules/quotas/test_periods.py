from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from curfew.api.resources.quota import Period
from curfew.rules.quotas.periods import period_around


@pytest.mark.parametrize(
    ("moment", "period", "zone", "start", "hours"),
    [
        ("2030-03-31T12:00Z", "Day", "Europe/Berlin", "2030-03-30T23:00Z", 23),
        ("2030-10-27T12:00Z", "Day", "Europe/Berlin", "2030-10-26T22:00Z", 25),
        ("2024-09-08T12:00Z", "Day", "America/Santiago", "2024-09-08T04:00Z", 23),  # It had no midnight.
        ("2024-11-03T12:00Z", "Day", "America/Havana", "2024-11-03T04:00Z", 25),  # It had two.
        ("2030-01-06T18:15Z", "Week", "Asia/Kathmandu", "2030-01-06T18:15Z", 168),
        ("2028-02-29T23:59Z", "Month", "UTC", "2028-02-01T00:00Z", 29 * 24),
        ("2031-01-01T04:59Z", "Month", "America/New_York", "2030-12-01T05:00Z", 31 * 24),
    ],
)
def test_a_period_runs_from_midnight_to_midnight(moment, period, zone, start, hours):
    start = datetime.fromisoformat(start)
    assert period_around(datetime.fromisoformat(moment), Period(period), zone) == (
        start,
        start + timedelta(hours=hours),
    )
    assert period_around(start, Period(period), zone)[0].tzinfo is UTC


@given(
    st.datetimes(datetime(2024, 1, 1), datetime(2032, 1, 1), timezones=st.just(UTC)),
    st.sampled_from(Period),
    st.sampled_from(["Europe/Berlin", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Africa/Cairo"]),
)
def test_periods_leave_no_gap_and_do_not_overlap(moment, period, zone):
    start, end = period_around(moment, period, zone)
    assert start <= moment < end == period_around(end, period, zone)[0]
    assert (end - timedelta(seconds=1)).astimezone(ZoneInfo(zone)).time() == time(23, 59, 59)
