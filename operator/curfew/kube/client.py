"""The few requests that Curfew makes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec

from curfew.api.resources.base import API_VERSION
from curfew.kube.errors import ApiError, KubeError
from curfew.kube.forwarding import PROTOCOL
from curfew.kube.login import Login

Json = dict[str, Any]

_PAGE_SIZE = 500
_WATCH_SECONDS = 60
_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=30, connect=10)
_WATCH_TIMEOUT = aiohttp.ClientTimeout(total=_WATCH_SECONDS + 15, connect=10)
_LOG_TIMEOUT = aiohttp.ClientTimeout(connect=10, sock_read=60)
# A log may be silent for long, but so is a connection that has died.
_FOLLOW_TIMEOUT = aiohttp.ClientTimeout(connect=10, sock_read=300)
_MAX_OBJECT_BYTES = 4 * 1024 * 1024
_MAX_THROTTLED_RETRIES = 10
_MAX_RETRY_SECONDS = 10


@dataclass(frozen=True)
class Resource:
    api_version: str
    plural: str

    def path(self, namespace: str | None, *rest: str) -> str:
        root = "apis" if "/" in self.api_version else "api"
        steps = (*(("namespaces", namespace) if namespace else ()), self.plural, *filter(None, rest))
        return f"/{root}/{self.api_version}/" + "/".join(quote(step, safe="") for step in steps)


RUNS = Resource(API_VERSION, "agentruns")
POLICIES = Resource(API_VERSION, "agentrunpolicies")
TEMPLATES = Resource(API_VERSION, "agentruntemplates")
CLUSTER_TEMPLATES = Resource(API_VERSION, "clusteragentruntemplates")
QUOTAS = Resource(API_VERSION, "agentrunquotas")
CLUSTER_QUOTAS = Resource(API_VERSION, "clusteragentrunquotas")
NAMESPACES = Resource("v1", "namespaces")
PODS = Resource("v1", "pods")
CLAIMS = Resource("v1", "persistentvolumeclaims")
SERVICES = Resource("v1", "services")
NETWORK_POLICIES = Resource("networking.k8s.io/v1", "networkpolicies")
EVENTS = Resource("v1", "events")
_ACCOUNTS = Resource("v1", "serviceaccounts")


class Kube:
    """Every method raises KubeError. A namespace of None means all of them."""

    def __init__(self, login: Login, session: aiohttp.ClientSession) -> None:
        self.login = login
        self.namespace = login.namespace
        self._session = session

    async def get(self, resource: Resource, namespace: str, name: str) -> Json | None:
        try:
            return await self._call("GET", resource.path(namespace, name))
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    async def list(self, resource: Resource, namespace: str | None, labels: str = "") -> AsyncIterator[Json]:
        async for page in self._pages(resource, namespace, labels):
            for item in page["items"]:
                yield item

    async def create(self, resource: Resource, namespace: str, body: Json, *, strict: bool = False) -> Json:
        """`strict` refuses unknown fields, which the API server otherwise drops."""
        params = {"fieldValidation": "Strict"} if strict else None
        return await self._call("POST", resource.path(namespace), body, params)

    async def patch(self, resource: Resource, namespace: str, name: str, body: Json, subresource: str = "") -> Json:
        """A JSON merge patch. A `metadata.resourceVersion` or `metadata.uid` in it is a precondition."""
        return await self._call("PATCH", resource.path(namespace, name, subresource), body)

    async def delete(self, resource: Resource, namespace: str, name: str, **preconditions: str) -> Json:
        """The preconditions are `uid` and `resourceVersion`."""
        return await self._call("DELETE", resource.path(namespace, name), {"preconditions": preconditions})

    async def token(self, namespace: str, account: str, audience: str, seconds: int) -> str:
        """A service account's."""
        spec = {"audiences": [audience], "expirationSeconds": seconds}
        answer = await self._call("POST", _ACCOUNTS.path(namespace, account, "token"), {"spec": spec})
        return str(answer["status"]["token"])

    def watch(self, resource: Resource, namespace: str, name: str, since: str) -> AsyncIterator[tuple[str, Json]]:
        """One object's changes after a resourceVersion, as (type, object). Ends within a minute."""
        return self._watch(resource, namespace, fieldSelector=f"metadata.name={name}", resourceVersion=since)

    async def changes(self, resource: Resource, namespace: str | None, labels: str) -> AsyncIterator[tuple[str, Json]]:
        """Every object as ADDED, then LISTED with no object, then each change for as long as the server can tell."""
        async for page in self._pages(resource, namespace, labels):
            since = page["metadata"]["resourceVersion"]
            for item in page["items"]:
                yield "ADDED", item
        yield "LISTED", {}
        while True:
            params = {"labelSelector": labels, "resourceVersion": since, "allowWatchBookmarks": "true"}
            async for change, body in self._watch(resource, namespace, **params):
                since = body["metadata"]["resourceVersion"]
                if change != "BOOKMARK":
                    yield change, body

    async def log(
        self, namespace: str, pod: str, container: str, *, previous: bool = False, follow: bool = False
    ) -> AsyncIterator[bytes]:
        """A container's log so far, or with `follow` until it ends, in chunks that need not end at a line."""
        params = {"container": container, "previous": str(previous).lower(), "follow": str(follow).lower()}
        path, timeout = PODS.path(namespace, pod, "log"), _FOLLOW_TIMEOUT if follow else _LOG_TIMEOUT
        async with self._request("GET", path, params=params, timeout=timeout) as response:
            async for chunk in response.content.iter_any():
                yield chunk

    async def tunnel(self, namespace: str, pod: str, port: int) -> aiohttp.ClientWebSocketResponse:
        """A connection to a port on the pod's own loopback, for `forwarding.relay`. The caller closes it."""
        url = self.login.server + PODS.path(namespace, pod, "portforward")
        try:
            async with asyncio.timeout(_REQUEST_TIMEOUT.total):
                return await self._session.ws_connect(url, params={"ports": port}, protocols=[PROTOCOL])
        except aiohttp.WSServerHandshakeError as error:
            raise ApiError(error.status, b"") from error
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._unreachable(error) from error

    async def _pages(self, resource: Resource, namespace: str | None, labels: str) -> AsyncIterator[Json]:
        params = {"limit": str(_PAGE_SIZE), "labelSelector": labels}
        while True:
            yield (page := await self._call("GET", resource.path(namespace), params=params))
            if not (token := page["metadata"].get("continue")):
                return
            params["continue"] = token

    async def _watch(self, resource: Resource, namespace: str | None, **params: str) -> AsyncIterator[tuple[str, Json]]:
        params |= {"watch": "true", "timeoutSeconds": str(_WATCH_SECONDS)}
        async with self._request("GET", resource.path(namespace), params=params, timeout=_WATCH_TIMEOUT) as response:
            while line := await response.content.readline(max_line_length=_MAX_OBJECT_BYTES):
                event = msgspec.json.decode(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], msgspec.json.encode(event["object"]))
                yield event["type"], event["object"]

    async def _call(
        self, method: str, path: str, body: Json | None = None, params: dict[str, str] | None = None
    ) -> Json:
        headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        data = None if body is None else msgspec.json.encode(body)
        async with self._request(
            method, path, params=params, data=data, headers=headers, timeout=_REQUEST_TIMEOUT
        ) as response:
            answer: Json = msgspec.json.decode(await response.read())
            return answer

    @asynccontextmanager
    async def _request(self, method: str, path: str, **options: Any) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with self._session.request(method, self.login.server + path, **options) as response:
                if not response.ok:
                    raise ApiError(response.status, await response.read())
                yield response
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
            raise self._unreachable(error) from error

    def _unreachable(self, error: Exception) -> KubeError:
        return KubeError(f"cannot reach the cluster at {self.login.server}: {str(error) or 'no answer in time'}")


async def _wait_out_throttling(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """The API server has done nothing with a request that it answers with 429, so even a write is sent again."""
    for _ in range(_MAX_THROTTLED_RETRIES):
        response = await send(request)
        if response.status != HTTPStatus.TOO_MANY_REQUESTS:
            return response
        response.release()
        seconds = response.headers.get("Retry-After", "")
        await asyncio.sleep(min(int(seconds), _MAX_RETRY_SECONDS) if seconds.isdecimal() else 1)
    return await send(request)


@asynccontextmanager
async def connect(context: str | None = None) -> AsyncIterator[Kube]:
    login = Login(context)
    await login.load()
    async with login.session(_wait_out_throttling) as session:
        yield Kube(login, session)
