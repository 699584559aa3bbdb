"""A server that takes requests signed with AWS's SigV4. Imported only by runs that have one."""

import asyncio
from collections.abc import Mapping
from typing import Any

import aiohttp
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from multidict import CIMultiDict
from yarl import URL

from curfew.api.wire.plan import AwsPlan, Value
from curfew.gateway.network import Network, Peer

_SERVICE = "bedrock"


class SigningPeer(Peer):
    def __init__(self, network: Network, label: str, url: str, headers: Mapping[str, Value], aws: AwsPlan) -> None:
        super().__init__(network, label, url, headers)
        self._aws = aws

    async def request(
        self,
        method: str,
        headers: CIMultiDict[str],
        body: bytes | None = None,
        *,
        url: URL | None = None,
        **options: Any,
    ) -> aiohttp.ClientResponse:
        aws, secrets = self._aws, self.network.secrets
        # Made here from the Secret, so that botocore never looks for credentials of its own.
        keys = (aws.access_key_id, aws.secret_access_key, aws.session_token)
        credentials = Credentials(*(key and secrets.header("Authorization", key) for key in keys))
        # AWS wants its own headers signed, and the host.
        own = {name: value for name, value in headers.items() if name.lower().startswith("x-amz")}
        request = AWSRequest(method, str(url or self.url), own, body)
        # Hashing a large body would make clocks late.
        await asyncio.to_thread(SigV4Auth(credentials, _SERVICE, aws.region).add_auth, request)
        headers.update(request.headers.items())
        return await super().request(method, headers, body, url=url, **options)
