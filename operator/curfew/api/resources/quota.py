"""The AgentRunQuota and ClusterAgentRunQuota resources."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, Field

from curfew.api.resources.base import Count, Dollars, Model, Rule, named_list
from curfew.api.resources.run import Metadata
from curfew.api.resources.selector import Selector
from curfew.api.resources.status import StatusModel
from curfew.api.wire.amounts import Ceilings, Dimension, Size

# Bounds a quota's status to about 600 KiB. Further runs wait.
MAX_RESERVATIONS = 2000


class Period(StrEnum):
    DAY = "Day"
    WEEK = "Week"
    MONTH = "Month"


class QuotaLimit(Model):
    period: Period
    """It begins at midnight in `timeZone`; a week on Monday, a month on its first day."""
    tool_calls: Count | None = None
    """The most tool calls."""
    tokens: Count | None = None
    """The most model tokens."""
    cost_usd: Dollars | None = None
    """The most dollars."""

    rules = (
        Rule(
            "needs costUSD, tokens or toolCalls",
            "has(self.costUSD) || has(self.tokens) || has(self.toolCalls)",
            lambda limit: (limit.cost_usd, limit.tokens, limit.tool_calls) != (None, None, None),
        ),
    )


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise ValueError("is not a known time zone; write one such as Europe/Berlin or UTC") from error
    return name


class QuotaSpec(Model):
    selector: Selector | None = None
    """The runs that it counts, by their `status.labels`. Default: all."""
    max_running: Annotated[Count, Field(le=MAX_RESERVATIONS)] | None = None
    """The most runs at once, not counting children. 0 starts none. Default, and at most: 2000."""
    suspend: bool = False
    """True holds its live runs and their children, and admits no run, child or raise. Deadlines go on."""
    limits: Annotated[list[QuotaLimit], *named_list(len(Period), key="period")] = []
    """The most that the runs admitted in one period may spend together."""
    time_zone: Annotated[str, Field(max_length=64), AfterValidator(_known_zone)] = "UTC"
    """An IANA name, such as Europe/Berlin. Default: UTC."""
    when_full: Literal["Queue", "Reject"] = "Queue"
    """What becomes of a run that does not fit now. Default: Queue."""

    def selects(self, labels: Mapping[str, str]) -> bool:
        return self.selector is None or self.selector.matches(labels)

    def caps(self) -> Iterator[tuple[Period, Dimension, Size]]:
        """Each limit that is set, dollars first."""
        for limit in self.limits:
            yield from ((limit.period, *cap) for cap in reversed(Ceilings.of(limit).limited.items()))


class ClusterQuotaSpec(QuotaSpec):
    namespace_selector: Selector | None = None
    """The namespaces whose runs it counts. Default: all."""


class Spending(StatusModel):
    tool_calls: Count = 0
    """Tool calls."""
    tokens: Count = 0
    """Model tokens."""
    cost_usd: Dollars = Decimal(0)
    """Dollars."""


class PeriodCount(StatusModel):
    period: Period
    """The kind of period."""
    since: datetime
    """When the current one began."""
    resets_at: datetime
    """When it ends."""
    spent: Spending
    """By its runs that have ended."""
    held: Spending
    """The whole budgets of its runs that have not."""
    assumed: Spending = Field(default_factory=Spending)
    """The part of `spent` that no gateway reported: the rest of the budget of each run that left no final count."""


class Reservation(StatusModel):
    namespace: str
    """The run's namespace."""
    name: str
    """The run's name."""
    time: datetime
    """When it was admitted, or last raised."""
    tool_calls: Count | None = None
    """Its budget of tool calls."""
    tokens: Count | None = None
    """Its budget of tokens."""
    cost_usd: Dollars | None = None
    """Its budget of dollars."""
    spent_before: dict[str, Spending] | None = None
    """By kind of period, for a run that was raised in a later one: what it had spent, which counts in the earlier."""


class Fullest(StatusModel):
    period: Period
    """Its period."""
    spent: str
    """What is spent, with its unit."""
    held: str
    """What running runs have reserved."""
    limit: str
    """The limit."""
    resets_at: datetime
    """When the period ends."""
    assumed: str | None = None
    """The part of `spent` that is assumed, if any. `curfew correct` takes it back."""


class QuotaStatus(StatusModel):
    running: int = 0
    """Runs that are admitted and have not ended."""
    queued: int = 0
    """Runs that it selects and that wait, for this quota or another."""
    problem: str | None = None
    """What is wrong with the spec. Until that is mended, the quota admits nothing."""
    fullest: Fullest | None = None
    """The limit with the smallest share left, as `kubectl get` shows it."""
    limits: list[PeriodCount] = []
    """The count for each of `spec.limits`."""
    other_periods: list[PeriodCount] = []
    """The counts for periods with no limit, so that one which is added later starts from the truth."""
    # Atomic, or managedFields would list every reservation once more.
    holds: Annotated[dict[str, Reservation], Field(json_schema_extra={"x-kubernetes-map-type": "atomic"})] = {}
    """By run UID: the `namespace`, `name`, `time` of admission and budget of each running run."""
    observed_generation: int | None = None
    """The generation that this status describes."""

    @property
    def counts(self) -> dict[Period, PeriodCount]:
        """Of every period, with a limit or without."""
        return {count.period: count for count in (*self.limits, *self.other_periods)}


class AgentRunQuota(Model):
    """Caps what the AgentRuns of its namespace spend together in a day, week or month, and how many run at once."""

    api_version: Literal["curfew.dev/v1alpha1"]
    kind: Literal["AgentRunQuota"]
    metadata: Metadata
    spec: QuotaSpec
    """The runs, and their caps."""
    status: QuotaStatus | None = None
    """The count."""


class ClusterAgentRunQuota(Model):
    """An AgentRunQuota for the runs of many namespaces together."""

    api_version: Literal["curfew.dev/v1alpha1"]
    kind: Literal["ClusterAgentRunQuota"]
    metadata: Metadata
    spec: ClusterQuotaSpec
    """The runs, and their caps."""
    status: QuotaStatus | None = None
    """The count."""
