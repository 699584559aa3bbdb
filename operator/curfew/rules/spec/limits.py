"""Where each limit comes from: the tool, its server, the namespace's policies, the cluster's, the default."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from curfew.api.codes import OnExhausted
from curfew.api.resources.agent import Agent
from curfew.api.resources.budget import Budget
from curfew.api.resources.policy import Allow, PolicyLimits, PolicySpec
from curfew.api.resources.run import RunSpec
from curfew.api.resources.servers import Tool, ToolServer
from curfew.api.text import dollar_text, duration_text
from curfew.api.wire.amounts import Amount, Ceilings
from curfew.api.wire.plan import AGENT_SERVER
from curfew.rules.call.matching import best_match
from curfew.rules.call.tool_entries import SHELL, command_pattern

WRITTEN = "the manifest"
BUILT_IN = "the built-in default"
_CLUSTER = "the cluster's policy"
_BUILT_IN_VALUES = {"wrap_up": 0.0, "grace_period": 10.0, "tool_timeout": 60.0}
# A run with none of these has less time, not more. So a policy's maximum alone sets neither.
_GIVE_TIME = ("max_timeout", "queue_timeout")
# A comma groups thousands, so `0,50` and `0,500` are refused rather than read as fifty or five hundred.
_TYPED_NUMBER = re.compile(r"((?:[1-9]\d{0,2}(?:[,_]\d{3})+|\d{1,15}|(?=\.))(?:\.\d{1,9})?) ?([km]?)", re.ASCII)
_MULTIPLES = {"": 1, "k": 1000, "m": 1_000_000}
_EXAMPLES = {
    "timeout": "a duration such as 30m",
    "costUSD": "dollars such as 2.50",
    "tokens": "a whole number such as 200k",
    "toolCalls": "a whole number such as 200",
}
_STRICTEST_FIRST = (OnExhausted.STOP, OnExhausted.FINISH, OnExhausted.HOLD)


class Rejection(Exception):
    """A run that can never start. The text names the field and says what to write."""


@dataclass(frozen=True)
class Limit:
    # Seconds, a count or dollars; None is no limit.
    value: Any
    source: str

    def __str__(self) -> str:
        if isinstance(self.value, float):
            return duration_text(self.value)
        if isinstance(self.value, Decimal):
            return dollar_text(self.value)
        return "none" if self.value is None else str(self.value)


_Resolve = Callable[[str, Any, str], Limit]


@dataclass(frozen=True)
class Policies:
    # The policies of the run's namespace, by name.
    namespace: Mapping[str, PolicySpec] = field(default_factory=dict)
    cluster: PolicySpec | None = None

    def resolve(self, name: str, written: Any, field: str) -> Limit:
        """The limit in force for a field of `Budget` or `PolicyLimits`."""
        maximum = self.maximum(name)
        if written is not None:
            limit = Limit(written, WRITTEN)
            if maximum and written > maximum.value:
                raise Rejection(f"{field}: {limit} is over the maximum of {maximum} set by {maximum.source}")
            return limit
        limit = (
            _smallest(list(self._in_namespace("default", name)))
            or _smallest(list(self._in_cluster("default", name)))
            or Limit(_BUILT_IN_VALUES.get(name), BUILT_IN)
        )
        if maximum and (name not in _GIVE_TIME if limit.value is None else limit.value > maximum.value):
            return Limit(maximum.value, f"the maximum of {maximum.source}")
        return limit

    def cap(self, name: str, written: Any, field: str) -> Limit:
        """The same with no default, for built-in tools: one that is meant for a server's would end every build."""
        if written is not None:
            return self.resolve(name, written, field)
        maximum = self.maximum(name)
        return Limit(maximum.value, f"the maximum of {maximum.source}") if maximum else Limit(None, BUILT_IN)

    def maximum(self, name: str) -> Limit | None:
        return _smallest([*self._in_namespace("max", name), *self._in_cluster("max", name)])

    def sets(self, name: str, below: Any) -> bool:
        """Whether there is a default for the field, or a maximum under `below`."""
        maximum = self.maximum(name)
        has_default = any(self._in_namespace("default", name)) or any(self._in_cluster("default", name))
        return has_default or bool(maximum and maximum.value < below)

    def by_source(self) -> dict[str, PolicySpec]:
        named = {f"AgentRunPolicy {name}": spec for name, spec in sorted(self.namespace.items())}
        return named | ({_CLUSTER: self.cluster} if self.cluster else {})

    def allowlists(self) -> Iterator[tuple[str, Allow]]:
        """Each with its source."""
        return ((source, spec.allow) for source, spec in self.by_source().items() if spec.allow)

    def _in_namespace(self, section: str, name: str) -> Iterator[Limit]:
        for policy, spec in sorted(self.namespace.items()):
            yield from _stated(getattr(spec, section), name, f"AgentRunPolicy {policy}")

    def _in_cluster(self, section: str, name: str) -> Iterator[Limit]:
        return _stated(getattr(self.cluster, section, None), name, _CLUSTER)


def _stated(limits: PolicyLimits | None, name: str, source: str) -> Iterator[Limit]:
    holder = limits.budget if limits and name in Budget.model_fields else limits
    if (value := getattr(holder, name, None)) is not None:
        yield Limit(value, source)


def _smallest(limits: list[Limit]) -> Limit | None:
    def size(limit: Limit) -> Any:
        return _STRICTEST_FIRST.index(limit.value) if isinstance(limit.value, OnExhausted) else limit.value

    return min(limits, key=size, default=None)


@dataclass(frozen=True)
class Timeouts:
    total: Limit
    idle: Limit


