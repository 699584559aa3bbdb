"""Follows each live gateway's state, by long poll."""

import asyncio
import logging
from collections.abc import Callable

import aiohttp
import msgspec
from yarl import URL

from curfew.api.wire.state import KEY_HEADER, GatewayState
from curfew.controller.observe.world import Entry
from curfew.controller.pod.annotations import STATE_PORT

log = logging.getLogger(__name__)

# Long, so that thousands of quiet runs cost next to nothing.
_WAIT_SECONDS = 300
_TIMEOUT = aiohttp.ClientTimeout(total=_WAIT_SECONDS + 15, sock_connect=5)
_MAX_STATE_BYTES = 2 * 1024 * 1024
# A busy gateway's state changes with every call, and only the latest matters.
_LEAST_PAUSE, _POLLS_PER_SECOND = 0.1, 300
# A NetworkPolicy may block the port for good.
_FIRST_RETRY, _LAST_RETRY = 0.2, 120.0

_decode = msgspec.json.Decoder(GatewayState).decode


def gateway_session() -> aiohttp.ClientSession:
    """What answers on a pod's address is not trusted with cookies, or to be unpacked."""
    connector = aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar(), auto_decompress=False)


class GatewayListener:
    def __init__(self, session: aiohttp.ClientSession, heard: Callable[[Entry, GatewayState], None]) -> None:
        self._session = session
        self._heard = heard
        self._following: dict[Entry, tuple[object, asyncio.Task[None]]] = {}
        self._next_poll = 0.0

    def update(self, entry: Entry) -> None:
        """Start, restart or end the polling of a run's gateway, as its pod calls for."""
        pod, run = entry.pod, entry.run
        wanted = None
        if pod and pod.ip and pod.gateway.running_since and not pod.is_over and run and not run.status.phase.is_final:
            # A change in any of these is worth asking again at once.
            wanted = (pod.uid, pod.ip, pod.gateway.restarts, pod.gateway.started, pod.unready_since)
        current, task = self._following.get(entry, (None, None))
        if wanted == current:
            return
        if task:
            task.cancel()
            del self._following[entry]
        if wanted:
            assert pod
            headers = {KEY_HEADER: pod.limits.state_key} if pod.limits else {}
            self._following[entry] = wanted, asyncio.create_task(self._follow(entry, wanted[0], wanted[1], headers))

    async def _follow(self, entry: Entry, pod_uid: str, ip: str, headers: dict[str, str]) -> None:
        url = URL.build(scheme="http", host=ip, port=STATE_PORT, path="/state")
        query, retry = dict[str, int](), _FIRST_RETRY
        while True:
            try:
                state = await self._poll(url.with_query(query), headers)
                if state.pod_uid != pod_uid:
                    raise ValueError("another pod has the address now")
            except (aiohttp.ClientError, TimeoutError, ValueError) as error:
                log.debug("%s/%s: no state from the gateway: %r", entry.namespace, entry.name, error)
                await asyncio.sleep(retry)
                query, retry = {}, min(retry * 2, _LAST_RETRY)
                continue
            self._heard(entry, state)
            if state.final:
                return
            query, retry = {"after": state.version, "wait": _WAIT_SECONDS}, _FIRST_RETRY
            # A gateway that has closed is about to exit, and only a poll that waits gets its last counts.
            await asyncio.sleep(_LEAST_PAUSE / 10 if state.closed_at else self._pause())

    async def _poll(self, url: URL, headers: dict[str, str]) -> GatewayState:
        async with self._session.get(url, headers=headers, timeout=_TIMEOUT, allow_redirects=False) as response:
            response.raise_for_status()
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > _MAX_STATE_BYTES:
                    raise ValueError("the state is too large")
            return _decode(body)

    def _pause(self) -> float:
        now = asyncio.get_running_loop().time()
        self._next_poll = max(self._next_poll, now) + 1 / _POLLS_PER_SECOND
        return max(self._next_poll - now, _LEAST_PAUSE)
