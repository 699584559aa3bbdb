"""A server that takes a bearer token from the OAuth client-credentials grant."""

import asyncio
import base64
import time
from typing import Any
from urllib.parse import quote_plus, urlencode

import aiohttp
import msgspec
from multidict import CIMultiDict

from curfew.api.text import clip, printable
from curfew.api.wire.plan import HttpPlan, OAuthPlan
from curfew.gateway.faults import Fault, Unreachable
from curfew.gateway.network import Network, Peer

# A token is renewed once this much of its life has passed, so that none expires on its way.
_RENEW_AT = 0.8
_ASSUMED_LIFE = 3600.0


class _Token(msgspec.Struct):
    access_token: str = ""
    expires_in: float | None = None
    error: str | None = None


class OAuthPeer(Peer):
    def __init__(self, network: Network, label: str, link: HttpPlan, oauth: OAuthPlan) -> None:
        super().__init__(network, label, link.url, link.headers)
        self._oauth = oauth
        self._issuer = Peer(network, f"the token endpoint of {label}", oauth.token_url, {})
        self._token = ""
        self._renew_at = 0.0
        self._renewal = asyncio.Lock()

    async def request(self, *args: Any, **kwargs: Any) -> aiohttp.ClientResponse:
        response = await super().request(*args, **kwargs)
        if response.status == 401:
            # Revoked early. This call fails, since none is ever repeated; the next gets a new token.
            self._renew_at = 0.0
        return response

    async def _authorize(self, headers: CIMultiDict[str]) -> None:
        await super()._authorize(headers)
        async with self._renewal:
            if time.monotonic() >= self._renew_at:
                await self._renew()
        headers["Authorization"] = self.network.secrets.header("Authorization", f"Bearer {self._token}")

    async def _renew(self) -> None:
        asked_at = time.monotonic()
        status, body = await self._ask_issuer(in_form=False)
        if status in (400, 401):
            # Every issuer should take HTTP Basic, but some take the client's secret only in the form.
            status, body = await self._ask_issuer(in_form=True)
        try:
            token = msgspec.json.decode(body, type=_Token, strict=False)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            token = _Token()
        if status != 200 or not token.access_token:
            detail = clip(printable(token.error or ""), 100) or "no access_token"
            fault = Unreachable(f"{self._issuer.label} answered HTTP {status} ({detail})")
            fault.is_credential_refused = status in (400, 401)
            raise fault
        self.network.secrets.remember(token.access_token)
        life = _ASSUMED_LIFE if token.expires_in is None else token.expires_in
        self._token, self._renew_at = token.access_token, asked_at + life * _RENEW_AT

    async def _ask_issuer(self, *, in_form: bool) -> tuple[int, bytes]:
        oauth = self._oauth
        secret = self.network.secrets.read(oauth.client_secret)
        headers = CIMultiDict({"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"})
        asked = {"scope": " ".join(oauth.scopes), "resource": oauth.resource, "audience": oauth.audience}
        form = {"grant_type": "client_credentials"} | {name: value for name, value in asked.items() if value}
        if in_form:
            form |= {"client_id": oauth.client_id, "client_secret": secret}
        else:
            pair = f"{quote_plus(oauth.client_id)}:{quote_plus(secret)}"
            headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        try:
            async with await self._issuer.request("POST", headers, urlencode(form).encode()) as response:
                if response.status != 200:
                    return response.status, await self._issuer.error_body(response)
                with self.network.buffers.lease() as lease:
                    return response.status, await lease.read(response.content, response.content_length)
        except aiohttp.ClientError as error:
            raise Unreachable(str(self._issuer.lost(error))) from error
        except Fault as fault:
            raise Unreachable(str(fault)) from fault
