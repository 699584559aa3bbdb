"""What the agent is told: only URLs, so that it needs no library."""

import json
from collections.abc import Collection, Mapping
from datetime import UTC

from curfew.api.wire.orders import LAUNCH_FILE
from curfew.api.wire.plan import Plan, ProviderPlan
from curfew.rules.dialects import dialect_of
from curfew.rules.fence.urls import place_of

BUILT_IN_SERVER = "curfew"
PLACEHOLDER_KEY = "curfew-holds-the-key"
# Before the name of a base URL that Curfew has replaced. It holds the old value, so that a preset can tell of it.
REPLACED_PREFIX = "CURFEW_REPLACED_"
NO_PROXY_VARIABLES = ("NO_PROXY", "no_proxy")
_PROXY_VARIABLES = ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy")
# Each client has its own.
_TRUST_VARIABLES = (
    *("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT"),
    *("AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO", "DENO_CERT"),
)
# Clients need these to start at all, but they say nothing of the gateway, so the agent's own values win.
_AWS_KEYS = frozenset({"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"})
_AWS_REGIONS = frozenset({"AWS_REGION", "AWS_DEFAULT_REGION"})
AWS_DEFAULTS = _AWS_KEYS | _AWS_REGIONS
DEFAULTED_VARIABLES = AWS_DEFAULTS | {"OPENAI_API_VERSION", "ANTHROPIC_CUSTOM_HEADERS"}
# A profile may name a region too. Keys in variables would displace any of these.
_AWS_PROFILES = frozenset({"AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_CONFIG_FILE"})
_AWS_IDENTITIES = _AWS_PROFILES | {
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
}


def mcp_path(server: str) -> str:
    return f"/mcp/{server}"


def model_path(provider: ProviderPlan) -> str:
    """The base that the API's SDK expects."""
    return f"/models/{provider.name}{dialect_of(provider).base}"


def provider_variables(provider: ProviderPlan, origin: str) -> dict[str, str]:
    variables = dialect_of(provider).variables(f"{origin}/models/{provider.name}", PLACEHOLDER_KEY)
    return {
        name: value for name, value in variables.items() if not (provider.passes_login and PLACEHOLDER_KEY in value)
    }


def sdk_variables(plan: Plan, origin: str) -> dict[str, str]:
    """What each API's own SDK reads for its base URL and its key. The first provider of an API gets them."""
    variables: dict[str, str] = {}
    for provider in reversed(plan.providers):
        variables |= provider_variables(provider, origin)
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
    if plan.resume:
        env["CURFEW_RESUME_NOTICE"] = plan.resume.notice
    for name, server in config.items():
        env[f"CURFEW_MCP_{_variable(name)}_URL"] = server["url"]
    for provider in plan.providers:
        env[f"CURFEW_MODEL_{_variable(provider.name)}_URL"] = origin + model_path(provider)
    return env | sdk_variables(plan, origin)


def fence_variables(plan: Plan, proxy_address: str, bundle: str) -> dict[str, str]:
    """These replace the agent's own, which name a proxy that it cannot reach."""
    proxy, names_this_machine = (
        f"http://{proxy_address}",
        any(place_of(one.url).host == "localhost" for one in plan.network or ()),
    )
    return {
        **dict.fromkeys(_PROXY_VARIABLES, proxy),
        **dict.fromkeys(NO_PROXY_VARIABLES, "127.0.0.1" if names_this_machine else "localhost,127.0.0.1"),
        **dict.fromkeys(_TRUST_VARIABLES, bundle),
        "NODE_USE_ENV_PROXY": "1",
    }


def without_needless_defaults(variables: Mapping[str, str], own: Collection[str]) -> dict[str, str]:
    """An agent with an identity of its own at AWS keeps that for other services. `own` names its variables."""
    needless = set(DEFAULTED_VARIABLES.intersection(own))
    if not _AWS_IDENTITIES.isdisjoint(own):
        needless |= _AWS_KEYS
    if not _AWS_PROFILES.isdisjoint(own):
        needless |= _AWS_REGIONS
    return {name: value for name, value in variables.items() if name not in needless}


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
