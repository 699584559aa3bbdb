import pytest

from tests.support.client import Client
from tests.support.puppet import Puppet


@pytest.fixture
async def server():
    async with Puppet() as puppet:
        yield puppet


@pytest.fixture
async def connect():
    clients = []

    async def open_client(url, revision="2025-11-25"):
        clients.append(Client(url, revision))
        return await clients[-1].open()

    yield open_client
    for client in clients:
        await client.close()


@pytest.fixture
def run(server, start_gateway, connect):
    """`gateway, agent = await run(timeout="1s")`: the puppet behind a gateway. Keywords go to its entry."""

    async def start(*, revision="2025-11-25", budget=None, secrets=None, env=None, **entry):
        spec = {"toolServers": [server.entry(**entry)], "budget": budget or {}}
        gateway = await start_gateway(**spec, secrets=secrets, env=env)
        return gateway, await connect(gateway.url(), revision)

    return start
