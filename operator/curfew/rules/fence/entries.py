"""Which entry of `network.allow` a request or a tunnel falls under, and the call that it then is."""

import math
import re
from dataclasses import dataclass, replace

from curfew.api.codes import Kind, Reason, Semantics
from curfew.api.text import clip, printable
from curfew.api.wire.plan import ApprovalPlan, NetworkEntryPlan, Plan, ToolPlan
from curfew.rules.call.admission import CallRequest, Refusal
from curfew.rules.call.questions import strictest
from curfew.rules.fence.hosts import is_address, is_model_host
from curfew.rules.fence.urls import Place, climbs, place_of

TUNNEL = "CONNECT"
# Stands for the server of a request that no entry allows.
NO_ENTRY = "@network"

_MAX_URL_BYTES = 512
_BY_METHOD = {
    **dict.fromkeys(("GET", "HEAD", "OPTIONS"), Semantics.READ_ONLY),
    **dict.fromkeys(("PUT", "DELETE", TUNNEL), Semantics.IDEMPOTENT),
}
# Git fetches with a POST too. A push says what each branch must be beforehand, so a second one changes nothing.
_OF_GIT = {"git-upload-pack": Semantics.READ_ONLY, "git-receive-pack": Semantics.IDEMPOTENT}
_IN_A_REPOSITORY = re.compile(r"/(info/refs|git-upload-pack|git-receive-pack)$")
_ADVICE = {
    Reason.NOT_ALLOWED: "Go on without it, or tell the user.",
    Reason.MAX_CALLS_REACHED: "Do not send it again.",
}


@dataclass(frozen=True)
class Match:
    entry: NetworkEntryPlan
    position: int
    # By any entry that matches the request, and not only this one.
    approval: ApprovalPlan | None = None

    @property
    def must_be_public(self) -> bool:
        return place_of(self.entry.url).is_glob


class Fence:
    def __init__(self, plan: Plan) -> None:
        assert plan.network is not None
        self._entries = [(place_of(entry.url), Match(entry, at)) for at, entry in enumerate(plan.network)]
        self._providers = [place_of(provider.url) for provider in plan.providers]

    def for_connection(self, origin: Place) -> Match | Refusal | None:
        """The entry of its tunnel. None where each request in it must be seen."""
        if self._is_a_models(origin):
            return _model_refusal(origin)
        if not (matches := self._of_origin(origin)):
            return _lacking(f"{origin.origin} is not in spec.network.allow", origin.origin)
        return matches[0][1] if origin.scheme == "https" and all(one.entry.is_plain for _, one in matches) else None

    def for_request(self, method: str, url: Place) -> Match | Refusal:
        if isinstance(verdict := self.for_connection(url), Refusal):
            return verdict
        if climbs(url.path):
            return Refusal(Reason.NOT_ALLOWED, "its path has a step such as `..`; send the path that it leads to")
        if method in ("TRACE", TUNNEL):
            return Refusal(Reason.NOT_ALLOWED, f"the method {method} never passes the fence")
        of_method = (one for one in self._of_origin(url) if method in (one[1].entry.methods or (method,)))
        if matches := [match for pattern, match in of_method if pattern.covers(url)]:
            return replace(matches[0], approval=strictest(match.entry.approval for match in matches))
        target = shown_url(url)
        return _lacking(f"no entry of spec.network.allow has {method} {target}", _IN_A_REPOSITORY.sub("/*", target))

    def _of_origin(self, origin: Place) -> list[tuple[Place, Match]]:
        is_named_only = is_address(origin.host)
        return [
            (pattern, match)
            for pattern, match in self._entries
            if pattern.has_origin_of(origin) and not (pattern.is_glob and is_named_only)
        ]

    def _is_a_models(self, origin: Place) -> bool:
        return is_model_host(origin.host) or any(provider.has_host_of(origin) for provider in self._providers)


def semantics_of(method: str, url: Place, verdict: Match | Refusal) -> Semantics:
    written = verdict.entry.semantics if isinstance(verdict, Match) else None
    usual = _BY_METHOD.get(method) or _OF_GIT.get(url.path.rpartition("/")[2])
    return written or usual or Semantics.NON_IDEMPOTENT


def request_for(method: str, url: Place, verdict: Match | Refusal) -> CallRequest:
    request = CallRequest(
        kind=Kind.REQUEST,
        server=NO_ENTRY,
        method=method,
        url=shown_url(url),
        timeout=math.inf,
        idle_timeout=None,
        semantics=semantics_of(method, url, verdict),
        advice=_ADVICE,
    )
    if isinstance(verdict, Refusal):
        request.refusal = verdict
        return request
    entry, name = verdict.entry, f"spec.network.allow[{verdict.position}]"
    # Not the request's own host, of which a glob allows any number: each server has its metrics.
    request.server, request.timeout, request.idle_timeout = (
        place_of(entry.url).authority,
        entry.timeout,
        entry.idle_timeout,
    )
    request.entry = ToolPlan(name=name, allow_during_wrap_up=entry.allow_during_wrap_up, approval=verdict.approval)
    request.command_entries = [ToolPlan(name=name, max_calls=entry.max_calls)]
    return request


def shown_url(url: Place) -> str:
    """With no query, which may hold a secret."""
    return clip(printable(url.origin + url.path), _MAX_URL_BYTES)


def _lacking(what: str, url: str) -> Refusal:
    return Refusal(
        Reason.NOT_ALLOWED, f"{what}; to allow it, add `- url: {url}` there, or `--allow {url}` to curfew run"
    )


def _model_refusal(origin: Place) -> Refusal:
    return Refusal(
        Reason.NOT_ALLOWED, f"{origin.host} serves models, which are reached only through spec.modelProviders"
    )
