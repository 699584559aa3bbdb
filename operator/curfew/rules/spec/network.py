"""The fence's part of a plan, and the ticket with which its gateway passes the relay."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from curfew.api.resources.network import Network, NetworkEntry
from curfew.api.resources.policy import STDIO, PolicySpec
from curfew.api.wire.plan import ApprovalPlan, NetworkEntryPlan, Plan
from curfew.api.wire.tickets import Ticket
from curfew.rules.fence.hosts import is_model_host
from curfew.rules.fence.urls import place_of
from curfew.rules.spec.allow import urls_by_list
from curfew.rules.spec.credentials import plan_values, secret_key
from curfew.rules.spec.limits import Policies, Rejection
from curfew.rules.spec.tool_names import NEEDS_APPROVAL

NO_RELAY = "spec.network: needs the relay, which is not installed; upgrade the chart with --set relay.enabled=true"

_TIMEOUT = 600.0
# For cancellations after the deadline, and for clocks that differ.
_TICKET_MARGIN = timedelta(minutes=5)
_CONNECTIONS_OWN = ("host", "connection", "content-length", "transfer-encoding")


def plan_network(network: Network, policies: Policies) -> list[NetworkEntryPlan]:
    """Raises Rejection."""
    return [_entry(entry, f"spec.network.allow[{index}]", policies) for index, entry in enumerate(network.allow)]


def _entry(entry: NetworkEntry, field: str, policies: Policies) -> NetworkEntryPlan:
    try:
        host = place_of(entry.url).host
    except ValueError as error:
        raise Rejection(f"{field}.url: {error}") from error
    if is_model_host(host):
        raise Rejection(f"{field}.url: {host} serves models, which must be metered; put it under spec.modelProviders")
    if host == "127.0.0.1":
        raise Rejection(
            f"{field}.url: inside the fence, 127.0.0.1 is the agent's own; write localhost for this machine"
        )
    if own := next((header.name for header in entry.headers if header.name.lower() in _CONNECTIONS_OWN), None):
        raise Rejection(f"{field}.headers: {own} cannot be set")
    if entry.approval_timeout and not entry.approval:
        raise Rejection(f"{field}.{NEEDS_APPROVAL}")
    asks = entry.methods or entry.headers or entry.basic_auth or entry.semantics or entry.approval
    most = policies.cap("tool_timeout", entry.timeout, f"{field}.timeout").value
    return NetworkEntryPlan(
        url=entry.url,
        methods=entry.methods or [],
        headers=plan_values(entry.headers),
        username=entry.basic_auth.username if entry.basic_auth else None,
        password=secret_key(entry.basic_auth.password) if entry.basic_auth else None,
        timeout=entry.timeout or min(most or _TIMEOUT, _TIMEOUT),
        idle_timeout=policies.cap("tool_idle_timeout", entry.idle_timeout, f"{field}.idleTimeout").value,
        semantics=entry.semantics,
        max_calls=entry.max_calls,
        allow_during_wrap_up=entry.allow_during_wrap_up,
        approval=ApprovalPlan(timeout=entry.approval_timeout) if entry.approval else None,
        is_plain=not (place_of(entry.url).path or asks),
    )


def ticket_for(plan: Plan, cluster: PolicySpec | None, charts: Iterable[str], runs: Iterable[str]) -> Ticket:
    """`charts` and `runs` are further URLs that the gateway calls, by who has set them."""
    listed = (url for urls in urls_by_list(plan).values() for _, url in urls if url != STDIO)
    wanted = {place_of(url)._replace(path="") for url in (*listed, *charts, *runs)}
    named = [place_of(url) for url in (*_listed_by(cluster), *charts) if not place_of(url).is_glob]
    private = {place for place in wanted if any(one.has_host_of(place) for one in named)}
    return Ticket(
        run=f"{plan.namespace}/{plan.run}",
        expires=plan.last_deadline + timedelta(seconds=plan.grace_period) + _TICKET_MARGIN,
        public=sorted(place.origin for place in wanted - private),
        private=sorted(place.origin for place in private),
    )


def _listed_by(policy: PolicySpec | None) -> Iterator[str]:
    if allow := policy and policy.allow:
        for patterns in allow.provider_urls, allow.tool_server_urls, allow.network_urls:
            yield from (pattern for pattern in patterns or () if pattern != STDIO)
