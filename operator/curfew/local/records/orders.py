"""How `curfew stop`, `extend` and `approve` reach a live run: one line each way, on a socket in its record.

An agent with namespaces cannot see that socket. Without them, the run refuses a process that descends from any run.
"""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, chdir, suppress
from typing import Any

import msgspec

from curfew.api.wire.answers import Answers
from curfew.api.wire.base import Wire, encode
from curfew.local import linux
from curfew.local.records.record import RunRecord
from curfew.local.records.store import Store

_SOCKET = "orders"
_PATIENCE = 60
_FROM_WITHIN = "a run's own processes cannot give orders; use another terminal"


class OrderRefused(Exception):
    """The text says why."""


class RunHasEnded(OrderRefused):
    def __init__(self) -> None:
        super().__init__("it has ended, and an ended run stays ended")


class LocalOrder(Wire, kw_only=True):
    # Why.
    stop: str | None = None
    # What to add to the budget, as a manifest has it.
    extend: dict[str, Any] = {}
    exceeds_template: bool = False
    answers: Answers | None = None


class OrderAnswer(Wire, kw_only=True):
    refusal: str | None = None
    # In force.
    budget: dict[str, Any] = {}


def live_run(store: Store, name_or_uid: str) -> RunRecord:
    """Raises OrderRefused."""
    unfinished = store.settle().unfinished()
    live = [record for record in unfinished if record.is_called(name_or_uid)]
    if "CURFEW_RUN" in os.environ and (not live or live[0].name == os.environ["CURFEW_RUN"]):
        raise OrderRefused(_FROM_WITHIN)
    if len(live) > 1:
        raise OrderRefused(f"several live runs have that name; give one's UID: {', '.join(one.uid for one in live)}")
    if live:
        return live[0]
    if store.find(name_or_uid):
        raise RunHasEnded
    raise OrderRefused("there is no such local run; `curfew list --local` shows them")


def give(record: RunRecord, order: LocalOrder) -> OrderAnswer:
    """Raises OrderRefused."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_PATIENCE)
            with chdir(record.live_folder):  # A socket's path may have only about 100 bytes.
                connection.connect(_SOCKET)
            connection.sendall(encode(order) + b"\n")
            answer = msgspec.json.decode(connection.makefile("rb").readline(), type=OrderAnswer)
    except TimeoutError as error:
        raise OrderRefused(f"it did not answer within {_PATIENCE} s. Is its `curfew run` suspended?") from error
    except (OSError, msgspec.DecodeError) as error:
        raise OrderRefused("it is ending") from error
    if answer.refusal:
        raise OrderRefused(answer.refusal)
    return answer


@asynccontextmanager
async def taking_orders(record: RunRecord, obey: Callable[[LocalOrder], Awaitable[OrderAnswer]]) -> AsyncIterator[None]:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        is_within = Store(record.root).run_around(linux.peer(writer.get_extra_info("socket")))
        with suppress(OSError, ValueError, asyncio.CancelledError):
            order = msgspec.json.decode(await reader.readline(), type=LocalOrder)
            writer.write(encode(OrderAnswer(refusal=_FROM_WITHIN) if is_within else await obey(order)) + b"\n")
        writer.close()

    listener = socket.socket(socket.AF_UNIX)
    with chdir(record.live_folder):
        listener.bind(_SOCKET)
    server = await asyncio.start_unix_server(answer, sock=listener)
    try:
        yield
    finally:
        server.close()
