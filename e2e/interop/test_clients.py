"""Measures what each client supports through the gateway, and holds the docs' table to it."""

import asyncio

from e2e.interop import peers
from e2e.interop.ledger import as_settled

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


async def on_own_timeout(driver, gateway, work):
    await driver.call(gateway.url("tools"), "work", work.arguments, timeout=OWN_TIMEOUT)
    call = await gateway.line(server="tools", tool="work")
    assert await work.was_stopped(within=30)
    if call["outcome"] == "TimedOut":
        return "**does nothing**"
    assert call["reason"] == "AgentCancelled"
    return next(sign for words, sign in SIGNS.items() if words in call["message"])


async def uses_tasks(driver, gateway, server, work):
    work.release()
    outcome = await driver.call(gateway.url(server), "work", work.arguments)
    assert outcome.get("text") == work.result, outcome
    assert (await gateway.line(server=server, tool="work"))["outcome"] == "Completed"
    return "yes" if "taskId" in as_settled(gateway, server=server) else "no"


async def test_the_docs_say_what_each_client_supports(workspace, start_gateway, start_client, check_table):
    sdk, old_tasks, new_tasks = await asyncio.gather(
        workspace.http(peers.PYTHON_2_SERVER, "/sessions/mcp"),
        workspace.http(peers.PYTHON_TASKS),
        workspace.http(peers.FASTMCP_TASKS),
    )
    servers = [
        {"name": "tools", **sdk, "tools": [{"name": "work", "timeout": CURFEW_TIMEOUT}]},
        {"name": "old", **old_tasks},
        {"name": "new", **new_tasks},
    ]
    runs = [(await start_gateway(toolServers=servers), await start_client(client)) for client in CLIENTS]
    greetings = await asyncio.gather(*(driver.call(gateway.url("tools"), "revision", {}) for gateway, driver in runs))

    async def measure(client, run, greeting):
        gateway, driver = run
        return {
            "Client": client,
            "Newest revision": greeting["text"],
            "Gets progress": "yes" if greeting["progress"] else "no",
            "On its own timeout": await on_own_timeout(driver, gateway, workspace.work()),
            "2025-11-25 tasks": await uses_tasks(driver, gateway, "old", workspace.work()),
            "2026 tasks": await uses_tasks(driver, gateway, "new", workspace.work()),
        }

    check_table("clients", await asyncio.gather(*map(measure, CLIENTS, runs, greetings)))
