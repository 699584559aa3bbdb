"""What a command may ask of an archive, and the answers. They are the same for a database and across a port."""

import re
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

import msgspec

from curfew.api.selectors import LABEL_WORD, LabelFilter, label_filters
from curfew.api.wire.amounts import Amount
from curfew.api.wire.base import Wire
from curfew.reports import ReportError
from curfew.reports.wording import shown

DIMENSIONS = ("namespace", "model", "tool", "server", "template", "user", "day")
LABEL_PREFIX = "label:"
# The model, tool and server of what a run's totals hold and its stored lines do not.
NOT_ITEMISED = "(not itemised)"
# The user of a run whose creator nobody vouched for.
NO_NAME = "(no name)"

_MAX_TERMS = 10


class Scope(Wire, kw_only=True):
    """Which runs, and when. A run goes by the labels of its tree's root."""

    since: datetime | None = None
    until: datetime | None = None
    namespace: str | None = None
    selector: str | None = None

    @property
    def at_any_time(self) -> "Scope":
        return Scope(namespace=self.namespace, selector=self.selector)


class UsageQuestion(Wire, kw_only=True):
    scope: Scope
    by: list[str]
    time_zone: str = "UTC"

    @property
    def namespace(self) -> str | None:
        return self.scope.namespace

    def about(self, namespace: str) -> "UsageQuestion":
        return msgspec.structs.replace(self, scope=msgspec.structs.replace(self.scope, namespace=namespace))


class UsageRow(Wire, kw_only=True):
    # One for each of `by`; empty where it does not apply.
    keys: list[str]
    spent: Amount


class QuotaDifference(Wire, kw_only=True):
    """In dollars: counted = billed + assumed - unfinished - earlier + unexplained."""

    # Empty for a cluster's quota.
    namespace: str
    name: str
    since: datetime
    until: datetime
    counted_usd: Decimal
    # For the calls that its runs made in that period.
    billed_usd: Decimal
    assumed_usd: Decimal
    # By runs that are live, or were at the period's end.
    unfinished_usd: Decimal
    # By runs that count in the earlier period that admitted them.
    earlier_usd: Decimal
    unexplained_usd: Decimal

    @property
    def quota(self) -> str:
        return f"AgentRunQuota {self.namespace}/{self.name}" if self.namespace else f"ClusterAgentRunQuota {self.name}"


class UsageTable(Wire, kw_only=True):
    rows: list[UsageRow]
    runs_lacking_lines: int
    runs_lacking_children: int = 0
    differences: list[QuotaDifference] = []
    # The one namespace that it covers, where all were asked for.
    narrowed_to: str | None = None

    @property
    def total(self) -> Amount:
        return sum((row.spent for row in self.rows), Amount())


class RunsQuestion(Wire, kw_only=True):
    namespace: str | None = None
    # Names or UIDs. Of several runs with one name, the newest is meant.
    names: list[str] = []
    # On a run's own labels.
    selector: str | None = None
    with_descendants: bool = False

    def about(self, namespace: str) -> "RunsQuestion":
        return msgspec.structs.replace(self, namespace=namespace)


class StoredRun(Wire, kw_only=True):
    namespace: str
    name: str
    uid: str
    parent_uid: str | None
    chain_uid: str | None = None
    created: datetime
    last_time: datetime
    is_deleted: bool
    status: str | None
    # With its descendants'.
    spent: Amount
    ledger: str
    omission: str | None
    # False for a descendant of a run that was asked for.
    is_asked_for: bool


def requirements(selector: str) -> list[LabelFilter]:
    """With no selector, none."""
    try:
        found = label_filters(text) if (text := selector.strip().strip(",")) else []
    except ValueError as error:
        raise ReportError(str(error)) from None
    if len(found) > _MAX_TERMS:
        raise ReportError(f"a label selector may have {_MAX_TERMS} terms")
    return found


def dimensions(text: str) -> list[str]:
    """From `day, label:team`."""
    names = list(dict.fromkeys(filter(None, (name.strip() for name in text.split(",")))))
    for name in names:
        if name not in DIMENSIONS and not re.fullmatch(LABEL_PREFIX + LABEL_WORD, name, re.ASCII):
            raise ReportError(f"cannot group by {shown(name)}; take {', '.join(DIMENSIONS)}, or a label, as label:team")
    if len(names) > _MAX_TERMS:
        raise ReportError(f"usage can be grouped by {_MAX_TERMS} things at once")
    return names


def time_zone(name: str) -> ZoneInfo:
    """In any case, and with or without its underscores."""
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo(name)
    if known := _zone_names().get(name.strip().lower().replace(" ", "_")):
        return ZoneInfo(known)
    raise ReportError(f"there is no time zone {shown(name)}; write one as Europe/Berlin or UTC")


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}
