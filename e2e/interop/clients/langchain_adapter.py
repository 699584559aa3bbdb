from contextlib import asynccontextmanager
from datetime import timedelta

from driver import drive
from langchain_mcp_adapters.callbacks import Callbacks
from langchain_mcp_adapters.client import MultiServerMCPClient


@asynccontextmanager
async def connect(url, timeout, on_progress):
    session = {"read_timeout_seconds": timedelta(seconds=timeout)}
    server = {"transport": "streamable_http", "url": url, "session_kwargs": session}
    client = MultiServerMCPClient({"server": server}, callbacks=Callbacks(on_progress=on_progress))
    tools = {tool.name: tool for tool in await client.get_tools()}

    async def call(tool, arguments):
        return (await tools[tool].ainvoke(arguments))[0]["text"]

    yield call


drive(connect)
