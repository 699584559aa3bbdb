"""Which requests a provider's entry forbids. An agent may swallow a refusal, so the run's owner is told too."""

import json
from collections.abc import Container
from fnmatch import fnmatchcase

from curfew.api.codes import Reason
from curfew.api.wire.plan import OWN_ALLOWLIST
from curfew.gateway.call import Calls
from curfew.gateway.models.estimate import Estimate
from curfew.gateway.models.prices import PriceList
from curfew.rules.call.admission import Refusal
from curfew.rules.dialects.base import Dialect, Route, RouteAccess

UNPRICED = "Unpriced"


class Refusals:
    def __init__(self, dialect: Dialect, prices: PriceList, calls: Calls, own_responses: Container[str]) -> None:
        self._dialect, self._provider, self._prices = dialect, dialect.provider, prices
        self._calls, self._own_responses = calls, own_responses

    def of_route(self, route: Route) -> Refusal | None:
        """For one that is not metered."""
        what, ceilings = f"the endpoint {route.name} of the provider {self._provider.name}", self._calls.ceilings
        if route.access is RouteAccess.MINTS_CREDENTIAL:
            return self._refuse(Reason.NOT_ALLOWED, f"{what} makes a credential, and the agent may never hold one")
        if route.access is RouteAccess.ESSENTIAL or route.flat_fee or (route.response_id or "") in self._own_responses:
            return None
        if route.access is RouteAccess.UNMETERED and (ceilings.limits_models or self._provider.allowed_models):
            limit = next(iter(self._provider.allowed_models), "")
            if ceilings.limits_models:
                limit = "budget.costUSD" if ceilings.tokens is None else "budget.tokens"
            return self._refuse(
                Reason.UNMETERED,
                f"{limit} is set and {what} cannot be metered; these can: {self._dialect.metered}. "
                f"To use it, remove {limit}, or offer it as a tool with `costPerCallUSD`",
            )
        if self._provider.refuses_other_endpoints:
            return self._refuse(Reason.NOT_ALLOWED, f"{what} is not allowed. To allow it, write `otherEndpoints: Pass`")
        return None

    def of_models(self, estimate: Estimate) -> Refusal | None:
        if (member := estimate.intent.delegates_by) and (refusal := self._of_delegating(member)):
            return refusal
        for model, pricing in estimate.pricings.items():
            what, quoted = f"the model {model} of the provider {self._provider.name}", json.dumps(model)
            for source, globs in self._provider.allowed_models.items():
                if not any(fnmatchcase(model, glob) for glob in globs):
                    field = "models" if source == OWN_ALLOWLIST else "allow.models"
                    line = f"{field}: {json.dumps([*globs, model]) if len(globs) < 5 else f'[..., {quoted}]'}"
                    return self._refuse(Reason.NOT_ALLOWED, f"{what} is not in {source}. To allow it, write `{line}`")
            line = f"`prices: [{{model: {quoted}, inputUSDPerMillionTokens: N, outputUSDPerMillionTokens: N}}]`"
            if pricing.guessed_from:
                advice = f"For its true price, give the provider {line}"
                self._calls.warn(UNPRICED, f"{what} is priced as {pricing.guessed_from}, which is a guess. {advice}")
            elif not pricing.prices:
                advice = f"Give the provider {line}" + (
                    ", or `unpriced: Estimate`" if self._prices.relative(model) else ""
                )
                if self._calls.ceilings.cost_usd is not None:
                    return self._refuse(
                        Reason.UNMETERED, f"budget.costUSD is set and {what} has no known price. {advice}"
                    )
                self._calls.warn(UNPRICED, f"{what} has no known price, so the run's cost leaves it out. {advice}")
        return None

    def _of_delegating(self, member: str) -> Refusal | None:
        what = f"{member} lets the provider {self._provider.name} choose the model"
        advice = f"Name the models in {member}, or leave it out"
        if source := next(iter(self._provider.allowed_models), None):
            return self._refuse(Reason.NOT_ALLOWED, f"{what}, which may not be in {source}. {advice}")
        if self._calls.ceilings.cost_usd is not None:
            return self._refuse(Reason.UNMETERED, f"budget.costUSD is set and {what}, at any price. {advice}")
        return None

    def _refuse(self, reason: Reason, message: str) -> Refusal:
        self._calls.warn(reason, f"refused: {message}")
        return Refusal(reason, message)
