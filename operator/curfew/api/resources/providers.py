"""`spec.modelProviders`: the model APIs that a run may call."""

from typing import Annotated, Literal

from pydantic import Field

from curfew.api.codes import ModelAPI
from curfew.api.resources.base import Count, Dollars, Label, Model, Rule, Timeout, Url, named_list, text_like
from curfew.api.resources.servers import OAuth
from curfew.api.resources.values import Header, SecretSource

ModelName = Annotated[str, Field(min_length=1, max_length=256)]
_Id = Annotated[
    str, *text_like("[a-zA-Z0-9][-_.a-zA-Z0-9]*", 128, "must be an id, of letters, digits, '-', '_' and '.'")
]
_CREDENTIALS = ("apiKey", "oauth", "aws", "google", "azure", "anthropic")
_ROLE = "arn:aws[-a-z]*:iam::[0-9]{12}:role/[!-~]+"
_POOL_HELP = (
    "must be as in //iam.googleapis.com/projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/ID"
)


class Price(Model):
    model: ModelName
    """A model's name, or a glob. An exact name applies, else the first glob that matches."""
    input_usd_per_million_tokens: Dollars
    """The price of input."""
    output_usd_per_million_tokens: Dollars
    """The price of output."""
    cache_read_usd_per_million_tokens: Dollars | None = None
    """The price of input that is read from the cache. Default: in the list's ratio to input."""
    cache_write_usd_per_million_tokens: Dollars | None = None
    """The price of input that is written to the cache. Default: in the list's ratio to input."""


class Aws(Model):
    region: Annotated[str, *text_like("[a-z]+(-[a-z]+)+-[0-9]+", 32, "must be a region, such as us-east-1")]
    """The region."""
    role_arn: (
        Annotated[str, *text_like(_ROLE, 640, "must be a role, as in arn:aws:iam::111122223333:role/a")] | None
    ) = None
    """A role to assume with the pod's token. With no role and no key: EKS Pod Identity, or on a laptop your profile."""
    token_url: Url | None = None
    """Where the pod's token is exchanged. Default: the region's STS, or with no role the node's Pod Identity agent."""
    access_key_id: SecretSource | None = None
    """A stored access key's id."""
    secret_access_key: SecretSource | None = None
    """That key's secret."""
    session_token: SecretSource | None = None
    """For temporary credentials. Like every Secret, it is read anew for each request."""

    rules = (
        Rule(
            "needs both accessKeyID and secretAccessKey, or neither of them and no sessionToken",
            "has(self.accessKeyID) ? has(self.secretAccessKey) : !has(self.secretAccessKey) && !has(self.sessionToken)",
            lambda aws: (
                aws.secret_access_key if aws.access_key_id else not (aws.secret_access_key or aws.session_token)
            ),
        ),
        Rule(
            "takes either a stored key, or roleARN and tokenURL",
            "!has(self.accessKeyID) || !has(self.roleARN) && !has(self.tokenURL)",
            lambda aws: not (aws.access_key_id and (aws.role_arn or aws.token_url)),
        ),
    )


class Google(Model):
    audience: Annotated[str, *text_like("//iam[.][-a-zA-Z0-9./]+", 256, _POOL_HELP)]
    """The full name of a workload identity pool's provider. The pod's token has it as its audience."""
    service_account: Annotated[str, *text_like("[-_.a-z0-9]+@[-.a-z0-9]+", 254, "must be an email address")] | None = (
        None
    )
    """A Google service account to act as. Default: none, so the pool's principal needs the role itself."""
    token_url: Url | None = None
    """Where the pod's token is exchanged. Default: `https://sts.googleapis.com/v1/token`."""
    iam_url: Url | None = None
    """Where the service account's token comes from. Default: `https://iamcredentials.googleapis.com`."""


class Azure(Model):
    tenant_id: _Id
    """The Entra tenant."""
    client_id: _Id
    """The managed identity or application that has a federated credential for the pod's service account."""
    scope: Annotated[str, Field(min_length=1, max_length=256)] | None = None
    """The scope to ask for. Default: `https://cognitiveservices.azure.com/.default`."""
    token_url: Url | None = None
    """Where the pod's token is exchanged. Default: the tenant's endpoint at `login.microsoftonline.com`."""


