"""Turns the manifest's references to Secrets into the plan's."""

from collections.abc import Sequence

from curfew.api.resources.servers import OAuth
from curfew.api.resources.values import NamedValue, SecretSource
from curfew.api.wire import plan


def secret_key(source: SecretSource) -> plan.SecretKey:
    return plan.SecretKey(name=source.secret_key_ref.name, key=source.secret_key_ref.key)


def plan_values(items: Sequence[NamedValue]) -> dict[str, plan.Value]:
    return {item.name: secret_key(item.value_from) if item.value_from else item.value or "" for item in items}


def plan_oauth(oauth: OAuth) -> plan.OAuthPlan:
    return plan.OAuthPlan(
        token_url=oauth.token_url,
        client_id=oauth.client_id,
        client_secret=secret_key(oauth.client_secret),
        scopes=tuple(oauth.scopes),
        resource=oauth.resource,
        audience=oauth.audience,
    )
