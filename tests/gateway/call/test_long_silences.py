"""Minutes pass here in moments: the gateway runs in this process, on a loop whose clock the test moves."""

import asyncio

from tests.support.client import ending_of, has, text_of
from tests.support.inline import FastLoop, inline_gateway
from tests.support.puppet import Puppet


def test_no_librarys_default_timeout_fires_before_the_tools_own(tmp_path):
    async def scenario(server, agent, loop):
        slow = agent.call("slow")
        request = await server.next()
        hung = agent.call("hung")
        await server.next()
        await loop.skip(6 * 60)
        request.answer("worth the wait")
        assert text_of(await slow) == "worth the wait"
        # The agent's own read timeout, 5 minutes in most clients, is kept from firing too.
        assert slow.body.count(b": keep-alive") >= 10

        await loop.skip(5 * 60)
        assert has(ending_of(await hung), clock="Total")

    async def main():
        loop = asyncio.get_running_loop()
        async with Puppet() as server:
            spec = {"budget": {"timeout": "1h"}, "toolServers": [server.entry(timeout="10m")]}
            async with inline_gateway(tmp_path, loop.time, **spec) as (_, agent):
                await scenario(server, agent, loop)

    with asyncio.Runner(loop_factory=FastLoop) as runner:
        runner.run(main())
