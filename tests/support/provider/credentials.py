"""How the mock provider tells who is calling. SigV4 is worked out here from its specification."""

import hmac
import re
import time
from hashlib import sha256
from typing import NamedTuple
from urllib.parse import quote

from tests.support.manifests import from_secret

KEY = "sk-the-real-key"
AWS_KEY_ID, AWS_SESSION, REGION = "AKIAMADEUP", "a-made-up-session", "eu-west-1"
OAUTH_TOKEN = "a-token-from-the-issuer"
LOGIN = "a-made-up-token-of-a-subscription"
SECRETS = {"models/KEY": KEY, "models/KEY_ID": AWS_KEY_ID, "models/SESSION": AWS_SESSION}
KEY_SOURCE = from_secret("models", "KEY")
AWS = {
    "region": REGION,
    "accessKeyID": from_secret("models", "KEY_ID"),
    "secretAccessKey": KEY_SOURCE,
    "sessionToken": from_secret("models", "SESSION"),
}
_SIGNED = re.compile(r"AWS4-HMAC-SHA256 Credential=(\w+)/([^,]+), SignedHeaders=([^,]+), Signature=(\w+)")


class Issued(NamedTuple):
    """What goes with a bearer token or an AWS session's token from the token services."""

    expires: float
    key_id: str = ""
    secret: str = ""
    account: str = ""
    # The flag that a request must have with it.
    beta: str = ""


def wrong_credential(request, body, issued):
    """What was given in place of the key, if anything. Each API looks in its own header."""
    headers, path = request.headers, request.path
    authorization = headers.get("Authorization", "")
    token = headers.get("X-Amz-Security-Token") or authorization.removeprefix("Bearer ")
    if token.startswith("issued-"):
        return None if token in issued and _is_honoured(request, body, token, issued[token]) else token
    is_signed = _is_signed(request, body, AWS_KEY_ID, KEY, AWS_SESSION)
    if authorization in (f"Bearer {OAUTH_TOKEN}", f"Bearer {LOGIN}") or is_signed:
        return None
    if "/models/gemini" in path or path.startswith("/v1beta/"):
        given = headers.get("X-Goog-Api-Key")
    elif path.startswith("/openai/"):
        given = headers.get("Api-Key")
    else:
        given = headers.get("X-Api-Key") or authorization.removeprefix("Bearer ")
    return None if given == KEY else given or "none"


def _is_honoured(request, body, token, issued):
    has_key_too = any(name in request.headers for name in ("X-Api-Key", "Api-Key", "X-Goog-Api-Key"))
    if has_key_too or time.monotonic() > issued.expires or issued.beta not in request.headers.get("Anthropic-Beta", ""):
        return False
    return not issued.key_id or _is_signed(request, body, issued.key_id, issued.secret, token)


def _is_signed(request, body, expected_id, secret, session):
    if not (match := _SIGNED.fullmatch(request.headers.get("Authorization", ""))):
        return False
    key_id, scope, names, signature = match.groups()
    date = request.headers["X-Amz-Date"]
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    # Outside S3, the path is encoded a second time.
    path = quote(request.rel_url.raw_path)
    canonical = "\n".join([request.method, path, request.query_string, headers, names, sha256(body).hexdigest()])
    key = f"AWS4{secret}".encode()
    for part in (date[:8], REGION, "bedrock", "aws4_request"):
        key = hmac.digest(key, part.encode(), "sha256")
    text = "\n".join(["AWS4-HMAC-SHA256", date, scope, sha256(canonical.encode()).hexdigest()])
    return (
        (key_id, request.headers.get("X-Amz-Security-Token")) == (expected_id, session)
        and {"host", "x-amz-date", "x-amz-security-token"} <= set(names.split(";"))
        and signature == hmac.new(key, text.encode(), "sha256").hexdigest()
    )
