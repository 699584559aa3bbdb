"""The clouds' token services on one port. What they issue opens the mock provider, until it expires.

    async with MockProvider() as mock, TokenServices(mock, verify) as services:
        providers = services.entries()

`verify(token, audience)` is awaited for the subject of a pod's token, and gives None for a bad one.
"""

import asyncio
import itertools
import secrets
import time
from datetime import UTC, datetime, timedelta
from html import escape

from aiohttp import web

from tests.support.provider.bill import DEPLOYMENT, GPT
from tests.support.provider.credentials import REGION, Issued
from tests.support.provider.server import VERTEX_ROOT

ROLE = "arn:aws:iam::111122223333:role/agents"
POOL = "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/ours/providers/cluster"
ACCOUNT = "agents@ours.iam.gserviceaccount.com"
TENANT, CLIENT, ORGANIZATION, RULE = "our-tenant", "our-client", "our-organization", "fdrl_ours"
_CLOUD_PLATFORM = "https://www.googleapis.com/auth/cloud-platform"
# Unlike 127.0.0.1, a proxy applies to it.
_HOST = "127.0.0.2"
_OAUTH = "urn:ietf:params:oauth"
_STS = 'xmlns="https://sts.amazonaws.com/doc/2011-06-15/"'


class TokenServices:
    def __init__(self, provider, verify, subject="system:serviceaccount:default:agents"):
        # The provider honours a credential for `leeway` seconds more than its stated `life`.
        self.life, self.leeway, self.is_down = 3600, 0, False
        # While it is clear, no request is answered.
        self.answers = asyncio.Event()
        self.answers.set()
        # Of each request its path and its fields; and the pods' tokens that were accepted.
        self.asked, self.accepted = [], []
        self._provider, self._verify, self._subject, self._traces = provider, verify, subject, itertools.count()
        provider.federation = self.handle

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self.handle, handler_cancellation=True), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, _HOST, 0).start()
        self.url = f"http://{_HOST}:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *error):
        await self._runner.cleanup()

    def entries(self, *, pod_identity=False, **changes):
        """`spec.modelProviders`, each with no key. A keyword changes the block of that name."""
        google = {"audience": POOL, "tokenURL": f"{self.url}/v1/token", "iamURL": self.url}
        azure = {"tenantID": TENANT, "clientID": CLIENT, "tokenURL": f"{self.url}/{TENANT}/oauth2/v2.0/token"}
        aws = {"tokenURL": f"{self.url}/v1/credentials"} if pod_identity else {"roleARN": ROLE, "tokenURL": self.url}
        anthropic, url = {"organizationID": ORGANIZATION, "federationRuleID": RULE}, self._provider.url
        entries = [
            {"name": "bedrock", "api": "Bedrock", "url": url, "aws": {"region": REGION, **aws}},
            {"name": "gemini", "api": "Gemini", "url": url, "google": google},
            {
                "name": "vertex",
                "api": "Anthropic",
                "url": url + VERTEX_ROOT,
                "google": google | {"serviceAccount": ACCOUNT},
            },
            {"name": "azure", "api": "OpenAI", "url": url, "deployments": {DEPLOYMENT: GPT}, "azure": azure},
            {"name": "anthropic", "api": "Anthropic", "url": url, "anthropic": anthropic},
        ]
        return [one | {key: one[key] | changes[key] for key in changes.keys() & one.keys()} for one in entries]

    async def handle(self, request):
        is_json = request.content_type == "application/json"
        fields = await request.json() if is_json else dict(await request.post())
        self.asked.append((request.path, fields))
        await self.answers.wait()
        if self.is_down:
            return web.Response(status=503, text="upstream connect error")
        if request.path.endswith(":generateAccessToken"):
            return self._impersonate(request, fields)
        return await {
            ("POST", "/", False): self._sts,
            ("GET", "/v1/credentials", False): self._pod_identity,
            ("POST", "/v1/token", False): self._google,
            ("POST", f"/{TENANT}/oauth2/v2.0/token", False): self._entra,
            ("POST", "/v1/oauth/token", True): self._anthropic,
        }[request.method, request.path, is_json](request, fields)

    async def _accepts(self, token, audience):
        if is_good := await self._verify(token, audience) == self._subject:
            self.accepted.append(token)
        return is_good

    def _issue(self, **more):
        token = f"issued-{secrets.token_hex(12)}"
        self._provider.issued[token] = Issued(time.monotonic() + self.life + self.leeway, **more)
        return token

    def _bearer(self, **more):
        return web.json_response({"access_token": self._issue(**more), "token_type": "Bearer", "expires_in": self.life})

    def _aws_keys(self):
        key_id, secret = f"ASIA{secrets.token_hex(8).upper()}", secrets.token_urlsafe(30)
        return {"AccessKeyId": key_id, "SecretAccessKey": secret}, self._issue(key_id=key_id, secret=secret)

    @property
    def _expiry(self):
        """In whole seconds, as the clouds write it, unless a life is too short for that."""
        expiry = datetime.now(UTC) + timedelta(seconds=self.life)
        return expiry.isoformat(timespec="seconds" if self.life > 60 else "milliseconds").replace("+00:00", "Z")

    async def _sts(self, request, fields):
        assert (fields["Action"], fields["Version"]) == ("AssumeRoleWithWebIdentity", "2011-06-15")
        assert "Authorization" not in request.headers and 2 <= len(fields["RoleSessionName"]) <= 64
        if not await self._accepts(token := fields["WebIdentityToken"], "sts.amazonaws.com"):
            return self._sts_error(400, "InvalidIdentityToken", f"Incorrect token audience in {token}")
        if fields["RoleArn"] != ROLE:
            return self._sts_error(403, "AccessDenied", "Not authorized to perform sts:AssumeRoleWithWebIdentity")
        keys, session = self._aws_keys()
        parts = keys | {"SessionToken": session, "Expiration": self._expiry}
        inner = "".join(f"\n  <{name}>{value}</{name}>" for name, value in parts.items())
        result = (
            f"<AssumeRoleWithWebIdentityResult><Credentials>{inner}</Credentials></AssumeRoleWithWebIdentityResult>"
        )
        return web.Response(
            text=f"<AssumeRoleWithWebIdentityResponse {_STS}>{result}</AssumeRoleWithWebIdentityResponse>"
        )

    def _sts_error(self, status, code, message):
        error = f"<Error><Type>Sender</Type><Code>{code}</Code><Message>{escape(message)}</Message></Error>"
        text = f"<ErrorResponse {_STS}>{error}<RequestId>{next(self._traces)}</RequestId></ErrorResponse>"
        return web.Response(status=status, text=text)

    async def _pod_identity(self, request, fields):
        if not await self._accepts(request.headers["Authorization"], "pods.eks.amazonaws.com"):
            return web.Response(
                status=400, text="InvalidTokenException: The token included in the request is invalid\n"
            )
        keys, session = self._aws_keys()
        return web.json_response(keys | {"Token": session, "AccountId": "111122223333", "Expiration": self._expiry})

    async def _google(self, request, fields):
        assert fields["grant_type"] == f"{_OAUTH}:grant-type:token-exchange"
        assert fields["scope"] in (_CLOUD_PLATFORM, "https://www.googleapis.com/auth/iam")
        assert fields["subject_token_type"] == f"{_OAUTH}:token-type:jwt"
        assert fields["requested_token_type"] == f"{_OAUTH}:token-type:access_token"
        if fields["audience"] != POOL:
            return _oauth_error(400, "invalid_target", 'The target service indicated by the "audience" is invalid.')
        if not await self._accepts(fields["subject_token"], POOL):
            return _oauth_error(400, "invalid_grant", "The audience in ID Token does not match the expected audience.")
        return self._bearer()

    def _impersonate(self, request, fields):
        assert request.headers["Authorization"].removeprefix("Bearer ") in self._provider.issued
        assert fields["scope"] == [_CLOUD_PLATFORM]
        if request.path != f"/v1/projects/-/serviceAccounts/{ACCOUNT}:generateAccessToken":
            message = "Permission 'iam.serviceAccounts.getAccessToken' denied on resource"
            return web.json_response(
                {"error": {"code": 403, "message": message, "status": "PERMISSION_DENIED"}}, status=403
            )
        return web.json_response({"accessToken": self._issue(account=ACCOUNT), "expireTime": self._expiry})

    async def _entra(self, request, fields):
        assert fields["grant_type"] == "client_credentials"
        assert fields["client_assertion_type"] == f"{_OAUTH}:client-assertion-type:jwt-bearer"
        assert fields["scope"] == "https://cognitiveservices.azure.com/.default"
        trace = f"\r\nTrace ID: {next(self._traces)}"
        if fields["client_id"] != CLIENT:
            return _oauth_error(400, "unauthorized_client", f"AADSTS700016: Application was not found.{trace}")
        if not await self._accepts(fields["client_assertion"], "api://AzureADTokenExchange"):
            return _oauth_error(401, "invalid_client", f"AADSTS700212: No matching federated identity record.{trace}")
        return self._bearer()

    async def _anthropic(self, request, fields):
        assert fields["grant_type"] == f"{_OAUTH}:grant-type:jwt-bearer"
        assert request.headers["anthropic-beta"] == "oauth-2025-04-20,oidc-federation-2026-04-01"
        is_ours = (fields["organization_id"], fields["federation_rule_id"]) == (ORGANIZATION, RULE)
        if not (is_ours and await self._accepts(fields["assertion"], "https://api.anthropic.com")):
            return _oauth_error(401, "invalid_grant", "No federation rule matches the assertion")
        return self._bearer(beta="oauth-2025-04-20")


def _oauth_error(status, error, description):
    return web.json_response({"error": error, "error_description": description}, status=status)
