"""Clients that offer 2026 first, with servers and fellow clients that are older."""

import asyncio

import pytest

from e2e.interop import peers

OLDER_SERVERS = {
    "py1stdio": (peers.PYTHON_1_SERVER, None),
    "py1http": (peers.PYTHON_1_SERVER, "/sessions/mcp"),
    "py1sse": (peers.PYTHON_1_SERVER, "/legacy/sse"),
    "py2sse": (peers.PYTHON_2_SERVER, "/legacy/sse"),
    "ts1stdio": (peers.TYPESCRIPT_1_SERVER, None),
    "ts1http": (peers.TYPESCRIPT_1_SERVER, "/sessions/mcp"),
}


async def works(workspace, driver, url):
    work = workspace.work()
    work.release()
    return (await driver.call(url, "work", work.arguments)).get("text") == work.result


@pytest.mark.parametrize("client", [peers.PYTHON_2, peers.TYPESCRIPT_2], ids=str)
async def test_a_newer_client_falls_back_to_an_older_server(workspace, start_gateway, start_client, client):
    async def entry(name, server, path):
        return {"name": name, **(await workspace.http(server, path) if path else workspace.stdio(server))}

    servers = await asyncio.gather(*(entry(name, *server) for name, server in OLDER_SERVERS.items()))
    driver, gateway = await start_client(client), await start_gateway(toolServers=servers)
    for name in OLDER_SERVERS:
        # The second session finds a stdio server initialized already.
        for _ in range(2):
            assert await works(workspace, driver, gateway.url(name)), name


@pytest.mark.parametrize("server", [peers.PYTHON_2_SERVER, peers.TYPESCRIPT_2_SERVER], ids=str)
async def test_the_first_client_settles_a_stdio_servers_revision(workspace, start_gateway, start_client, server):
    gateway = await start_gateway(toolServers=[{"name": name, **workspace.stdio(server)} for name in ("old", "new")])
    older, newer = await start_client(peers.TYPESCRIPT_1), await start_client(peers.TYPESCRIPT_2)

    for driver in older, newer, older:
        assert await works(workspace, driver, gateway.url("old"))

    assert await works(workspace, newer, gateway.url("new"))
    assert "-32022" in (await older.call(gateway.url("new"), "work", {}))["raised"]
    assert await works(workspace, newer, gateway.url("new"))
