"""What the agent is told: only URLs, so that it needs no library."""

import json
from collections.abc import Mapping
from datetime import UTC

from curfew.api.wire.orders import LAUNCH_FILE
from curfew.api.wire.plan import Plan, ProviderPlan
from curfew.rules.dialects import dialect_of

BUILT_IN_SERVER = "curfew"
PLACEHOLDER_KEY = "curfew-holds-the-key"
# Before the name of a base URL that Curfew has replaced. It holds the old value, so that a preset can tell of it.
REPLACED_PREFIX = "CURFEW_REPLACED_"
NO_PROXY_VARIABLES = ("NO_PROXY", "no_proxy")
# Clients need these to start at all, but they say nothing of the gateway, so the agent's own values win.
DEFAULTED_VARIABLES = frozenset(
    {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION", "AWS_DEFAULT_REGION", "OPENAI_API_VERSION"}
)


def mcp_path(server: str) -> str:
    return f"/mcp/{server}"


def model_path(provider: ProviderPlan) -> str:
    """The base that the API's SDK expects."""
    return f"/models/{provider.name}{dialect_of(provider).base}"


def sdk_variables(plan: Plan, origin: str) -> dict[str, str]:
    """What each API's own SDK reads for its base URL and its key. The first provider of an API gets them."""
    variables: dict[str, str] = {}
    for provider in reversed(plan.providers):
        variables |= dialect_of(provider).variables(f"{origin}/models/{provider.name}", PLACEHOLDER_KEY)
    return variables


def agent_environment(plan: Plan, gateway_address: str) -> dict[str, str]:
    origin = f"http://{gateway_address}"
    servers = [*(server.name for server in plan.servers), BUILT_IN_SERVER]
    config = {name: {"type": "http", "url": origin + mcp_path(name)} for name in servers}
    env = {
        "CURFEW_RUN": plan.run,
        "CURFEW_DEADLINE": plan.deadline.astimezone(UTC).isoformat().replace("+00:00", "Z"),
        "CURFEW_MCP_CONFIG_JSON": json.dumps({"mcpServers": config}),
    }
    for name, server in config.items():
        env[f"CURFEW_MCP_{_variable(name)}_URL"] = server["url"]
    for provider in plan.providers:
        env[f"CURFEW_MODEL_{_variable(provider.name)}_URL"] = origin + model_path(provider)
    return env | sdk_variables(plan, origin)


def replaced_urls(own: Mapping[str, str], plan: Plan) -> dict[str, str]:
    """For a preset: those of the agent's `own` variables that name a base URL which Curfew replaces."""
    names = sdk_variables(plan, "").keys() & own.keys() if plan.agent and plan.agent.preset else ()
    return {REPLACED_PREFIX + name: own[name] for name in sorted(names) if name.endswith("_BASE_URL")}


def launcher(agent_files: str) -> list[str]:
    """With a preset this goes before the agent's command, and adds to the variables that its image already has."""
    return ["bash", "-p", f"{agent_files}/{LAUNCH_FILE}"]


def with_localhost(no_proxy: str) -> str:
    """A `NO_PROXY` value under which the agent's calls to the gateway never go to a proxy."""
    if no_proxy.strip() == "*":
        return no_proxy  # Many clients honour `*` only when it stands alone.
    hosts = [host for entry in no_proxy.split(",") if (host := entry.strip())]
    return ",".join(dict.fromkeys([*hosts, "localhost", "127.0.0.1"]))


def _variable(name: str) -> str:
    return name.upper().replace("-", "_")
