"""Measures what each client supports through the gateway, and holds the docs' table to it."""

import asyncio

from e2e.interop import peers

CLIENTS = [
    *(peers.PYTHON_1, peers.PYTHON_2, peers.TYPESCRIPT_1, peers.TYPESCRIPT_2),
    *(peers.LANGCHAIN, peers.OPENAI_AGENTS, peers.PYDANTIC_AI),
]
# The client's own timeout, and Curfew's. Some clients apply theirs to the handshake too.
OWN_TIMEOUT, CURFEW_TIMEOUT = 5, "15s"
SIGNS = {
    "cancelled the call": "notifies",
    "closed its connection": "disconnects",
    "ended its MCP session": "disconnects",
}


async def on_own_timeout(driver, gateway, server, work):
    await driver.call(gateway.url(server), "work", work.arguments, timeout=OWN_TIMEOUT)
    call = await gateway.line(server=server, tool="work")
    assert await work.was_stopped(within=30)
    if call["outcome"] == "TimedOut":
        return "**does nothing**"
    assert call["reason"] == "AgentCancelled"
    return next(sign for words, sign in SIGNS.items() if words in call["message"])


async def uses_tasks(driver, gateway, server, work):
    work.release()
    outcome = await driver.call(gateway.url(server), "work", work.arguments)
    assert outcome.get("text") == work.result, outcome
    call = await gateway.line(server=server, tool="work")
    assert call["outcome"] == "Completed"
    return "yes" if "taskId" in call else "no"


async def test_the_docs_say_what_each_client_supports(workspace, start_gateway, start_client, check_table):
    plain, new = await asyncio.gather(
        workspace.http(peers.PYTHON_2_SERVER, "/sessions/mcp"), workspace.http(peers.FASTMCP_TASKS)
    )
    servers = {"plain": plain | {"tools": [{"name": "work", "timeout": CURFEW_TIMEOUT}]}, "new": new}
    # Each client knows the servers by names of its own, which tell its calls apart in the ledger.
    entries = [{"name": f"{name}{n}", **server} for name, server in servers.items() for n in range(len(CLIENTS))]
    # When one of its sessions ends, this server can start no task in the others. So each client has its own.
    for n in range(len(CLIENTS)):
        entries.append({"name": f"old{n}", **await workspace.http(peers.PYTHON_TASKS, instance=f"client{n}")})
    gateway = await start_gateway(toolServers=entries)
    drivers, greetings = [], []
    for n, client in enumerate(CLIENTS):
        drivers.append(await start_client(client))
        greetings.append(await drivers[n].call(gateway.url(f"plain{n}"), "revision", {}))

    async def measure(n):
        return {
            "Client": CLIENTS[n],
            "Newest revision": greetings[n]["text"],
            "Gets progress": "yes" if greetings[n]["progress"] else "no",
            "On its own timeout": await on_own_timeout(drivers[n], gateway, f"plain{n}", workspace.work()),
            "2025-11-25 tasks": await uses_tasks(drivers[n], gateway, f"old{n}", workspace.work()),
            "2026 tasks": await uses_tasks(drivers[n], gateway, f"new{n}", workspace.work()),
        }

    check_table("clients", await asyncio.gather(*map(measure, range(len(CLIENTS)))))
