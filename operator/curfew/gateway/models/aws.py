"""A server that takes requests signed with AWS's SigV4, and where the keys come from. Imported only by runs with one.

In a pod botocore only signs. Its own requests would pass neither the relay nor the policies' lists, and it would fall
back on the node's identity.
"""

import asyncio
from datetime import datetime
from functools import partial
from typing import Any
from xml.etree import ElementTree

import aiohttp
import msgspec
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import BotoCoreError, ClientError
from multidict import CIMultiDict
from yarl import URL

from curfew.api.text import clip, printable
from curfew.api.wire.plan import AwsPlan, IdentityPlan, ProviderPlan, SecretKey
from curfew.gateway.faults import Fault
from curfew.gateway.network import Network, Peer
from curfew.gateway.secrets import Secrets
from curfew.gateway.tokens import Renewed, TokenService, seconds_until, service_label
from curfew.rules.call.credentials import is_refusal

_SERVICE = "bedrock"
_LONGEST_SESSION_NAME = 64
_PROFILE = "your AWS profile"
# A profile's keys are read again this often, since a new sign-in may replace them.
_PROFILE_LIFE = 300.0


class _Keys(msgspec.Struct, rename="pascal"):
    access_key_id: str
    secret_access_key: str
    token: str
    expiration: datetime


class SigningPeer(Peer):
    def __init__(self, network: Network, label: str, url: str, plan: ProviderPlan, aws: AwsPlan, run: str) -> None:
        """`run` names the role's session, which AWS writes to its own logs."""
        super().__init__(network, label, url, plan.headers)
        self._aws = aws
        self._renewed: Renewed[Credentials] | None = None
        if identity := plan.identity:
            service = TokenService(network, label, identity.token_url, is_direct=identity.is_from_the_node)
            self._renewed = Renewed(service_label(label), partial(_exchange, service, identity, plan.token_file, run))
        elif not aws.access_key_id:
            self._renewed = Renewed(_PROFILE, partial(_from_the_profile, network.secrets))

    async def request(
        self,
        method: str,
        headers: CIMultiDict[str],
        body: bytes | None = None,
        *,
        url: URL | None = None,
        **options: Any,
    ) -> aiohttp.ClientResponse:
        credentials = await self._renewed.get() if self._renewed else self._from_secrets()
        # AWS wants its own headers signed, and the host.
        own = {name: value for name, value in headers.items() if name.lower().startswith("x-amz")}
        request = AWSRequest(method, str(url or self.url), own, body)
        # Hashing a large body would make clocks late.
        await asyncio.to_thread(SigV4Auth(credentials, _SERVICE, self._aws.region).add_auth, request)
        headers.update(request.headers.items())
        response = await super().request(method, headers, body, url=url, **options)
        if self._renewed and is_refusal(response.status, response.headers, b""):
            self._renewed.forget()
        return response

    def _from_secrets(self) -> Credentials:
        keys = (self._aws.access_key_id, self._aws.secret_access_key, self._aws.session_token)
        return Credentials(*(key and self.network.secrets.header("Authorization", key) for key in keys))


async def _exchange(
    service: TokenService, identity: IdentityPlan, token_file: SecretKey, run: str
) -> tuple[Credentials, float]:
    own = service.network.secrets.header("Authorization", token_file)
    if identity.is_from_the_node:
        keys = service.decode(await service.ask("GET", {"Authorization": own}), _Keys)
    else:
        session = {"RoleSessionName": run[:_LONGEST_SESSION_NAME], "WebIdentityToken": own}
        answer = await service.post_form(identity.parameters | session)
        try:
            found = ElementTree.fromstring(answer).iterfind(".//{*}Credentials/*")
            parts = {one.tag.rpartition("}")[2].removeprefix("Session"): (one.text or "").strip() for one in found}
            keys = msgspec.convert(parts, _Keys)
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise service.no_credential() from error
    parts_kept = map(service.kept, (keys.access_key_id, keys.secret_access_key, keys.token))
    return Credentials(*parts_kept), seconds_until(keys.expiration)


async def _from_the_profile(secrets: Secrets) -> tuple[Credentials, float]:
    """On a laptop, whatever the `aws` command would use."""
    try:
        keys = await asyncio.to_thread(_profile_keys)
    except (BotoCoreError, ClientError, OSError, ValueError, EOFError) as error:
        why = clip(printable(secrets.redact_text(str(error))), 300)
        raise Fault(f"{_PROFILE} gives no credentials: {why}") from error
    if not keys:
        raise Fault("AWS has no credentials for you; sign in, or set AWS_PROFILE")
    for key in filter(None, keys):
        secrets.remember(key)
    return Credentials(*(key and secrets.header("Authorization", key) for key in keys)), _PROFILE_LIFE


def _profile_keys() -> tuple[str | None, ...]:
    from botocore.session import Session

    found = Session().get_credentials()
    return tuple(found.get_frozen_credentials()[:3]) if found else ()
