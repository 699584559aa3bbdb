"""Turns an entry of `modelProviders` into its plan."""

from collections.abc import Iterator

from curfew.api.resources.providers import ModelProvider
from curfew.api.resources.values import SecretSource
from curfew.api.wire import plan
from curfew.rules.dialects import dialect_of
from curfew.rules.spec.credentials import plan_oauth, plan_values, secret_key

MODEL_TIMEOUT = 600.0


def plan_provider(provider: ModelProvider) -> plan.ProviderPlan:
    made = plan.ProviderPlan(
        name=provider.name,
        api=provider.api,
        url=provider.url or "",
        timeout=provider.timeout or MODEL_TIMEOUT,
        idle_timeout=provider.idle_timeout,
        api_key=secret_key(provider.api_key) if provider.api_key else None,
        headers=plan_values(provider.headers),
        oauth=plan_oauth(provider.oauth) if provider.oauth else None,
        allowed_models={} if provider.models is None else {plan.OWN_ALLOWLIST: provider.models},
        deployments=provider.deployments,
        max_output_tokens=provider.max_output_tokens,
        estimates_unpriced=provider.unpriced == "Estimate",
        refuses_other_endpoints=provider.other_endpoints == "Refuse",
        bills_after_hang_up=provider.bills_after_hang_up,
        prices=[plan.PricePlan(**dict(price)) for price in provider.prices],
    )
    if aws := provider.aws:
        made.aws = plan.AwsPlan(
            region=aws.region,
            access_key_id=secret_key(aws.access_key_id),
            secret_access_key=secret_key(aws.secret_access_key),
            session_token=secret_key(aws.session_token) if aws.session_token else None,
        )
    made.url = made.url or dialect_of(made).default_url()
    return made


def provider_secrets(provider: ModelProvider) -> Iterator[SecretSource | None]:
    yield provider.api_key
    yield from (header.value_from for header in provider.headers)
    if provider.oauth:
        yield provider.oauth.client_secret
    if aws := provider.aws:
        yield from (aws.access_key_id, aws.secret_access_key, aws.session_token)