@dataclass(frozen=True)
class Limits:
    # By the name of the field of `Budget`.
    budget_limits: dict[str, Limit]
    # By server and tool entry; a server's own are under None.
    timeouts: dict[tuple[str, str | None], Timeouts]

    @property
    def budget(self) -> Budget:
        return Budget.model_construct(**{name: limit.value for name, limit in self.budget_limits.items()})


def resolve_limits(spec: RunSpec, policies: Policies) -> Limits:
    timeouts: dict[tuple[str, str | None], Timeouts] = {}
    for index, server in enumerate(spec.tool_servers):
        timeouts |= _with_tools(server.name, server, f"spec.toolServers[{index}]", policies.resolve)
    if spec.agent and spec.agent.preset:
        timeouts |= _with_tools(AGENT_SERVER, spec.agent, "spec.agent", policies.cap)
    return Limits(_resolve_budget(spec.budget or Budget(), policies), timeouts)


def _with_tools(
    name: str, owner: ToolServer | Agent, field: str, resolve: _Resolve
) -> dict[tuple[str, str | None], Timeouts]:
    own = _resolve_timeouts(owner, field, resolve)
    timeouts: dict[tuple[str, str | None], Timeouts] = {(name, None): own}
    for position, tool in enumerate(owner.tools):
        written = _resolve_timeouts(tool, f"{field}.tools[{position}]", resolve)
        timeouts[name, tool.name] = Timeouts(
            written.total if tool.timeout else _inherited(own.total),
            written.idle if tool.idle_timeout else _inherited(own.idle),
        )
    # What an entry for a command leaves out is the shell's.
    shell = best_match({tool.name: tool for tool in owner.tools if not command_pattern(tool.name)}, SHELL)
    for tool in owner.tools:
        if shell and command_pattern(tool.name):
            mine, shells = timeouts[name, tool.name], timeouts[name, shell.name]
            timeouts[name, tool.name] = Timeouts(
                mine.total if tool.timeout else shells.total, mine.idle if tool.idle_timeout else shells.idle
            )
    return timeouts


def _resolve_timeouts(item: ToolServer | Agent | Tool, field: str, resolve: _Resolve) -> Timeouts:
    return Timeouts(
        resolve("tool_timeout", item.timeout, f"{field}.timeout"),
        resolve("tool_idle_timeout", item.idle_timeout, f"{field}.idleTimeout"),
    )


def _inherited(limit: Limit) -> Limit:
    return Limit(limit.value, "the server") if limit.source == WRITTEN else limit


def _resolve_budget(written: Budget, policies: Policies) -> dict[str, Limit]:
    limits = {
        name: policies.resolve(name, getattr(written, name), f"spec.budget.{field.alias}")
        for name, field in Budget.model_fields.items()
    }
    timeout, wrap_up = limits["timeout"], limits["wrap_up"]
    if timeout.value is None:
        raise Rejection("spec.budget.timeout: is required, since no policy gives a default; write e.g. 15m")
    if wrap_up.value >= timeout.value:
        if wrap_up.source == WRITTEN:
            raise Rejection(f"spec.budget.wrapUp: must be shorter than {timeout}, the timeout from {timeout.source}")
        limits["wrap_up"] = Limit(timeout.value / 2, f"{wrap_up.source}, cut to half the timeout")
    limits["max_timeout"] = _max_timeout(written.max_timeout, timeout, policies)
    return limits


def read_amount(name: str, text: str) -> Budget:
    """One of the fields that are `EDITABLE`, as a person types it. Raises Rejection."""
    typed = text.strip().lower()
    with suppress(ValueError):
        if name == "timeout":
            value: object = typed.replace(" ", "")
        elif not (number := _TYPED_NUMBER.fullmatch(typed.strip("$ ") if name == "costUSD" else typed)):
            value = None
        else:
            size = Decimal(re.sub("[,_]", "", number[1])) * _MULTIPLES[number[2]]
            value = float(size) if size % 1 else int(size)
        if (
            value
            and not (name == "costUSD" and typed[-1] in "km")
            and (read := Budget.model_validate({name: value})).editable[name]
        ):
            return read
    raise Rejection(f"must be {_EXAMPLES[name]}, above 0")


def extended(budget: Budget, more: Budget) -> Budget:
    """Raises Rejection."""
    for name in more.editable.keys() - budget.editable.keys():
        raise Rejection(f"budget.{name} has no limit to add to")
    longer = budget.model_copy(update={"timeout": budget.timeout and budget.timeout + (more.timeout or 0)})
    return longer.with_ceilings(Ceilings.of(budget) + Amount.of(more))


def _max_timeout(written: float | None, timeout: Limit, policies: Policies) -> Limit:
    """The pod lives this long if no operator ends it, so the maximum for `timeout` holds for it too."""
    field = "spec.budget.maxTimeout"
    if written is not None and written < timeout.value:
        raise Rejection(f"{field}: must be at least {timeout}, the timeout from {timeout.source}")
    limit, most = policies.resolve("max_timeout", written, field), policies.cap("timeout", written, field)
    if limit.value is None or limit.value < timeout.value:
        return Limit(None, BUILT_IN)
    return most if most.value is not None and most.value < limit.value else limit


def check_fit(limits: Limits, above: Ceilings, parent: str) -> None:
    """Raises Rejection for a child that its parent could never pay for."""
    for dimension, ceiling in above.limited.items():
        own, most = limits.budget_limits[Budget.field_named(dimension.name)], Limit(ceiling, parent)
        field = f"spec.{dimension.label}"
        if own.value is None:
            raise Rejection(
                f"{field}: is required, since the parent {parent} has a limit of {most}; write a share of it"
            )
        if own.value > ceiling:
            raise Rejection(
                f"{field}: {own}, from {own.source}, can never fit in the {most} of the parent {parent}; write less"
            )
