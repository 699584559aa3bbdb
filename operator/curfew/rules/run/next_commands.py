"""The commands that Curfew suggests to a person, for the page and for notices alike."""

import shlex
from dataclasses import dataclass
from decimal import Decimal

from curfew.api.people import HOLD, NAME_PREFIX
from curfew.api.wire.amounts import COST, DIMENSIONS, TOKENS, TOOL_CALLS, Counted, Dimension, Size
from curfew.api.wire.orders import HOLD_ANNOTATION

FLAGS = {"timeout": "--timeout", COST.name: "--cost", TOKENS.name: "--tokens", TOOL_CALLS.name: "--tool-calls"}

_LEAST_ADDITIONS = {COST: 1, TOKENS: 100_000, TOOL_CALLS: 20}


def spent_dimension(hold: str | None) -> Dimension | None:
    """None where a person asked for the hold."""
    return next((one for one in DIMENSIONS if one.exhausted == hold), None)


def addition(dimension: Dimension, budget: Counted | None = None) -> Size:
    """An example, for the reader to change: a quarter more, or enough for a small run to go on."""
    return max(int(dimension.of(budget)) // 4 if budget else 0, _LEAST_ADDITIONS[dimension])


def limit_words(name: str, size: Size) -> tuple[str, str]:
    return FLAGS[name], f"{Decimal(size).normalize():f}"


@dataclass(frozen=True)
class RunCommands:
    # For a local run, any word that finds its record.
    name: str
    # None for a local run.
    namespace: str | None

    def approve(self, call: int) -> str:
        return self._curfew("approve", str(call))

    def deny(self, call: int) -> str:
        return self._curfew("deny", str(call))

    def resolve(self, call: int, *, is_applied: bool) -> str:
        return self._curfew("resolve", str(call), "--applied" if is_applied else "--not-applied")

    def timeline(self) -> str:
        return self._curfew("timeline")

    def extend(self, dimension: Dimension, budget: Counted | None = None, *, exceeds_template: bool = False) -> str:
        more = limit_words(dimension.name, addition(dimension, budget))
        return shlex.join(["curfew", "extend", *self._which, *more, *["--exceed-template"] * exceeds_template])

    def release(self) -> str:
        """Ends a hold that a person asked for, which only a cluster's run can have. The name on it goes with it."""
        removals = f"{HOLD_ANNOTATION}-", f"{NAME_PREFIX}{HOLD}-"
        return shlex.join(["kubectl", "annotate", "agentrun", *self._which, *removals])

    def stop(self) -> str:
        return shlex.join(["curfew", "stop", *self._which])

    @property
    def _which(self) -> list[str]:
        return [self.name, "-n", self.namespace] if self.namespace else ["--local", self.name]

    def _curfew(self, verb: str, *words: str) -> str:
        place = ["-n", self.namespace] if self.namespace else ["--local"]
        return shlex.join(["curfew", verb, self.name, *words, *place])
