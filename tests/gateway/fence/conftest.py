import ssl
from contextlib import AsyncExitStack

import aiohttp
import pytest
from yarl import URL

from tests.support.sites import AUTHORITY, Site
from tests.support.waiting import until

TOKEN = "ghp_0123456789abcdefghij"


@pytest.fixture
async def stack():
    async with AsyncExitStack() as made:
        yield made


@pytest.fixture
async def site(stack):
    return await stack.enter_async_context(Site().serving())


class Fenced:
    """A gateway, and a client that uses it as an agent does."""

    def __init__(self, gateway, session):
        self.gateway, self.session, self.ledger = gateway, session, gateway.ledger

    async def ask(self, url, method="GET", **options):
        async with self.session.request(method, URL(url, encoded=True), allow_redirects=False, **options) as answer:
            return answer.status, await answer.text()

    async def endings(self, count):
        await until(lambda: len(self.ledger(event="call.ended")) >= count, "the calls to end")
        return [
            (one["outcome"], one.get("reason"), one["work"], one["sideEffect"])
            for one in self.ledger(event="call.ended")
        ]


@pytest.fixture
def fenced(start_gateway, stack, tmp_path):
    async def start(*entries, options=(), **spec):
        AUTHORITY.cert_pem.write_to_path(tmp_path / "sites.pem")
        gateway = await start_gateway(
            network={"allow": [{"url": one} if isinstance(one, str) else one for one in entries]},
            options=[f"--ca-bundle={tmp_path / 'sites.pem'}", *options],
            secrets={"github/token": TOKEN},
            **spec,
        )
        trust = ssl.create_default_context(cafile=gateway.folder / "ca.pem")
        trust.verify_flags |= ssl.VERIFY_X509_STRICT
        connector = aiohttp.TCPConnector(ssl=trust, limit=0)
        session = aiohttp.ClientSession(connector=connector, proxy=f"http://{gateway.proxy_address}")
        return Fenced(gateway, await stack.enter_async_context(session))

    return start
