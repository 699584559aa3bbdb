"""In a fenced pod: the gateway's way to the relay, and its proof that the pod has no other."""

import asyncio
import socket
from contextlib import suppress
from dataclasses import dataclass, field

import aiohttp
from yarl import URL

from curfew import tunnels
from curfew.api.wire.tickets import PING, PUBLIC_ONLY_HEADER
from curfew.timeouts import within
from curfew.tunnels import NoRoute

# Some networks leave a new pod open for its first seconds.
PROOF_TIMEOUT = 60.0
# Longer than it takes to send a lost first packet again.
_CONNECT_TIMEOUT = 2.0
# The Service may still list a replica that is lost.
_TRIES = 8
_OPEN = (
    "the pod can reach more than the relay's one port, so the agent is not started: "
    "the cluster enforces no NetworkPolicy, or another policy adds to Curfew's"
)


@dataclass(frozen=True)
class RelayLink:
    url: URL
    probe: URL
    ticket: str = field(repr=False)

    @property
    def as_a_proxy(self) -> URL:
        return self.url.with_user("gateway").with_password(self.ticket)

    async def dial(self, url: URL, *, must_be_public: bool) -> socket.socket:
        """Raises NoRoute."""
        headers = {"Proxy-Authorization": aiohttp.encode_basic_auth("gateway", self.ticket)}
        headers |= {PUBLIC_ONLY_HEADER: "true"} if must_be_public else {}
        for _ in range(_TRIES):
            if connection := await _try(self.url):
                return await tunnels.ask_for_a_tunnel(connection, url, headers)
            await asyncio.sleep(0.05)
        raise NoRoute("the relay does not answer")

    async def doubt_of_the_fence(self) -> str | None:
        """None once the relay's port answers while its other port, at the same address, does not."""
        doubt = "the fence cannot be proven, since the relay does not answer"
        with suppress(TimeoutError):
            async with asyncio.timeout(PROOF_TIMEOUT):
                while found := await self._observe():
                    doubt = found
                    await asyncio.sleep(0.5)
                return None
        return doubt

    async def _observe(self) -> str | None:
        try:
            await self._ping()
            reached = [one for one in await asyncio.gather(*(_try(self.probe) for _ in range(_TRIES))) if one]
            for connection in reached:
                connection.close()
            # A relay that has just gone would look like a fence.
            await self._ping()
        except NoRoute as error:
            return f"the fence cannot be proven, since {error}; look at the relay's pods"
        if reached:
            return _OPEN
        return None

    async def _ping(self) -> None:
        (await self.dial(URL(f"https://{PING}"), must_be_public=True)).close()


async def _try(url: URL) -> socket.socket | None:
    with suppress(NoRoute, TimeoutError):
        return await within(_CONNECT_TIMEOUT, tunnels.connect(url))
    return None
