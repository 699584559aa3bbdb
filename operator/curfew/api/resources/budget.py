"""`spec.budget`, which policies and status share."""

from typing import Annotated

from pydantic import Field

from curfew.api.codes import OnExhausted
from curfew.api.resources.base import Count, Dollars, Duration, GracePeriod, Model, Timeout
from curfew.api.wire.amounts import DIMENSIONS, Ceilings, Size

# The fields that may be changed while a run lives, as users write them.
EDITABLE = ("timeout", *(dimension.name for dimension in DIMENSIONS))


class Budget(Model):
    timeout: Timeout | None = None
    """The run's time, from its creation, queueing included. Required, here or by policy."""
    max_timeout: Timeout | None = None
    """How far `timeout` may be raised while the run lives. Default: the timeout."""
    queue_timeout: Timeout | None = None
    """The most that the run may wait for its quotas. With it, that wait no longer counts toward `timeout`."""
    wrap_up: Duration | None = None
    """The last part of the timeout, kept for finishing: tool calls end, model calls go on. Default: 0s."""
    grace_period: GracePeriod | None = None
    """From SIGTERM to SIGKILL, after the deadline or a stop. Default: 10s."""
    tool_calls: Count | None = None
    """The most tool calls."""
    tokens: Count | None = None
    """The most model tokens: input, cached included, plus output."""
    cost_usd: Dollars | None = None
    """The most dollars, for models and paid tools together."""
    idle_timeout: Timeout | None = None
    """Stops the run when no call is in flight, and none has begun for this long. Default: none."""
    max_repeats: Annotated[Count, Field(ge=1)] | None = None
    """How often a tool call may repeat with the same result before it is refused. As many refusals stop the run."""
    warn_at: Annotated[Count, Field(ge=1, le=100)] | None = None
    """The percent of any limit, time included, at which the model and the run's owner are warned. Default: none."""
    on_exhausted: OnExhausted | None = None
    """When calls, tokens or dollars run out: `Stop` (the default), `Finish` while a turn still fits, or `Hold`."""

    @classmethod
    def field_named(cls, name: str) -> str:
        """The attribute for a name that users write."""
        return next(field for field, info in cls.model_fields.items() if info.alias == name)

    @property
    def editable(self) -> dict[str, float | Size]:
        """Those of `EDITABLE` that are set."""
        return {**({} if self.timeout is None else {"timeout": self.timeout}), **Ceilings.of(self).by_name()}

    def with_ceilings(self, ceilings: Ceilings) -> "Budget":
        counted = {"tool_calls": ceilings.tool_calls, "tokens": ceilings.tokens, "cost_usd": ceilings.cost_usd}
        return self.model_copy(update=counted)
