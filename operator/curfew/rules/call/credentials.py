"""What a run's owner is told when a server refuses its credential. The agent may just retry until the deadline."""

import re
from collections.abc import Mapping

from curfew.api.codes import Kind
from curfew.api.wire.plan import HttpPlan, OAuthPlan, Plan, ProviderPlan, SecretKey, Value
from curfew.rules.call.admission import CallRequest

# Gemini answers a bad key with 400, and Bedrock with 403. They give those statuses for other faults too.
_BAD_KEY = re.compile(rb"API_KEY_INVALID|(UnrecognizedClient|InvalidSignature|ExpiredToken)Exception|API Key is valid")


def is_refusal(status: int, headers: Mapping[str, str], body: bytes) -> bool:
    """Whether a provider's error is about the credential."""
    error_type = headers.get("X-Amzn-ErrorType", "").encode(errors="replace")
    return status == 401 or (status in (400, 403) and bool(_BAD_KEY.search(error_type + body)))


def refusal_warning(plan: Plan, request: CallRequest) -> str | None:
    server = request.server
    if request.kind is Kind.MODEL:
        label = f"the provider {server}"
        sources = next((_of_provider(one) for one in plan.providers if one.name == server), None)
    else:
        label = f"the server {server}"
        links = (one.link for one in plan.servers if one.name == server)
        sources = next((_of_link(link.headers, link.oauth) for link in links if isinstance(link, HttpPlan)), None)
    if sources is None:
        return None
    if not sources:
        return f"{label} refuses calls as unauthorized, and the manifest gives it no credential; add one to its entry"
    named = ", ".join(_named(field, value) for field, value in sources.items())
    return f"{label} refuses its credential; check {named}"


def _of_provider(provider: ProviderPlan) -> dict[str, Value]:
    sources: dict[str, Value] = {"apiKey": provider.api_key} if provider.api_key else {}
    if aws := provider.aws:
        sources |= {"aws.accessKeyID": aws.access_key_id, "aws.secretAccessKey": aws.secret_access_key}
        sources |= {"aws.sessionToken": aws.session_token} if aws.session_token else {}
    return sources | _of_link(provider.headers, provider.oauth)


def _of_link(headers: Mapping[str, Value], oauth: OAuthPlan | None) -> dict[str, Value]:
    sources: dict[str, Value] = {"oauth.clientSecret": oauth.client_secret} if oauth else {}
    return sources | {f"the header {name}": value for name, value in headers.items()}


def _named(field: str, value: Value) -> str:
    """Never the value."""
    return f"{field} ({value.key} of the Secret {value.name})" if isinstance(value, SecretKey) else field
