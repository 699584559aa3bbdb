"""The AgentRunPolicy resource."""

from typing import Annotated, Literal

from pydantic import Field

from curfew.api.resources.base import Model, Rule, Timeout, text_like
from curfew.api.resources.budget import Budget
from curfew.api.resources.network import URL_HELP, URL_PATTERN, UrlPattern
from curfew.api.resources.run import Metadata


class PolicyLimits(Model):
    budget: Budget | None = None
    """For each run's `spec.budget`."""
    tool_timeout: Timeout | None = None
    """For the `timeout` of each tool server and tool."""
    tool_idle_timeout: Timeout | None = None
    """For the `idleTimeout` of each tool server and tool."""


# In `toolServerURLs`, it allows the servers that have no URL.
STDIO = "stdio"
ServerPattern = Annotated[str, *text_like(f"{STDIO}|{URL_PATTERN}", 512, URL_HELP)]


class Allow(Model):
    models: Annotated[list[Annotated[str, Field(min_length=1, max_length=256)]], Field(max_length=64)] | None = None
    """The models that may be called, as globs. Default: all."""
    provider_urls: Annotated[list[UrlPattern], Field(max_length=64)] | None = Field(None, alias="providerURLs")
    """The URLs that model providers may have. Default: all."""
    tool_server_urls: Annotated[list[ServerPattern], Field(max_length=64)] | None = Field(None, alias="toolServerURLs")
    """The URLs that tool servers may have; `stdio` allows those with none. Default: all."""
    network_urls: Annotated[list[UrlPattern], Field(max_length=64)] | None = Field(None, alias="networkURLs")
    """The URLs that the entries of `network.allow` must lie within. Default: all."""
    own_prices: Annotated[bool, Field(strict=True)] = True
    """With false, a run whose providers have `prices` is Rejected."""
    other_endpoints: Annotated[bool, Field(strict=True)] = True
    """With false, a run whose providers have `otherEndpoints: Pass` is Rejected."""


class PolicySpec(Model):
    default: PolicyLimits | None = None
    """What a run gets where it writes nothing. Of several policies, the smallest value applies."""
    max: PolicyLimits | None = None
    """A run that writes more is Rejected; a value that is absent or defaulted is clamped."""
    allow: Allow | None = None
    """What runs may reach. Of several policies, each must allow it."""
    require_network_fence: Annotated[bool, Field(strict=True)] = False
    """With true, a run that has no `network` is Rejected."""

    rules = (
        Rule(
            "has no maximum; write it under default",
            "!has(self.max) || !has(self.max.budget) || !has(self.max.budget.onExhausted)",
            lambda spec: not (spec.max and spec.max.budget and spec.max.budget.on_exhausted),
            field="max.budget.onExhausted",
        ),
    )


class AgentRunPolicy(Model):
    """Defaults, maximums and allowlists for the AgentRuns that are created in its namespace from now on."""

    api_version: Literal["curfew.dev/v1alpha1"]
    kind: Literal["AgentRunPolicy"]
    metadata: Metadata
    spec: PolicySpec
    """The defaults, maximums and allowlists."""