class Anthropic(Model):
    organization_id: _Id
    """The organization's UUID."""
    federation_rule_id: _Id
    """The federation rule that matches the pod's token."""
    service_account_id: _Id | None = None
    """The service account at Anthropic to act as."""
    workspace_id: _Id | None = None
    """The workspace, where the rule has several."""


class ModelProvider(Model):
    name: Label
    """Names the provider in `CURFEW_MODEL_<NAME>_URL` and in the ledger."""
    api: ModelAPI
    """The API that it speaks. Azure's is OpenAI, Vertex's is Gemini, and Claude's on either is Anthropic."""
    url: Url | None = None
    """The base URL, as the API's own SDK takes it. Default: the provider's."""
    api_key: SecretSource | None = None
    """The key. It stays in the gateway; the agent gets a placeholder."""
    oauth: OAuth | None = None
    """In place of a key: gets and renews a bearer token with the client-credentials grant."""
    aws: Aws | None = None
    """In place of a key: signs each request to Bedrock."""
    google: Google | None = None
    """In place of a key: exchanges the pod's token for one of Google's, for Vertex."""
    azure: Azure | None = None
    """In place of a key: exchanges the pod's token for one of Microsoft Entra's."""
    anthropic: Anthropic | None = None
    """In place of a key: exchanges the pod's token for one of Anthropic's own."""
    headers: Annotated[list[Header], *named_list(16)] = []
    """Headers for every request. The agent never sees them."""
    timeout: Timeout | None = None
    """The most that one call may take. Default: 10m."""
    idle_timeout: Timeout | None = None
    """The most that a call may go without any part of its answer. Default: none."""
    models: Annotated[list[ModelName], Field(min_length=1, max_length=64)] | None = None
    """The models that may be called, as names or globs. Default: all."""
    deployments: Annotated[dict[str, ModelName], Field(max_length=64)] = {}
    """The model behind each Azure deployment or Bedrock profile. Prices and `models` go by it."""
    max_output_tokens: Annotated[Count, Field(ge=1)] | None = None
    """Lowers each call's output cap, and so its reservation."""
    unpriced: Literal["Refuse", "Estimate"] = "Refuse"
    """For a model with no known price: Refuse it under `costUSD`, or Estimate it as the newest of its family."""
    other_endpoints: Literal["Pass", "Refuse"] = "Refuse"
    """Refuse, the default, allows only metered calls, counting, model lists and this run's own responses."""
    bills_after_hang_up: Annotated[bool, Field(strict=True)] | None = None
    """Whether it goes on writing, and billing, after a stream is closed. Default: by its URL."""
    prices: Annotated[list[Price], Field(max_length=64)] = []
    """Prices that override the built-in list, or add to it."""

    rules = (
        Rule(
            "takes only one of apiKey, oauth, aws, google, azure and anthropic",
            " + ".join(f"(has(self.{name}) ? 1 : 0)" for name in _CREDENTIALS) + " <= 1",
            lambda provider: sum(name in provider.as_json() for name in _CREDENTIALS) <= 1,
        ),
        Rule(
            "is only for api: Bedrock",
            "!has(self.aws) || self.api == 'Bedrock'",
            lambda provider: not provider.aws or provider.api is ModelAPI.BEDROCK,
            field="aws",
        ),
        Rule(
            "is only for api: Anthropic",
            "!has(self.anthropic) || self.api == 'Anthropic'",
            lambda provider: not provider.anthropic or provider.api is ModelAPI.ANTHROPIC,
            field="anthropic",
        ),
        Rule(
            "is needed with google or azure, whose token is for that cloud's own endpoint",
            "has(self.url) || !has(self.google) && !has(self.azure)",
            lambda provider: provider.url or not (provider.google or provider.azure),
            field="url",
        ),
        Rule(
            "is needed for Bedrock without aws, as in https://bedrock-runtime.us-east-1.amazonaws.com",
            "self.api != 'Bedrock' || has(self.aws) || has(self.url)",
            lambda provider: provider.api is not ModelAPI.BEDROCK or provider.aws or provider.url,
            field="url",
        ),
    )
