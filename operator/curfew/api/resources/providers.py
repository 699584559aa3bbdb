"""`spec.modelProviders`: the model APIs that a run may call."""

from typing import Annotated, Literal

from pydantic import Field

from curfew.api.codes import ModelAPI
from curfew.api.resources.base import Count, Dollars, Label, Model, Rule, Timeout, Url, named_list, text_like
from curfew.api.resources.servers import OAuth
from curfew.api.resources.values import Header, SecretSource

ModelName = Annotated[str, Field(min_length=1, max_length=256)]
_CREDENTIALS = ("apiKey", "oauth", "aws")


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
    access_key_id: SecretSource
    """The access key's id."""
    secret_access_key: SecretSource
    """The access key's secret."""
    session_token: SecretSource | None = None
    """For temporary credentials. Like every Secret, it is read anew for each request."""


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
            "takes only one of apiKey, oauth and aws",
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
            "is needed for Bedrock without aws, as in https://bedrock-runtime.us-east-1.amazonaws.com",
            "self.api != 'Bedrock' || has(self.aws) || has(self.url)",
            lambda provider: provider.api is not ModelAPI.BEDROCK or provider.aws or provider.url,
            field="url",
        ),
    )
