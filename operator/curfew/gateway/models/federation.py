"""A provider that takes a bearer token which Google, Azure or Anthropic gives for the pod's own."""

from datetime import datetime

import msgspec
from multidict import CIMultiDict

from curfew.api.wire.plan import Cloud, IdentityPlan, ProviderPlan
from curfew.gateway.network import Network
from curfew.gateway.tokens import BearerPeer, TokenService, seconds_until

# Anthropic takes a bearer token only with the first, and gives one only with both.
_OAUTH_BETA, _FEDERATION_BETA = "oauth-2025-04-20", "oidc-federation-2026-04-01"


class _AccountToken(msgspec.Struct, rename="camel"):
    access_token: str
    expire_time: datetime


class FederatedPeer(BearerPeer):
    def __init__(self, network: Network, label: str, url: str, plan: ProviderPlan, identity: IdentityPlan) -> None:
        super().__init__(network, label, url, plan.headers, self._fetch)
        self._identity, self._token_file = identity, plan.token_file
        self._service = TokenService(network, label, identity.token_url)

    async def _authorize(self, headers: CIMultiDict[str]) -> None:
        await super()._authorize(headers)
        if self._identity.cloud is Cloud.ANTHROPIC:
            betas = (beta.strip() for line in headers.popall("Anthropic-Beta", ()) for beta in line.split(","))
            headers["Anthropic-Beta"] = ",".join(dict.fromkeys([*filter(None, betas), _OAUTH_BETA]))

    async def _fetch(self) -> tuple[str, float]:
        identity, service = self._identity, self._service
        own = self.network.secrets.header("Authorization", self._token_file)
        if identity.cloud is Cloud.ANTHROPIC:
            betas = {"Anthropic-Beta": f"{_OAUTH_BETA},{_FEDERATION_BETA}"}
            return service.access_token(await service.post_json(identity.parameters | {"assertion": own}, betas))
        member = "client_assertion" if identity.cloud is Cloud.AZURE else "subject_token"
        token, life = service.access_token(await service.post_form(identity.parameters | {member: own}))
        return (
            await self._impersonate(identity.impersonation_url, token) if identity.impersonation_url else (token, life)
        )

    async def _impersonate(self, url: str, token: str) -> tuple[str, float]:
        iam, wanted = TokenService(self.network, self.label, url), {"scope": [self._identity.parameters["scope"]]}
        answer = iam.decode(await iam.post_json(wanted, {"Authorization": f"Bearer {token}"}), _AccountToken)
        return iam.kept(answer.access_token), seconds_until(answer.expire_time)
