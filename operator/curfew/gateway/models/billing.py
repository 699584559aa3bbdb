"""What a metered call pays. A part of its bill that is missing or has no price is estimated, and never free."""

from dataclasses import replace
from decimal import Decimal

from curfew.gateway.models.estimate import MAX_MODEL_LENGTH, Estimate
from curfew.gateway.models.prices import Pricing
from curfew.rules.bills import allowances
from curfew.rules.bills.reservation import Rate
from curfew.rules.dialects.usage import BilledUsage, Usage
from curfew.rules.run.meter import Bill, CutBill

_NO_RATE = Rate(0, Decimal(0), Decimal(0))


class Billing:
    def __init__(self, estimate: Estimate, reservation: Bill) -> None:
        self._estimate, self._reservation = estimate, reservation
        # Why the last bill is an estimate, where that is not for a cut: each completes "the provider ...".
        self.doubts: list[str] = []
        # The provider has refused the request, and charges for its prompt.
        self.is_refused = False

    def bill(self, seconds_open: float, *, was_hung_up: bool) -> Bill | None:
        """What the call costs if it ends now. None is its whole reservation."""
        estimate, reading = self._estimate, self._estimate.reading
        intent, usage, self.doubts = estimate.intent, reading.usage(), []
        is_whole = (reading.is_finished or reading.is_over or not estimate.writes) and not reading.has_failed
        if reading.is_blocked and not usage.has_input and not usage.damaged:
            return Bill(cost_usd=Decimal(0))
        if not (reading.has_final_usage or self.is_refused):
            works_on = intent.is_background or (was_hung_up and estimate.prices.bills_after_hang_up)
            if works_on or not (intent.is_streamed or reading.is_finished):
                return None
        knows_input, knows_output = self._knows_input(usage), self._knows_output(usage)
        if knows_input and knows_output:
            self._remember(usage)
        elif is_whole:
            self.doubts.append("sent usage that is missing or cannot be true, so it is estimated from the content")
        if not knows_output:
            seen = allowances.output_of(
                reading.content_bytes, seconds_open, intent.choices, self._reservation.output_tokens
            )
            usage.parts[0].counts["output_tokens"] += max(0, seen - usage.total("output_tokens"))
        bill = self._priced(usage, knows_input=knows_input)
        bill.is_estimate |= bool(self.doubts) or not (knows_input and knows_output)
        return bill

    def if_cut(self, content_bytes: int) -> CutBill | None:
        """None where the call would pay its reservation."""
        estimate, tariff = self._estimate, self._estimate.demand.tariff
        if not estimate.intent.is_streamed or estimate.intent.is_background or estimate.prices.bills_after_hang_up:
            return None
        usage = estimate.reading.usage() if estimate.reading.reported else Usage()
        for part in usage.parts:
            for unit in [unit for unit in part.counts if unit.startswith("output")]:
                del part.counts[unit]
        input = self._priced(usage, knows_input=self._knows_input(usage))
        rate = tariff.rate(input.input_tokens) if tariff else _NO_RATE
        return CutBill(
            input=input, output_rate=rate.output, content_bytes=content_bytes, choices=estimate.intent.choices
        )

    def _knows_input(self, usage: Usage) -> bool:
        reading = self._estimate.reading
        may_have_grown = not reading.has_final_usage and (
            reading.used_hosted_tool or self._estimate.intent.is_open_ended
        )
        return usage.has_input and not may_have_grown and usage.damaged <= {reading.fields.output, reading.fields.total}

    def _knows_output(self, usage: Usage) -> bool:
        reading = self._estimate.reading
        if self.is_refused or not self._estimate.writes or (reading.is_blocked and not usage.damaged):
            return True
        is_plausible = allowances.can_be_true(usage.total("output_tokens"), reading.content_bytes)
        return reading.has_final_usage and usage.has_output and is_plausible and not usage.damaged

    def _remember(self, usage: Usage) -> None:
        """Later requests' bounds rest on what the provider has reported."""
        estimate, read, written = self._estimate, usage.total("input_tokens"), usage.total("output_tokens")
        estimate.prompts.remember(estimate.prompt, read)
        if estimate.reading.id:
            estimate.prompts.remember_stored(estimate.reading.id, read + written)
        for item_id in estimate.reading.item_ids:
            estimate.prompts.remember_stored(item_id, written)

    def _priced(self, usage: Usage, *, knows_input: bool) -> Bill:
        estimate, reading, tariff = self._estimate, self._estimate.reading, self._estimate.demand.tariff
        bill = Bill(input_tokens=usage.total("input_tokens"), output_tokens=usage.total("output_tokens"))
        if not knows_input:
            is_unseen = reading.used_hosted_tool or estimate.demand.allowance
            bound = self._reservation.input_tokens if is_unseen else estimate.demand.input_tokens
            bill.input_tokens = max(bill.input_tokens, bound)
        # A proxy that has no price for a model says that it cost nothing.
        if reading.stated_cost or (reading.stated_cost == 0 and (not tariff or estimate.models[0].endswith(":free"))):
            bill.cost_usd = reading.stated_cost
        elif tariff:
            pricings = [self._pricing_of(part) for part in usage.parts] or [estimate.pricings[estimate.models[0]]]
            costs = [(part, one.cost(+part.counts)) for one, part in zip(pricings, usage.parts, strict=False)]
            bill.cost_usd = sum((cost for part, cost in costs if knows_input or part.is_tool), Decimal(0))
            if not knows_input:
                bill.cost_usd += tariff.cost(bill.input_tokens, bill.output_tokens)
            bill.cost_usd += self._fees(pricings[0]) + self._unknown(usage, tariff.rate(bill.input_tokens))
            bill.is_estimate = any(one.guessed_from for one in pricings)
            tiers = {tier for one in pricings for tier in one.guessed_tiers}
            self.doubts += [f"has no known price for `{tier}`, so an allowance is booked" for tier in sorted(tiers)]
        return bill

    def _fees(self, pricing: Pricing) -> Decimal:
        total = Decimal(0)
        for tool, uses in (+self._estimate.reading.paid_tools).items() if not self.is_refused else ():
            if (fee := pricing.fee(tool)) is None:
                fee = allowances.fee_for(tool)
                self.doubts.append(f"has no known price for its tool `{tool}`, so ${fee} is booked for each use")
            total += fee * uses
        return total

    def _unknown(self, usage: Usage, rate: Rate) -> Decimal:
        """A server whose tokens are free has no other charges either."""
        if not (rate.input or rate.output):
            return Decimal(0)
        self.doubts += [f"reports the unknown usage `{field}`, so an allowance is booked" for field in usage.unknown]
        return sum((allowances.cost_of_unknown(*item, rate) for item in usage.unknown.items()), Decimal(0))

    def _pricing_of(self, part: BilledUsage) -> Pricing:
        """That of the model that did the work, where that has one."""
        estimate, served_by = self._estimate, self._estimate.reading.served_by or ""
        tier = {} if part.is_tool else {**estimate.tier, **estimate.reading.tier}
        asked = estimate.prices.pricing(estimate.models[0], tier)
        # An answer names a dated form of the model, which a written price need not match. Azure's may name less.
        is_settled = asked.is_written or (estimate.is_deployment and not served_by.startswith(estimate.models[0]))
        model = part.model or ("" if is_settled else served_by)
        if not model or len(model) > MAX_MODEL_LENGTH:
            return asked
        actual = estimate.prices.pricing(model, tier, is_tool=part.is_tool)
        if actual.prices and (part.model or not actual.guessed_from):
            return actual
        if not part.model:
            return asked
        like = allowances.IMAGE_MODEL if part.is_tool else estimate.models[0]
        self.doubts.append(f"has no known price for {model}, which did part of the work, so it is priced as {like}")
        return replace(estimate.prices.pricing(like, tier, is_tool=part.is_tool), guessed_from=like)
