"""A policy's `allow`: which providers, models and tool servers a run may have."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from urllib.parse import unquote, urlsplit

from curfew.api.resources.policy import STDIO
from curfew.api.wire.plan import HttpPlan, Plan, RunsPlan
from curfew.rules.spec.limits import Policies, Rejection

_DEFAULT_PORTS = {"http": 80, "https": 443}


def allowed_models(policies: Policies) -> dict[str, list[str]]:
    """For the gateway to enforce."""
    return {f"allow.models of {source}": one.models for source, one in policies.allowlists() if one.models is not None}


def check_allowlists(plan: Plan, policies: Policies) -> None:
    """Raises Rejection."""
    for source, allow in policies.allowlists():
        checks = (
            ("providerURLs", allow.provider_urls, _provider_urls(plan)),
            ("toolServerURLs", allow.tool_server_urls, _server_urls(plan)),
        )
        for name, patterns, urls in checks:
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
    """Part by part, so that a `*` in one part can never stand for another."""
    if STDIO in (pattern, url):
        return pattern == url
    wanted, given = urlsplit(pattern.replace(":*", "", 1)), urlsplit(url)
    path, wanted_path = unquote(given.path).rstrip("/"), unquote(wanted.path).rstrip("/")
    default_port = _DEFAULT_PORTS[given.scheme]
    has_any_port = urlsplit(pattern).netloc.endswith(":*")
    # A server may take these for a step up, and so out of the path that matched.
    climbs = any(step.partition(";")[0] == ".." for step in path.replace("\\", "/").split("/"))
    return (
        wanted.scheme == given.scheme
        and fnmatchcase((given.hostname or "").removesuffix("."), wanted.hostname or "")
        and (has_any_port or (wanted.port or default_port) == (given.port or default_port))
        and (not wanted_path or (not climbs and fnmatchcase(path, wanted_path)))
    )


def _provider_urls(plan: Plan) -> Iterator[tuple[str, str]]:
    for index, provider in enumerate(plan.providers):
        yield f"spec.modelProviders[{index}].url", provider.url
        if provider.oauth:
            yield f"spec.modelProviders[{index}].oauth.tokenURL", provider.oauth.token_url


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
