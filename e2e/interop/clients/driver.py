"""Lets a test make calls with one client: an order on each line of stdin, its outcome on a line of stdout.

Sessions stay open until the process is ended, as an agent's would, so that nothing but the client's own
behaviour cancels a call.
"""

import asyncio
import json
import sys


def drive(connect):
    """`connect(url, timeout, on_progress)` is an async context manager for `call(tool, arguments) -> text`."""

    async def carry_out(url, timeout, tool, arguments):
        progress = []

        async def on_progress(*notification):
            progress.append(notification)

        async with connect(url, timeout, on_progress) as call:
            try:
                outcome = {"text": await call(tool, arguments)}
            except Exception as error:
                outcome = {"raised": repr(error)}
            print(json.dumps(outcome | {"progress": len(progress)}), flush=True)
            await asyncio.Future()

    async def main():
        async with asyncio.TaskGroup() as sessions:
            while line := await asyncio.to_thread(sys.stdin.readline):
                sessions.create_task(carry_out(**json.loads(line)))
            sys.exit()

    asyncio.run(main())
