"""Credentials that expire: how a token service is asked for one, and how long its answer is used."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

import aiohttp
import msgspec
from multidict import CIMultiDict

from curfew.api.wire.base import encode
from curfew.api.wire.plan import Value
from curfew.gateway.faults import Fault, Unreachable
from curfew.gateway.network import Network, Peer
from curfew.rules.call.credentials import complaint_in

T = TypeVar("T")
# Gives a credential and the seconds that it is good for. Raises Fault.
Fetch = Callable[[], Awaitable[tuple[T, float]]]

# Parts of a credential's life. The first leaves time to sit out an outage, the second for a request's way.
_RENEW_AT, _USE_UNTIL = 0.8, 0.95
_RETRY_AFTER = 10.0
_FETCH_TIMEOUT = 20.0
_ASSUMED_LIFE = 3600.0


class NoToken(Unreachable):
    """A request was not sent, for want of a credential."""


class Renewed(Generic[T]):
    """A credential that is fetched when a call needs it, by one call at a time."""

    _value: T

    def __init__(self, label: str, fetch: Fetch[T]) -> None:
        self._label, self._fetch, self._renewal = label, fetch, asyncio.Lock()
        self._renew_at = self._use_until = self._tried_at = -math.inf
        self._fault: NoToken | None = None

    async def get(self) -> T:
        """Raises NoToken."""
        now = time.monotonic()
        if now < (self._use_until if self._renewal.locked() else self._renew_at):
            return self._value
        async with self._renewal:
            # Calls that have waited for one attempt share its outcome.
            if self._tried_at < now:
                await self._renew()
        if self._fault and time.monotonic() >= self._use_until:
            raise self._fault
        return self._value

    def forget(self) -> None:
        """For one that was revoked early. The call that learned so fails, since none is ever repeated."""
        self._renew_at = self._use_until = -math.inf

    async def _renew(self) -> None:
        asked_at = time.monotonic()
        try:
            async with asyncio.timeout(_FETCH_TIMEOUT):
                self._value, life = await self._fetch()
        except TimeoutError:
            self._fault = NoToken(f"{self._label} did not answer within {_FETCH_TIMEOUT:g}s")
        except Fault as fault:
            self._fault = NoToken(str(fault))
            self._fault.is_credential_refused = fault.is_credential_refused
        else:
            self._fault, self._renew_at, self._use_until = (
                None,
                asked_at + life * _RENEW_AT,
                asked_at + life * _USE_UNTIL,
            )
        self._tried_at = time.monotonic()
        if self._fault:
            self._renew_at = min(self._tried_at + _RETRY_AFTER, self._use_until)


class _AccessToken(msgspec.Struct):
    access_token: str
    expires_in: float | None = None


class TokenService(Peer):
    """Its methods raise Fault."""

    def __init__(self, network: Network, user: str, url: str, *, is_direct: bool = False) -> None:
        super().__init__(network, service_label(user), url, {}, is_direct=is_direct)

    async def post_form(self, form: Mapping[str, str], headers: Mapping[str, str] = {}) -> bytes:
        media = {"Content-Type": "application/x-www-form-urlencoded"}
        return await self.ask("POST", {**media, **headers}, urlencode(form).encode())

    async def post_json(self, document: object, headers: Mapping[str, str]) -> bytes:
        return await self.ask("POST", {"Content-Type": "application/json", **headers}, encode(document))

    async def ask(self, method: str, headers: Mapping[str, str], body: bytes | None = None) -> bytes:
        try:
            async with await self.request(method, CIMultiDict(headers), body) as response:
                if response.status == 200:
                    with self.network.buffers.lease() as lease:
                        return await lease.read(response.content, response.content_length)
                complaint = self.redact(complaint_in(await self.error_body(response)))
        except aiohttp.ClientError as error:
            raise self.lost(error) from error
        fault = Fault(f"{self.label} answered HTTP {response.status}" + (f" ({complaint})" if complaint else ""))
        fault.is_credential_refused = response.status in (400, 401, 403)
        raise fault

    def decode(self, body: bytes, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(body, type=shape, strict=False)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise self.no_credential() from error

    def access_token(self, body: bytes) -> tuple[str, float]:
        token = self.decode(body, _AccessToken)
        return self.kept(token.access_token), _ASSUMED_LIFE if token.expires_in is None else token.expires_in

    def kept(self, secret: str) -> str:
        """A part of a credential, which is redacted from now on."""
        if not secret:
            raise self.no_credential()
        self.network.secrets.remember(secret)
        return self.network.secrets.header("Authorization", secret)

    def no_credential(self) -> Fault:
        return Fault(f"{self.label} answered HTTP 200, but with no credential")


class BearerPeer(Peer):
    """A server that takes a token from a token service."""

    def __init__(self, network: Network, label: str, url: str, headers: Mapping[str, Value], fetch: Fetch[str]) -> None:
        super().__init__(network, label, url, headers)
        self._token = Renewed(service_label(label), fetch)

    async def request(self, *args: Any, **kwargs: Any) -> aiohttp.ClientResponse:
        response = await super().request(*args, **kwargs)
        if response.status == 401:
            self._token.forget()
        return response

    async def _authorize(self, headers: CIMultiDict[str]) -> None:
        await super()._authorize(headers)
        headers["Authorization"] = f"Bearer {await self._token.get()}"


def service_label(user: str) -> str:
    return f"the token endpoint of {user}"


def seconds_until(expiry: datetime) -> float:
    return (expiry.replace(tzinfo=expiry.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
