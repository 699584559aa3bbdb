"""A policy's `allow`: which providers, models, tool servers and other URLs a run may have."""

from collections.abc import Iterator

from curfew.api.resources.policy import STDIO
from curfew.api.wire.plan import HttpPlan, Plan, RunsPlan
from curfew.rules.fence.urls import place_of
from curfew.rules.spec.limits import Policies, Rejection


def allowed_models(policies: Policies) -> dict[str, list[str]]:
    """For the gateway to enforce."""
    return {f"allow.models of {source}": one.models for source, one in policies.allowlists() if one.models is not None}


def check_allowlists(plan: Plan, policies: Policies) -> None:
    """Raises Rejection."""
    for source, spec in policies.by_source().items():
        if spec.require_network_fence and plan.network is None:
            raise Rejection(
                f"spec.network: is required by {source}; write `network: {{}}`, and list what the agent needs"
            )
    for source, allow in policies.allowlists():
        for name, urls in urls_by_list(plan).items():
            patterns = allow.as_json().get(name)
            for field, url in urls:
                if patterns is not None and not any(url_matches(pattern, url) for pattern in patterns):
                    allowed = ", ".join(patterns) or "nothing"
                    raise Rejection(f"{field}: is not allowed by {source}, whose allow.{name} lists {allowed}")
        for index, provider in enumerate(plan.providers):
            if not (provider.refuses_other_endpoints or allow.other_endpoints):
                field = f"spec.modelProviders[{index}].otherEndpoints"
                raise Rejection(f"{field}: {source} forbids Pass (allow.otherEndpoints)")
            if provider.prices and not allow.own_prices:
                raise Rejection(f"spec.modelProviders[{index}].prices: {source} forbids them (allow.ownPrices)")


def url_matches(pattern: str, url: str) -> bool:
    """The URL may be a pattern too, which must then lie within the other."""
    return pattern == url if STDIO in (pattern, url) else place_of(pattern).covers(place_of(url))


def urls_by_list(plan: Plan) -> dict[str, list[tuple[str, str]]]:
    """Each with its field, by the list of a policy that it is held to."""
    entries = [(f"spec.network.allow[{index}].url", entry.url) for index, entry in enumerate(plan.network or ())]
    return {"providerURLs": [*_provider_urls(plan)], "toolServerURLs": [*_server_urls(plan)], "networkURLs": entries}


def _provider_urls(plan: Plan) -> Iterator[tuple[str, str]]:
    for index, provider in enumerate(plan.providers):
        yield f"spec.modelProviders[{index}].url", provider.url
        if provider.oauth:
            yield f"spec.modelProviders[{index}].oauth.tokenURL", provider.oauth.token_url
        if identity := provider.identity:
            for url in filter(None, (identity.token_url, identity.impersonation_url)):
                # The manifest seldom shows this URL.
                yield f"spec.modelProviders[{index}].{identity.cloud}, which asks {url.partition('?')[0]}", url


def _server_urls(plan: Plan) -> Iterator[tuple[str, str]]:
    for index, server in enumerate(plan.servers):
        field, link = f"spec.toolServers[{index}]", server.link
        if isinstance(link, RunsPlan):
            continue  # Each of its runs is held to the policies in turn.
        if not isinstance(link, HttpPlan):
            yield f"{field}.stdio", STDIO
            continue
        yield f"{field}.http.url", link.url
        if link.oauth:
            yield f"{field}.http.oauth.tokenURL", link.oauth.token_url
