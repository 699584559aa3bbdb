"""Turns an entry of `modelProviders` into its plan."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from curfew.api.resources.providers import Aws, ModelProvider, Price
from curfew.api.resources.values import SecretSource
from curfew.api.wire import plan
from curfew.rules.dialects import dialect_of
from curfew.rules.spec.credentials import plan_oauth, plan_values, secret_key
from curfew.rules.spec.identity import plan_identity

MODEL_TIMEOUT = 600.0
# Coding agents ask for up to 128,000 and seldom use a tenth of it, while a call reserves all that it asks for.
_PRESET_OUTPUT_TOKENS = 32_000


def plan_provider(
    provider: ModelProvider, allowed: dict[str, list[str]], *, has_preset: bool, has_login: bool = False, in_pod: bool
) -> plan.ProviderPlan:
    """`allowed` has the policies' lists of models. `has_login` says that the agent has one for this API."""
    has_key_header = any(header.name.lower().endswith(("authorization", "api-key")) for header in provider.headers)
    made = plan.ProviderPlan(
        name=provider.name,
        api=provider.api,
        url=provider.url or "",
        timeout=provider.timeout or MODEL_TIMEOUT,
        idle_timeout=provider.idle_timeout,
        api_key=secret_key(provider.api_key) if provider.api_key else None,
        headers=plan_values(provider.headers),
        oauth=plan_oauth(provider.oauth) if provider.oauth else None,
        aws=_aws(provider.aws) if provider.aws else None,
        allowed_models=allowed if provider.models is None else {plan.OWN_ALLOWLIST: provider.models} | allowed,
        deployments=provider.deployments,
        max_output_tokens=provider.max_output_tokens or (_PRESET_OUTPUT_TOKENS if has_preset else None),
        estimates_unpriced=provider.unpriced == "Estimate",
        refuses_other_endpoints=provider.other_endpoints == "Refuse",
        bills_after_hang_up=provider.bills_after_hang_up,
        prices=plan_prices(provider.prices),
    )
    url = made.url or dialect_of(made).default_url()
    made = replace(made, url=url, identity=plan_identity(provider, url, in_pod=in_pod))
    return replace(made, passes_login=has_login and not (made.has_credentials or has_key_header))


def plan_prices(prices: Iterable[Price]) -> list[plan.PricePlan]:
    return [plan.PricePlan(**dict(price)) for price in prices]


def _aws(aws: Aws) -> plan.AwsPlan:
    return plan.AwsPlan(
        region=aws.region,
        access_key_id=secret_key(aws.access_key_id) if aws.access_key_id else None,
        secret_access_key=secret_key(aws.secret_access_key) if aws.secret_access_key else None,
        session_token=secret_key(aws.session_token) if aws.session_token else None,
    )


def provider_secrets(provider: ModelProvider) -> Iterator[SecretSource | None]:
    yield provider.api_key
    yield from (header.value_from for header in provider.headers)
    if provider.oauth:
        yield provider.oauth.client_secret
    if aws := provider.aws:
        yield from (aws.access_key_id, aws.secret_access_key, aws.session_token)
