"""What all calls to one MCP server share."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from curfew.gateway.call import Calls
from curfew.gateway.faults import Fault
from curfew.gateway.mcp.catalog import Catalog
from curfew.gateway.mcp.jsonrpc import Message, RequestId
from curfew.gateway.mcp.reply import Reply
from curfew.gateway.mcp.upstreams.base import HttpRefusal, Upstream
from curfew.rules.run.entries import Listed
from curfew.rules.run.run_state import Cut

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class Server:
    name: str
    label: str
    calls: Calls
    upstream: Upstream
    catalog: Catalog
    # The agent's requests that have no answer yet, by session and id: how to give each up, with a reason.
    requests: dict[tuple[str | None, RequestId], list[Callable[[str], None]]] = field(default_factory=dict)
    # The agent's GET streams, and their sessions.
    streams: dict[Reply, str | None] = field(default_factory=dict)

    def learn(self, method: str | None, answer: Message) -> None:
        self.catalog.learn(method, answer)
        if method == "tools/list" and self.calls.plan.agent:
            known = self.calls.run_state.listed_tools.get(self.name, set())
            if new := set(self.catalog.tool_names - known):
                self.calls.recorder.write(Listed(server=self.name, tools=new))

    def stream_of(self, session: str | None) -> Reply | None:
        return next((stream for stream, owner in reversed(self.streams.items()) if session in (None, owner)), None)

    def cut_task(self, task_id: str) -> Cut | None:
        return self.calls.run_state.cut_task(self.name, task_id)

    def send_cancellation(self, delivery: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        return self.calls.send_cancellation(self.logging_failure(delivery))

    async def logging_failure(self, cancellation: Coroutine[Any, Any, None]) -> None:
        try:
            await cancellation
        except Fault as fault:
            logger.warning("a cancellation did not reach %s: %s", self.label, fault)
        except HttpRefusal as refusal:
            logger.warning("%s refused a cancellation with HTTP %d", self.label, refusal.status)
