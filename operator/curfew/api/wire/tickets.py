"""What a gateway shows the relay: its run's destinations, signed by the operator with the relay's key."""

import hmac
from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import datetime

import msgspec

from curfew.api.wire.base import Wire, encode

TICKET_VARIABLE = "CURFEW_RELAY_TICKET"
# With it the relay refuses a private address, although the ticket would allow that.
PUBLIC_ONLY_HEADER = "Curfew-Public-Only"
# The relay answers a CONNECT for this itself, if the ticket is good.
PING = "relay.invalid:1"


class Ticket(Wire, kw_only=True):
    # As NAMESPACE/NAME, for the relay's log.
    run: str
    expires: datetime
    # Patterns of URLs with no path.
    public: list[str] = []
    # Those that may have any address.
    private: list[str] = []

    def signed(self, key: bytes) -> str:
        content = urlsafe_b64encode(encode(self))
        return f"{content.decode()}.{_signature(content, key)}"


def read_ticket(text: str, key: bytes, now: datetime) -> Ticket | None:
    """None for one that is forged or has expired."""
    content, _, signature = text.partition(".")
    if not (text.isascii() and hmac.compare_digest(signature, _signature(content.encode(), key))):
        return None
    ticket = msgspec.json.decode(urlsafe_b64decode(content), type=Ticket)
    return ticket if now < ticket.expires else None


def _signature(content: bytes, key: bytes) -> str:
    return hmac.digest(key.strip(), content, "sha256").hex()
