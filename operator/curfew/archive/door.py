"""`curfew door`: passes on the questions of those who may read one namespace of the archive.

1. The asker has the API server make a short-lived token of the namespace's member account, for the archive's audience.
   So RBAC in that namespace decides, however the asker logs in, and their own credentials go nowhere.
2. They forward a port to the door, as anyone may, and send the token with their question.
3. The door has the token reviewed, and passes on only a question about the token's namespace.

Every port of the door's pod is open to them, so it must never listen on another.
"""

import asyncio
import logging

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from curfew.api.wire.base import encode
from curfew.archive import ArchiveError
from curfew.archive.port import AUDIENCE, MEMBER, archive_tunnel, post
from curfew.archive.questions import RunsQuestion, UsageQuestion
from curfew.kube import Kube, KubeError, Resource, connect
from curfew.serving import exit_request

_TOKEN_REVIEWS = Resource("authentication.k8s.io/v1", "tokenreviews")
_QUESTIONS: dict[str, type[UsageQuestion | RunsQuestion]] = {"usage": UsageQuestion, "runs": RunsQuestion}
_MAX_QUESTION_BYTES = 64 * 1024
# Each holds its answer in memory until the asker has it.
_ANSWERS_AT_ONCE, _ANSWER_SECONDS = 2, 120
_log = logging.getLogger(__name__)


async def keep_door(archive_namespace: str, listen: tuple[str, int]) -> None:
    """Until SIGTERM."""
    ending = exit_request()
    async with connect() as kube:
        app = web.Application(client_max_size=_MAX_QUESTION_BYTES)
        app.router.add_post("/ask/{what:usage|runs}", _Door(kube, archive_namespace).ask)
        # What aiohttp says of a malformed request quotes its headers.
        (quiet := logging.getLogger(f"{__name__}.http")).addFilter(_is_no_parse_error)
        runner = web.AppRunner(app, access_log=None, logger=quiet, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, *listen).start()
            _log.info("letting members read their namespaces of the archive in %s", archive_namespace)
            await ending.wait()
        finally:
            await runner.cleanup()


def _is_no_parse_error(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


class _Door:
    def __init__(self, kube: Kube, archive_namespace: str) -> None:
        self._kube, self._archive_namespace = kube, archive_namespace
        self._room = asyncio.Semaphore(_ANSWERS_AT_ONCE)

    async def ask(self, request: web.Request) -> web.StreamResponse:
        try:
            question = msgspec.json.decode(await request.read(), type=_QUESTIONS[request.match_info["what"]])
        except (ValueError, RecursionError) as error:
            raise web.HTTPBadRequest(text=f"the question cannot be read: {error}") from error
        namespace = question.namespace
        try:
            if not (namespace and await self._is_member(request.headers.get("Authorization", ""), namespace)):
                raise web.HTTPForbidden(text="the question must name one namespace, and bring that namespace's token")
            async with self._room, asyncio.timeout(_ANSWER_SECONDS):
                # Encoded anew, so that the archive reads what was checked.
                tunnel = await archive_tunnel(self._kube, self._archive_namespace)
                status, answer = await post(tunnel, request.path, encode(question))
                await (response := web.Response(status=status, body=answer)).prepare(request)
                await response.write_eof()
                return response
        except (ArchiveError, KubeError) as error:
            _log.warning("%s", error)
            raise web.HTTPServiceUnavailable(text=str(error)) from error

    async def _is_member(self, authorization: str, namespace: str) -> bool:
        if not (authorization.isascii() and (token := authorization.removeprefix("Bearer "))):
            return False
        review = await self._kube.create(_TOKEN_REVIEWS, "", {"spec": {"token": token, "audiences": [AUDIENCE]}})
        status = review["status"]
        is_valid = status.get("authenticated") and AUDIENCE in status.get("audiences", ())
        return bool(is_valid and status["user"]["username"] == f"system:serviceaccount:{namespace}:{MEMBER}")
