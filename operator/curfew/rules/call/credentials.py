"""What a run's owner is told when a server refuses its credential. The agent may just retry until the deadline."""

import html
import re
from collections.abc import Mapping

import msgspec

from curfew.api.codes import Kind
from curfew.api.text import clip, printable
from curfew.api.wire.plan import HttpPlan, OAuthPlan, Plan, ProviderPlan, SecretKey, Value
from curfew.rules.call.admission import CallRequest

# Gemini answers a bad key with 400, and Bedrock with 403. They give those statuses for other faults too.
_BAD_KEY = re.compile(rb"API_KEY_INVALID|(UnrecognizedClient|InvalidSignature|ExpiredToken)Exception|API Key is valid")
_XML_COMPLAINT = re.compile(r"<(?:Code|Message)>([^<]*)<")
# In the order in which they are shown: a code, and then a sentence.
_COMPLAINT_MEMBERS = ("error", "status", "code", "error_description", "message", "Message")
_MAX_COMPLAINT_BYTES = 400


def is_refusal(status: int, headers: Mapping[str, str], body: bytes) -> bool:
    """Whether a provider's error is about the credential."""
    error_type = headers.get("X-Amzn-ErrorType", "").encode(errors="replace")
    return status == 401 or (status in (400, 403) and bool(_BAD_KEY.search(error_type + body)))


def complaint_in(body: bytes) -> str:
    """A cloud's own words for an error, from JSON, from AWS's XML or from plain text. Empty for a web page."""
    try:
        document = msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        text = body.decode(errors="replace").strip()
        parts = [*map(html.unescape, _XML_COMPLAINT.findall(text))] if text.startswith("<") else [text]
    else:
        # Google puts the error of a stream in a list.
        document = document[0] if document and isinstance(document, list) else document
        members = document if isinstance(document, dict) else {}
        members = members["error"] if isinstance(members.get("error"), dict) else members
        parts = [part for part in map(members.get, _COMPLAINT_MEMBERS) if isinstance(part, str)]
    return clip(printable(" ".join(": ".join(parts).split())), _MAX_COMPLAINT_BYTES)


def refusal_warning(plan: Plan, request: CallRequest) -> str | None:
    server = request.server
    if request.kind is Kind.MODEL:
        label = f"the provider {server}"
        # Of the others, their upstream tells in the cloud's own words.
        with_secrets = (one for one in plan.providers if not one.is_keyless)
        sources = next((_of_provider(one) for one in with_secrets if one.name == server), None)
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
    if (aws := provider.aws) and aws.access_key_id and aws.secret_access_key:
        sources |= {"aws.accessKeyID": aws.access_key_id, "aws.secretAccessKey": aws.secret_access_key}
        sources |= {"aws.sessionToken": aws.session_token} if aws.session_token else {}
    return sources | _of_link(provider.headers, provider.oauth)


def _of_link(headers: Mapping[str, Value], oauth: OAuthPlan | None) -> dict[str, Value]:
    sources: dict[str, Value] = {"oauth.clientSecret": oauth.client_secret} if oauth else {}
    return sources | {f"the header {name}": value for name, value in headers.items()}


def _named(field: str, value: Value) -> str:
    """Never the value."""
    return f"{field} ({value.key} of the Secret {value.name})" if isinstance(value, SecretKey) else field
