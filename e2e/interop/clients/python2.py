from contextlib import asynccontextmanager

from driver import drive
from mcp import Client


@asynccontextmanager
async def connect(url, timeout, on_progress):
    async with Client(url) as client:

        async def call(tool, arguments):
            return (await client.call_tool(tool, arguments, timeout, on_progress)).content[0].text

        yield call


drive(connect)
