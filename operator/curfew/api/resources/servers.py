"""`spec.toolServers`: the MCP servers that a run may call."""

from typing import Annotated, Any

from pydantic import Field, WithJsonSchema

from curfew.api.codes import ApprovalMode, Semantics, TemplateKind, Transport
from curfew.api.resources.base import Count, Dollars, Label, Model, Rule, Timeout, Url, named_list, text_like
from curfew.api.resources.template import VolumeMount
from curfew.api.resources.values import EnvVar, Header, SecretSource

ToolName = Annotated[str, Field(min_length=1, max_length=128)]
_RECORD_PATH = "(arguments|result)([.][^.]+)+"
RecordPath = Annotated[
    str,
    *text_like(_RECORD_PATH, 128, "must be a path such as arguments.id or result.content.0.text"),
    # A run may have so many that the API server finds a CEL rule too costly.
    WithJsonSchema({"type": "string", "maxLength": 128, "pattern": f"^{_RECORD_PATH}$"}),
]


class Tool(Model):
    name: ToolName
    """A tool's name, or a glob. One entry applies to a call: an exact name, else the first glob that matches."""
    timeout: Timeout | None = None
    """The most that one call may take. Default: the server's."""
    idle_timeout: Timeout | None = None
    """The most that a call may go without progress. Default: the server's."""
    semantics: Semantics | None = None
    """Whether a call writes, and whether it is safe to repeat. Default: by the server's hints."""
    verify_with: ToolName | None = None
    """After a cut call, this tool is refused until the named tool of the same server has answered."""
    record: Annotated[list[RecordPath], Field(max_length=8)] = []
    """Paths into the arguments or the result whose values are copied to the ledger, from late results too."""
    max_calls: Count | None = None
    """How often the tool may be called in the run; for a glob, each tool that it matches. 0 also hides it."""
    cost_per_call_usd: Dollars | None = None
    """What each call adds to the run's cost."""
    allow_during_wrap_up: Annotated[bool, Field(strict=True)] = False
    """Lets the tool run in the `wrapUp` time before the deadline."""
    approval: ApprovalMode | None = None
    """With `Required`, each call waits until a person has approved it."""
    approval_timeout: Timeout | None = None
    """How long a call waits for that, before it is refused. Default: until the run's deadline."""

    rules = (
        Rule(
            "must name another tool",
            "!has(self.verifyWith) || self.verifyWith != self.name",
            lambda tool: tool.verify_with != tool.name,
            field="verifyWith",
        ),
    )


class OAuth(Model):
    token_url: Url
    """The token endpoint."""
    client_id: Annotated[str, Field(min_length=1, max_length=512)]
    """The client's id."""
    client_secret: SecretSource
    """The client's secret."""
    scopes: Annotated[list[Annotated[str, Field(max_length=256)]], Field(max_length=32)] = []
    """The scopes to ask for."""
    resource: Annotated[str, Field(max_length=2048)] | None = None
    """The `resource` to ask for (RFC 8707): usually the server's URL."""
    audience: Annotated[str, Field(max_length=2048)] | None = None
    """The `audience` to ask for, which some issuers want in its place."""


class Http(Model):
    url: Url
    """The server's MCP endpoint. Redirects are not followed."""
    transport: Transport = Transport.STREAMABLE_HTTP
    """StreamableHTTP (the default), or SSE for servers of the 2024-11-05 revision."""
    headers: Annotated[list[Header], *named_list(16)] = []
    """Headers for every request. The agent never sees them."""
    oauth: OAuth | None = None
    """Gets and renews a bearer token with the client-credentials grant."""


class Stdio(Model):
    command: Annotated[list[str], Field(min_length=1, max_length=128)]
    """The program and its arguments."""
    image: Annotated[str, Field(min_length=1, max_length=512)] | None = None
    """Runs it in a container of its own, not the gateway's. `curfew run` ignores this."""
    env: Annotated[list[EnvVar], *named_list(64)] = []
    """Its environment."""
    volume_mounts: Annotated[list[VolumeMount], Field(max_length=16)] = []
    """Volumes of the pod template to mount. Needs `image`."""
    resources: dict[str, Any] | None = None
    """Its container's requests and limits. Needs `image`."""

    rules = (
        Rule(
            "is needed for volumeMounts and resources",
            "has(self.image) || !(has(self.resources) || has(self.volumeMounts) && size(self.volumeMounts) > 0)",
            lambda stdio: stdio.image or not (stdio.volume_mounts or stdio.resources is not None),
            field="image",
        ),
    )


class Runs(Model):
    templates: Annotated[list[Label], Field(min_length=1, max_length=32)]
    """Their names. Each is a tool that takes `input` and returns a child's `output`."""
    kind: TemplateKind = TemplateKind.NAMESPACED
    """AgentRunTemplate (the default), for those of the run's namespace, or ClusterAgentRunTemplate."""


class ToolServer(Model):
    name: Label
    """Names the server in `CURFEW_MCP_<NAME>_URL` and in the ledger."""
    http: Http | None = None
    """A server that is reached over HTTP."""
    stdio: Stdio | None = None
    """A server that is started as one process for the run."""
    runs: Runs | None = None
    """Sub-agents: each call becomes a child run, which the controller makes."""
    timeout: Timeout | None = None
    """The most that one request may take. Default: by policy, else 60s."""
    idle_timeout: Timeout | None = None
    """The most that a request may go without progress. Default: by policy, else none."""
    tools: Annotated[list[Tool], *named_list(128)] = []
    """Limits for particular tools. This is no allowlist: other tools get the server's limits."""

    rules = (
        Rule(
            "needs one of http, stdio and runs",
            "[has(self.http), has(self.stdio), has(self.runs)].exists_one(is_set, is_set)",
            lambda server: [server.http, server.stdio, server.runs].count(None) == 2,
        ),
        Rule(
            "curfew is reserved for the built-in server",
            "self.name != 'curfew'",
            lambda server: server.name != "curfew",
            field="name",
        ),
    )
