"""Runs one sub-agent under `curfew run`. As a process of its own, it can end all that its agent leaves behind.

Standard input brings the run, and may then bring a stop. When it closes, the run ends with no grace period.
Standard output takes reports.
"""

import asyncio
import os
import pickle
from base64 import b64decode
from contextlib import suppress
from datetime import UTC, datetime
from typing import BinaryIO

import msgspec

from curfew.api.codes import Reason
from curfew.api.resources.status import RunStatus
from curfew.api.wire.base import encode
from curfew.local import linux
from curfew.local.child_processes import ChildUpdate
from curfew.local.environments import Environments, RunFailure
from curfew.local.records.start import Start
from curfew.local.runner import Runner
from curfew.rules.run.conclusion import finished

_REPORT_INTERVAL = 0.2
_MAX_ORDER_BYTES = 64 * 1024 * 1024


async def _run(orders_pipe: BinaryIO, reports: BinaryIO) -> None:
    def report(status: RunStatus, activity: int = 0) -> None:
        with suppress(BrokenPipeError):
            reports.write(encode(ChildUpdate(activity=activity, status=status.as_json())) + b"\n")

    orders = asyncio.StreamReader(_MAX_ORDER_BYTES)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(orders), orders_pipe)
    prepared, heritage = pickle.loads(b64decode(await orders.readline()))
    try:
        environments = Environments(prepared, heritage.environments.inherited, heritage.environments.renamed)
        runner = Runner(prepared, environments, (), Start(in_namespaces=heritage.in_namespaces), heritage.store)
    except RunFailure as failure:
        return report(finished(RunStatus(), Reason.REJECTED, str(failure), datetime.now(UTC), doubt=None))
    listener = asyncio.create_task(_pass_on_a_stop(orders, runner))
    with open(heritage.outlets.ledger, "wb") as ledger_file:
        running, reported = asyncio.create_task(runner.run(ledger_file)), 0
        while not (await asyncio.wait([running], timeout=_REPORT_INTERVAL))[0]:
            if runner.activity != reported:
                report(runner.status, reported := runner.activity)
    listener.cancel()
    return report(running.result()[0], reported)


async def _pass_on_a_stop(orders: asyncio.StreamReader, runner: Runner) -> None:
    async for line in orders:
        runner.stop(*msgspec.json.decode(line, type=tuple[Reason, str]))
    runner.stop(Reason.PARENT_ENDED, "the process of its parent is gone")
    runner.hurry()


if __name__ == "__main__":
    linux.keep_memory_private()
    with open(os.dup(0), "rb") as own_input, open(os.dup(1), "wb", buffering=0) as own_output:
        # The agent reads nothing, and what it prints must not mix with the root's standard output.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        asyncio.run(_run(own_input, own_output))
