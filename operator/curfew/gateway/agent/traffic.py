"""Calls as the model traffic shows them: a tool call in an answer begins one, and its result in a request ends it."""

import re
from collections.abc import Collection

from curfew.api.wire.plan import AgentPlan
from curfew.gateway.agent.uses import Use, request_for
from curfew.gateway.call import Calls
from curfew.gateway.mcp.builtin import TOOL_NAMES
from curfew.rules.spec.environment import BUILT_IN_SERVER

# Some calls never get a result, such as one that only carries a structured answer.
MAX_AWAITED = 1024


class Traffic:
    """The observer of a run that has no preset."""

    def __init__(self, agent: AgentPlan, calls: Calls) -> None:
        self._agent, self._calls = agent, calls
        self._uses: dict[str, Use] = {}

    def began(self, call_id: str, name: str, arguments: bytes) -> None:
        if self._calls.closing.is_set() or self._is_served_by_the_gateway(name):
            return
        # Some servers number the calls of each answer from the start.
        if earlier := self._uses.pop(call_id, None):
            earlier.abandon("no result was sent to the model")
        if len(self._uses) >= MAX_AWAITED:
            self._uses.pop(next(iter(self._uses))).abandon("no result was sent to the model")
        request = request_for(self._agent, call_id, name, arguments)
        request.is_observed = True
        self._uses[call_id] = use = Use(self._calls, request)
        use.call.sending()

    def ended(self, call_id: str, result: bytes, is_error: bool) -> None:
        if use := self._uses.pop(call_id, None):
            use.returned(result, is_error=is_error)

    def awaited(self) -> Collection[str]:
        return self._uses

    def _is_served_by_the_gateway(self, name: str) -> bool:
        """Then it is counted as it passes. Frameworks give an MCP tool its own name, or put its server's before it."""
        name = _plain(name)
        for server, tools in (*self._calls.run_state.listed_tools.items(), (BUILT_IN_SERVER, TOOL_NAMES)):
            after_server = re.search(f"(?:^|_){_plain(server)}_+(.+)", name)
            names = (name, after_server[1]) if after_server else (name,)
            if any(_plain(tool) in names for tool in tools):
                return True
        return False


def _plain(name: str) -> str:
    return re.sub("[^A-Za-z0-9]", "_", name)
