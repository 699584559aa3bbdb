"""How the mock provider tells who is calling. SigV4 is worked out here from its specification."""

import hmac
import re
from hashlib import sha256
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


def wrong_credential(request, body):
    """What was given in place of the key, if anything. Each API looks in its own header."""
    headers, path = request.headers, request.path
    authorization = headers.get("Authorization", "")
    if authorization in (f"Bearer {OAUTH_TOKEN}", f"Bearer {LOGIN}") or _is_signed(request, body):
        return None
    if "/models/gemini" in path or path.startswith("/v1beta/"):
        given = headers.get("X-Goog-Api-Key")
    elif path.startswith("/openai/"):
        given = headers.get("Api-Key")
    else:
        given = headers.get("X-Api-Key") or authorization.removeprefix("Bearer ")
    return None if given == KEY else given or "none"


def _is_signed(request, body):
    if not (match := _SIGNED.fullmatch(request.headers.get("Authorization", ""))):
        return False
    key_id, scope, names, signature = match.groups()
    time = request.headers["X-Amz-Date"]
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    # Outside S3, the path is encoded a second time.
    path = quote(request.rel_url.raw_path)
    canonical = "\n".join([request.method, path, request.query_string, headers, names, sha256(body).hexdigest()])
    key = f"AWS4{KEY}".encode()
    for part in (time[:8], REGION, "bedrock", "aws4_request"):
        key = hmac.digest(key, part.encode(), "sha256")
    text = "\n".join(["AWS4-HMAC-SHA256", time, scope, sha256(canonical.encode()).hexdigest()])
    return (
        (key_id, request.headers.get("X-Amz-Security-Token")) == (AWS_KEY_ID, AWS_SESSION)
        and {"host", "x-amz-date", "x-amz-security-token"} <= set(names.split(";"))
        and signature == hmac.new(key, text.encode(), "sha256").hexdigest()
    )
