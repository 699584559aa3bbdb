"""The way to a cluster's archive. It listens on its pod's loopback, so the right to forward a port is the way in.

Who lacks that right may still ask about one namespace, at the `door`.
"""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException

import aiohttp

from curfew.archive import ArchiveError, NoArchive, NotAReader
from curfew.kube import PODS, ApiError, Kube, KubeError, connect
from curfew.kube.forwarding import relay
from curfew.reports.wording import shown

# As the chart has them.
_LABELS = "app.kubernetes.io/name=curfew-archive"
_DOOR = "curfew-archive-door-0"
_PORT = 8080
MEMBER, AUDIENCE = "curfew-archive-member", "curfew-archive"
_TOKEN_SECONDS = 600

_SILENCE_SECONDS = 300

_log = logging.getLogger(__name__)


@asynccontextmanager
async def forwarded(context: str | None, namespace: str, port: int = 0) -> AsyncIterator[str]:
    """A URL on this machine's loopback. Each connection finds the pod anew, so the URL outlives a restart."""
    try:
        async with connect(context) as kube:
            await (await archive_tunnel(kube, namespace)).close()
            connections: set[asyncio.Task[None]] = set()

            def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
                connections.add(task := asyncio.create_task(_pass_on(kube, namespace, reader, writer)))
                task.add_done_callback(connections.discard)

            with closing(await asyncio.start_server(accept, "127.0.0.1", port)) as server:
                try:
                    yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
                finally:
                    for task in connections:
                        task.cancel()
                    await asyncio.gather(*connections, return_exceptions=True)
    except KubeError as error:
        raise ArchiveError(str(error)) from error


async def _pass_on(kube: Kube, namespace: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(ConnectionError):
        try:
            async with await archive_tunnel(kube, namespace) as tunnel:
                await relay(tunnel, reader, writer)
        except (ArchiveError, KubeError) as error:
            _log.warning("%s", error)


async def post(
    tunnel: aiohttp.ClientWebSocketResponse, path: str, body: bytes, token: str | None = None
) -> tuple[int, bytes]:
    """One request, after which the tunnel is closed. It opens no port, which others could use meanwhile."""
    near, far = socket.socketpair()

    def exchange() -> tuple[int, bytes]:
        with closing(HTTPConnection("localhost")) as connection:
            connection.sock = near
            near.settimeout(_SILENCE_SECONDS)
            connection.request("POST", path, body, {"Authorization": f"Bearer {token}"} if token else {})
            response = connection.getresponse()
            return response.status, response.read()

    async def pass_on() -> None:
        with closing(writer), suppress(ConnectionError):
            await relay(tunnel, reader, writer)

    async with tunnel:
        reader, writer = await asyncio.open_connection(sock=far)
        passing = asyncio.create_task(pass_on())
        try:
            return await asyncio.to_thread(exchange)
        except (OSError, HTTPException) as error:
            raise ArchiveError(f"the archive did not answer: {shown(str(error))}") from error
        finally:
            passing.cancel()


async def post_as_member(
    kube: Kube, archive_namespace: str, namespace: str, path: str, body: bytes
) -> tuple[int, bytes]:
    try:
        token = await kube.token(namespace, MEMBER, AUDIENCE, _TOKEN_SECONDS)
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            raise NoArchive(
                f"the archive knows a namespace's members by an account that {shown(namespace)} lacks; ask an admin "
                f"to run: kubectl create serviceaccount {MEMBER} -n {shown(namespace)}"
            ) from error
        if error.status == HTTPStatus.FORBIDDEN:
            raise NoArchive(
                f"you may not read the archive of namespace {shown(namespace)}. Name yours with -n, or ask for the "
                f"role {MEMBER} there. To read all namespaces, ask for the role curfew-archive-reader"
            ) from error
        raise
    try:
        tunnel = await kube.tunnel(archive_namespace, _DOOR, _PORT)
    except ApiError as error:
        raise ArchiveError(
            f"cannot reach the pod {_DOOR} in namespace {shown(archive_namespace)}: {error}. It needs the chart's "
            "archive.members.enabled; or give --archive-namespace"
        ) from error
    return await post(tunnel, path, body, token)


async def archive_tunnel(kube: Kube, namespace: str) -> aiohttp.ClientWebSocketResponse:
    where = f"in namespace {shown(namespace)}"
    try:
        pods = [pod async for pod in kube.list(PODS, namespace, _LABELS)]
        if not pods:
            raise NoArchive(
                f"there is no archive {where}. Install the chart with --set archive.enabled=true, "
                "or give --archive-namespace or --database."
            )
        for pod in pods:
            if any(status["ready"] for status in pod["status"].get("containerStatuses", ())):
                return await kube.tunnel(namespace, pod["metadata"]["name"], _PORT)
    except ApiError as error:
        if error.status == HTTPStatus.FORBIDDEN:
            raise NotAReader(f"you may not read the archive {where}; ask for the role curfew-archive-reader") from error
        raise
    raise ArchiveError(f"the archive {where} is not ready; see `kubectl describe pod -n {namespace} -l {_LABELS}`")
