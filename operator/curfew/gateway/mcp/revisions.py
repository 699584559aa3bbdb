"""How MCP's revisions differ, as far as the gateway must care."""

from dataclasses import dataclass

SESSION_HEADER = "Mcp-Session-Id"
REVISION_HEADER = "MCP-Protocol-Version"

REVISION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
SERVER_INFO_KEY = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"
RELATED_TASK_KEY = "io.modelcontextprotocol/related-task"
TASKS_EXTENSION = "io.modelcontextprotocol/tasks"


@dataclass(frozen=True)
class Era:
    revisions: tuple[str, ...]
    # `initialize` opens a session. Without it, each request states its revision and capabilities.
    has_handshake: bool
    # On HTTP, `notifications/cancelled` exists. Without it, closing the stream is the only way.
    notifies_on_http: bool
    # What marks a result as the last word.
    complete: dict[str, str]
    # `tasks/get` carries a finished task's result. Without it, `tasks/result` fetches that.
    task_holds_result: bool
    # A task is `cancelled` once its work has stopped. Without it, as soon as that is asked, even if the work goes on.
    cancelled_means_stopped: bool
    ttl_field: str
    poll_interval_field: str


HANDSHAKE = Era(
    revisions=("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"),
    has_handshake=True,
    notifies_on_http=True,
    complete={},
    task_holds_result=False,
    cancelled_means_stopped=False,
    ttl_field="ttl",
    poll_interval_field="pollInterval",
)
STATELESS = Era(
    revisions=("2026-07-28",),
    has_handshake=False,
    notifies_on_http=False,
    complete={"resultType": "complete"},
    task_holds_result=True,
    cancelled_means_stopped=True,
    ttl_field="ttlMs",
    poll_interval_field="pollIntervalMs",
)


def era_of(revision: str | None) -> Era:
    return STATELESS if revision and revision >= STATELESS.revisions[0] else HANDSHAKE
