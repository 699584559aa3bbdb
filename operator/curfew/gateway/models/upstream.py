"""A provider's server: its URLs, and its credentials in place of the agent's."""

from collections.abc import Mapping

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from curfew.api.wire.plan import HttpPlan
from curfew.gateway.call import Calls
from curfew.gateway.models.federation import FederatedPeer
from curfew.gateway.network import OVERRIDES, Gate, Network, Peer, forwardable
from curfew.gateway.oauth import OAuthPeer
from curfew.gateway.tokens import NoToken
from curfew.rules.call.credentials import complaint_in
from curfew.rules.dialects.base import Dialect
from curfew.rules.spec.environment import PLACEHOLDER_KEY

_REFUSED = "CredentialRefused"
_KEY_HEADERS = ("Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key")
_SIGNATURE_HEADERS = ("X-Amz-Security-Token", "X-Amz-Date", "X-Amz-Content-Sha256")


class ProviderUpstream:
    def __init__(self, network: Network, dialect: Dialect, calls: Calls) -> None:
        plan, url = dialect.provider, dialect.url.geturl()
        self.network, self.label, self._dialect = network, f"the provider {plan.name}", dialect
        self._calls, self._warned = calls, set[str]()
        self.peer = Peer(network, self.label, url, plan.headers)
        if plan.oauth:
            self.peer = OAuthPeer(network, self.label, HttpPlan(url=url, headers=plan.headers), plan.oauth)
        elif plan.aws:
            from curfew.gateway.models.aws import SigningPeer

            run = f"{calls.plan.namespace}.{calls.plan.run}"
            self.peer = SigningPeer(network, self.label, url, plan, plan.aws, run)
        elif plan.identity:
            self.peer = FederatedPeer(network, self.label, url, plan, plan.identity)

    def url_of(self, raw_path: str, raw_query: str = "") -> URL:
        """The manifest's query comes first, and wins."""
        own = self.peer.url
        agents = [pair for pair in raw_query.split("&") if pair.partition("=")[0] not in own.query]
        query = "&".join(pair for pair in (own.raw_query_string, *agents) if pair and PLACEHOLDER_KEY not in pair)
        return URL.build(
            scheme=own.scheme, authority=own.raw_authority, path=raw_path, query_string=query, encoded=True
        )

    def headers_for(self, agents: Mapping[str, str]) -> CIMultiDict[str]:
        headers = forwardable(agents)
        # They could make a paid request of one that looks free.
        for name in OVERRIDES:
            headers.popall(name, None)
        for name in (*_KEY_HEADERS, *_SIGNATURE_HEADERS):
            if self._dialect.provider.has_credentials or PLACEHOLDER_KEY in headers.get(name, ""):
                headers.popall(name, None)
        return headers

    async def request(
        self, method: str, url: URL, headers: CIMultiDict[str], body: bytes | None = None, gate: Gate | None = None
    ) -> aiohttp.ClientResponse:
        if key := self._dialect.provider.api_key:
            name, prefix = self._dialect.key_header()
            headers[name] = prefix + self.network.secrets.header(name, key)
        try:
            return await self.peer.request(method, headers, body, url=url, gate=gate)
        except NoToken as fault:
            reason = _REFUSED if fault.is_credential_refused else "TokenUnavailable"
            self._warn_once(reason, str(fault))
            raise

    def note_error(self, status: int, body: bytes) -> None:
        """A role may be granted, and still lack the right to call a model."""
        if status in (401, 403):
            complaint = self.peer.redact(complaint_in(body)) or f"HTTP {status}"
            self._warn_once(_REFUSED, f"{self.label} refuses the run's identity: {complaint}")

    def _warn_once(self, reason: str, message: str) -> None:
        """A cloud's words differ each time, by an id or a time, and would crowd out other warnings."""
        if self._dialect.provider.is_keyless and reason not in self._warned:
            self._warned.add(reason)
            self._calls.warn(reason, message)
