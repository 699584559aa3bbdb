"""What a gateway is to enforce: a run's spec with every limit resolved. Times are seconds."""

from datetime import datetime, timedelta
from decimal import Decimal
from enum import StrEnum
from typing import Self

import msgspec

from curfew.api.codes import ModelAPI, OnExhausted, PresetName, Semantics, Transport
from curfew.api.wire.amounts import Ceilings
from curfew.api.wire.base import Wire
from curfew.api.wire.orders import EditedLimits

# An environment variable, because a pod's env cannot be edited afterwards. Linux allows one 128 KiB.
PLAN_VARIABLE = "CURFEW_PLAN"
MAX_PLAN_BYTES = 120 * 1024
# Stands for a server in the calls of the agent's built-in tools. No server can have this name.
AGENT_SERVER = "@agent"

# The key in `ProviderPlan.allowed_models` of the provider's own list.
OWN_ALLOWLIST = "the provider's models"


class SecretKey(msgspec.Struct, kw_only=True, frozen=True, order=True):
    """Read from `<secrets folder>/<name>/<key>` at each use, so that a rotation needs no restart."""

    name: str
    key: str


Value = str | SecretKey


class OAuthPlan(Wire, kw_only=True):
    token_url: str
    client_id: str
    client_secret: SecretKey
    scopes: tuple[str, ...] = ()
    resource: str | None = None
    audience: str | None = None


class HttpPlan(Wire, kw_only=True, tag="http"):
    url: str
    transport: Transport = Transport.STREAMABLE_HTTP
    headers: dict[str, Value] = {}
    oauth: OAuthPlan | None = None


class ProcessPlan(Wire, kw_only=True, tag="process"):
    """A stdio server that the gateway starts."""

    command: list[str]
    env: dict[str, Value] = {}


class PipesPlan(Wire, kw_only=True, tag="pipes"):
    """A stdio server in a container of its own, behind the FIFOs `<pipes folder>/<server>/{in,out}`."""


class RunsPlan(Wire, kw_only=True, tag="runs"):
    templates: list[str]


class ApprovalPlan(Wire, kw_only=True):
    # None is until the run's deadline.
    timeout: float | None = None


class ToolPlan(Wire, kw_only=True):
    name: str
    # Only a built-in tool may have none.
    timeout: float | None = None
    idle_timeout: float | None = None
    semantics: Semantics | None = None
    verify_with: str | None = None
    record: tuple[str, ...] = ()
    max_calls: int | None = None
    cost_per_call_usd: Decimal = Decimal(0)
    allow_during_wrap_up: bool = False
    approval: ApprovalPlan | None = None


class ServerPlan(Wire, kw_only=True):
    name: str
    link: HttpPlan | ProcessPlan | PipesPlan | RunsPlan
    timeout: float
    idle_timeout: float | None = None
    tools: list[ToolPlan] = []


class AgentPlan(Wire, kw_only=True):
    preset: PresetName | None = None
    timeout: float | None = None
    idle_timeout: float | None = None
    tools: list[ToolPlan] = []


class PricePlan(Wire, kw_only=True):
    model: str
    input_usd_per_million_tokens: Decimal
    output_usd_per_million_tokens: Decimal
    cache_read_usd_per_million_tokens: Decimal | None = None
    cache_write_usd_per_million_tokens: Decimal | None = None


class AwsPlan(Wire, kw_only=True):
    """With no keys, and no identity beside it, the gateway signs with the profile of a laptop's user."""

    region: str
    access_key_id: SecretKey | None = None
    secret_access_key: SecretKey | None = None
    session_token: SecretKey | None = None


class Cloud(StrEnum):
    """By its field in a provider."""

    AWS = "aws"
    GOOGLE = "google"
    AZURE = "azure"
    ANTHROPIC = "anthropic"


class IdentityPlan(Wire, kw_only=True):
    """How the pod's token for `audience` is exchanged for a cloud's credential."""

    cloud: Cloud
    audience: str
    token_url: str
    # What is sent with the token.
    parameters: dict[str, str] = {}
    # Where Google's token is exchanged again, for a service account's.
    impersonation_url: str | None = None

    @property
    def is_from_the_node(self) -> bool:
        """EKS Pod Identity, whose agent knows the role."""
        return self.cloud is Cloud.AWS and not self.parameters


