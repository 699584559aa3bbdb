"""The agent of orders.yaml. A script stands in for a model, and prints what a model would read."""

import asyncio
import os

from mcp import Client


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    print(f"> {tool}\n{result.content[0].text}\n", flush=True)


async def main():
    async with Client(os.environ["CURFEW_MCP_SHOP_URL"], mode="legacy") as shop:
        await shop.list_tools()
        # The order is written, and then the mailer hangs. The tool says so, and the retry is refused.
        await call(shop, "create_order", order_ref="A-1", mail_seconds=60)
        await call(shop, "create_order", order_ref="A-1", mail_seconds=60)
        await call(shop, "get_order", order_ref="A-1")
        # Billing hangs before the write. Nobody knows what happened until get_order has looked.
        await call(shop, "create_order", order_ref="B-2", billing_seconds=60)
        await call(shop, "get_order", order_ref="B-2")
        await call(shop, "create_order", order_ref="B-2")
    async with Client(os.environ["CURFEW_MCP_CURFEW_URL"]) as curfew:
        await call(curfew, "report_result", achieved=True, summary="Both orders exist, once each.")


asyncio.run(main())
