"""A model call's worst case, shaped to fit what is left of the budget."""

import sys
from bisect import bisect_left
from dataclasses import dataclass
from decimal import Decimal

from curfew.api.wire.amounts import Ceilings
from curfew.rules.run.meter import Bill

# A request with no cap gets a part of what is left, so that others can run beside it, but enough for an answer.
UNCAPPED_SHARES = 4
LEAST_SHARE = 2048
# Few answers are longer than this. Above it, a call leaves half of what is free to others.
LONG_ANSWER = 32_768
# Rather than wait for other calls, one goes with a cap as low as this.
SHORT_ANSWER = 8192
_UNLIMITED = sys.maxsize


@dataclass(frozen=True, slots=True)
class Rate:
    """The most dollars for one token, in a request with more than `above` input tokens."""

    above: int
    input: Decimal
    output: Decimal


@dataclass(frozen=True, slots=True)
class Tariff:
    # In ascending order, from `above=0`.
    rates: tuple[Rate, ...]
    fee: Decimal = Decimal(0)

    def rate(self, input_tokens: int) -> Rate:
        return next((rate for rate in reversed(self.rates) if input_tokens > rate.above), self.rates[0])

    def cost(self, input_tokens: int, output_tokens: int) -> Decimal:
        rate = self.rate(input_tokens)
        return self.fee + input_tokens * rate.input + output_tokens * rate.output


@dataclass(frozen=True, slots=True, kw_only=True)
class Demand:
    """What a request may use."""

    input_tokens: int
    # Tokens set aside for input that the request does not show.
    allowance: int = 0
    # The agent's output cap, for each of `choices`.
    cap: int | None
    # Whether that is the manifest's, and not yet in the request.
    is_cap_ours: bool = False
    # The server takes no cap, so `cap` is only the most that a model writes.
    is_capless: bool = False
    choices: int = 1
    # The lowest cap that the API takes, and the highest that is safe to give a request with none.
    least_cap: int = 1
    default_cap: int
    tariff: Tariff | None = None

    def reserve(self, left: Ceilings, free: Ceilings) -> Bill:
        """The worst case within what is `free` beside other calls, if a useful one fits; else in what is `left`."""
        if self.is_capless:
            cap = min(self.cap or 0, max(self._highest_cap(self.input_tokens, left), LEAST_SHARE))
            return self._bill(self._most_input(cap, left), cap, sets_cap=False)
        alone = self._alone(left)
        cap = alone.output_tokens // self.choices
        fitting = self._highest_cap(self.input_tokens + self.allowance, free)
        if free == left or cap <= _generous_share(fitting):
            return alone
        if fitting < (lower := min(cap, max(fitting // UNCAPPED_SHARES, SHORT_ANSWER, self.least_cap))):
            return alone
        return self._bill(self.input_tokens + self.allowance, lower, sets_cap=lower != self.cap)

    def _alone(self, room: Ceilings) -> Bill:
        """Where nothing fits, the least that the call needs."""
        most_input = self.input_tokens + self.allowance
        if room.tokens is None and room.cost_usd is None:
            return self._bill(self.input_tokens, self.cap or 0, sets_cap=False)
        fitting = self._highest_cap(most_input, room)
        if fitting == _UNLIMITED and self.cap is None:
            return self._bill(most_input, 0, sets_cap=False)
        if self.allowance:
            # An allowance is mostly far too high, so it may not squeeze the answer out.
            fitting = max(fitting, self._highest_cap(self.input_tokens, room) // 2)
        share = min(self.default_cap, max(fitting // UNCAPPED_SHARES, LEAST_SHARE))
        cap = min(share if self.cap is None else self.cap, max(_generous_share(fitting), self.least_cap))
        return self._bill(self._most_input(cap, room), cap, sets_cap=cap != self.cap)

    def fits(self, room: Ceilings) -> bool:
        """Whether the call can go with its whole allowance and an answer as long as it may well need."""
        wanted = LEAST_SHARE if self.cap is None else min(self.cap, LONG_ANSWER)
        bill = self._bill(self.input_tokens + self.allowance, wanted, sets_cap=False)
        return room.overrun(bill.amount) is None

    def _bill(self, input_tokens: int, cap: int, *, sets_cap: bool) -> Bill:
        output_tokens = cap * self.choices
        return Bill(
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cost_usd=self.tariff.cost(input_tokens, output_tokens) if self.tariff else None,
            output_cap=cap if sets_cap or self.is_cap_ours else None,
        )

    def _highest_cap(self, input_tokens: int, room: Ceilings) -> int:
        caps = [_UNLIMITED]
        if room.tokens is not None:
            caps.append((room.tokens - input_tokens) // self.choices)
        if room.cost_usd is not None and self.tariff and (rate := self.tariff.rate(input_tokens).output):
            caps.append(int((room.cost_usd - self.tariff.cost(input_tokens, 0)) // (rate * self.choices)))
        return min(caps)

    def _most_input(self, cap: int, room: Ceilings) -> int:
        def is_too_much(allowance: int) -> bool:
            bill = self._bill(self.input_tokens + allowance, cap, sets_cap=False)
            return room.overrun(bill.amount) is not None

        if not self.allowance or not is_too_much(self.allowance):
            return self.input_tokens + self.allowance
        return self.input_tokens + bisect_left(range(1, self.allowance), True, key=is_too_much)


def _generous_share(fitting: int) -> int:
    return min(fitting, max(fitting // 2, LONG_ANSWER))