class ProviderPlan(Wire, kw_only=True):
    name: str
    api: ModelAPI
    url: str
    timeout: float
    idle_timeout: float | None = None
    api_key: SecretKey | None = None
    headers: dict[str, Value] = {}
    oauth: OAuthPlan | None = None
    aws: AwsPlan | None = None
    identity: IdentityPlan | None = None
    # On a laptop: it has no credentials, and the agent has a login, which no placeholder may displace.
    passes_login: bool = False
    # Lists of globs, by the field that holds each. A model must match one in every list.
    allowed_models: dict[str, list[str]] = {}
    deployments: dict[str, str] = {}
    max_output_tokens: int | None = None
    estimates_unpriced: bool = False
    refuses_other_endpoints: bool = False
    bills_after_hang_up: bool | None = None
    prices: list[PricePlan] = []

    @property
    def has_credentials(self) -> bool:
        return bool(self.api_key or self.oauth or self.aws or self.identity)

    @property
    def is_keyless(self) -> bool:
        return bool(self.identity or (self.aws and not self.aws.access_key_id))

    @property
    def token_file(self) -> SecretKey:
        """The pod's token for its `identity` lies among the Secrets, under a name that none of them can have."""
        return SecretKey(name="@tokens", key=self.name)


class NetworkEntryPlan(Wire, kw_only=True):
    url: str
    methods: list[str] = []
    headers: dict[str, Value] = {}
    username: str | None = None
    password: SecretKey | None = None
    timeout: float
    idle_timeout: float | None = None
    semantics: Semantics | None = None
    max_calls: int | None = None
    allow_during_wrap_up: bool = False
    approval: ApprovalPlan | None = None
    # It asks nothing of a request, so its host may be tunnelled.
    is_plain: bool = False


class Parent(Wire, kw_only=True):
    name: str
    uid: str


class ResumePlan(Wire, kw_only=True):
    # The chain's first run.
    first: Parent
    # What the model is told of the earlier runs.
    notice: str
    # With a preset, the conversation's next message.
    input: str | None = None
    has_own_command: bool = False
    is_forced: bool = False
    # The run that this one resumes, and by call whether a person has said that its cut write was applied.
    previous: str = ""
    resolutions: dict[int, bool] = {}


# Unlike a dataclass, a struct may be frozen although its base is not.
class RunLimits(Wire, kw_only=True, frozen=True):  # type: ignore[misc]
    """The part of a plan that the controller keeps, and that bears on the run's children."""

    run: str
    run_uid: str
    parent: Parent | None = None
    deadline: datetime
    timeout: float
    max_timeout: float
    queue_timeout: float | None = None
    grace_period: float
    wrap_up: float = 0.0
    ceilings: Ceilings
    warn_at: int | None = None
    on_exhausted: OnExhausted = OnExhausted.STOP
    idle_timeout: float | None = None
    max_repeats: int | None = None
    # The templates that its `runs` servers list, with their descriptions.
    templates: dict[str, str] = {}
    # Those of them that are the cluster's.
    cluster_templates: list[str] = []
    # Who shows it on the state port may read the run's state.
    state_key: str
    # Whether a provider's own prices may only raise the cluster's and the built-in ones.
    has_price_floor: bool = False

    def deadline_for(self, timeout: float) -> datetime:
        return self.deadline + timedelta(seconds=timeout - self.timeout)

    @property
    def last_deadline(self) -> datetime:
        """However far the run is extended."""
        return self.deadline_for(self.max_timeout)

    def edited(self, limits: EditedLimits) -> Self:
        """With an edit in force. None takes the run past its `maxTimeout`."""
        timeout = min(limits.timeout, self.max_timeout)
        deadline = self.deadline_for(timeout)
        return msgspec.structs.replace(self, deadline=deadline, timeout=timeout, ceilings=limits.ceilings)


class Plan(RunLimits, kw_only=True, frozen=True):  # type: ignore[misc]
    namespace: str
    image: str | None = None
    resume: ResumePlan | None = None
    agent: AgentPlan | None = None
    servers: list[ServerPlan] = []
    providers: list[ProviderPlan] = []
    # None is no fence.
    network: list[NetworkEntryPlan] | None = None
    # The chart's prices, which come after a provider's own and before the built-in list.
    cluster_prices: list[PricePlan] = []
