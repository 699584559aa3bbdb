"""Calls that wait for a person, and what people say of calls.

1. A call whose entry has `approval: Required` is listed in its gateway's state, under an id that nobody can guess.
2. The status shows it. A person answers by that id, so no answer fits a call that is yet to come, or another call.
3. The answer reaches the gateway as an order. Orders are read again and again, and only the first answer counts.

A cut write is resolved in the same way, but by its call's number.
"""

from datetime import datetime

from curfew.api.wire.base import Wire

# Only so many are listed at a time, the oldest first. The others are listed as these are answered.
MAX_LISTED_APPROVALS = 20
# Of one call's arguments, as they are shown. A call with more is refused, since nobody could approve all of it.
MAX_SHOWN_BYTES = 4096


class WaitingCall(Wire, kw_only=True):
    # The call's number, a dash, and random lower-case letters and digits.
    id: str
    call: int
    server: str
    method: str
    tool: str | None = None
    url: str | None = None
    # As a person should read them. The call is sent with these and no others.
    arguments: str = ""
    since: datetime
    # When it is denied, if nobody has answered.
    deadline: datetime


class Approval(Wire, kw_only=True):
    is_approved: bool
    # Of a denial. The model reads it.
    reason: str = ""
    # A name that the API server vouched for.
    by: str | None = None


class Resolution(Wire, kw_only=True):
    is_applied: bool
    by: str | None = None


class Answers(Wire, kw_only=True):
    # By the id of a waiting call.
    approvals: dict[str, Approval] = {}
    # By the number of a cut call.
    resolutions: dict[int, Resolution] = {}
