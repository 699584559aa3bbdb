"""A server that takes a bearer token from the OAuth client-credentials grant."""

from base64 import b64encode
from urllib.parse import quote_plus

from curfew.api.wire.plan import HttpPlan, OAuthPlan
from curfew.gateway.faults import Fault
from curfew.gateway.network import Network
from curfew.gateway.tokens import BearerPeer, TokenService


class OAuthPeer(BearerPeer):
    def __init__(self, network: Network, label: str, link: HttpPlan, oauth: OAuthPlan) -> None:
        super().__init__(network, label, link.url, link.headers, self._fetch)
        self._oauth, self._issuer = oauth, TokenService(network, label, oauth.token_url)

    async def _fetch(self) -> tuple[str, float]:
        oauth, accept = self._oauth, {"Accept": "application/json"}
        secret = self.network.secrets.read(oauth.client_secret)
        asked = {"scope": " ".join(oauth.scopes), "resource": oauth.resource, "audience": oauth.audience}
        form = {"grant_type": "client_credentials"} | {name: value for name, value in asked.items() if value}
        basic = b64encode(f"{quote_plus(oauth.client_id)}:{quote_plus(secret)}".encode()).decode()
        self.network.secrets.remember(basic)
        try:
            answer = await self._issuer.post_form(form, accept | {"Authorization": f"Basic {basic}"})
        except Fault as fault:
            if not fault.is_credential_refused:
                raise
            # Every issuer should take HTTP Basic, but some take the client's secret only in the form.
            answer = await self._issuer.post_form(
                form | {"client_id": oauth.client_id, "client_secret": secret}, accept
            )
        return self._issuer.access_token(answer)
