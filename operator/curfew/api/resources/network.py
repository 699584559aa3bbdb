"""`spec.network`: the fence, and what it lets through."""

import re
from typing import Annotated

from pydantic import Field

from curfew.api.codes import ApprovalMode, Semantics
from curfew.api.resources.base import PORT, Count, Model, Rule, Timeout, named_list, text_like
from curfew.api.resources.values import Header, SecretSource

URL_PATTERN = rf"https?://(\*|(\*\.)?[-_a-zA-Z0-9]+(\.[-_a-zA-Z0-9]+)*|\[[0-9a-fA-F:.]+\])(:({PORT}|\*))?(/[^\s?#]*)?"
URL_HELP = (
    "must be a URL such as https://*.example.com/v1/*; a * may stand for a host, its start, the port, or in the path"
)
UrlPattern = Annotated[str, *text_like(URL_PATTERN, 512, URL_HELP)]

_METHODS = "GET|HEAD|OPTIONS|POST|PUT|PATCH|DELETE"
_Method = Annotated[str, *text_like(_METHODS, 7, f"must be one of {_METHODS.replace('|', ', ')}")]
_ANY_HOST = "https?://[*]([:/].*)?"


class BasicAuth(Model):
    username: Annotated[str, *text_like("[!-9;-~]*", 256, "must be printable ASCII, with no space or ':'")]
    """The user's name."""
    password: SecretSource
    """The password or token."""


class NetworkEntry(Model):
    url: UrlPattern
    """What may be reached, as in a policy's lists. With no path it is the whole host."""
    methods: Annotated[list[_Method], Field(min_length=1, max_length=7)] | None = None
    """The HTTP methods that match. Default: all."""
    basic_auth: BasicAuth | None = None
    """Sent as the `Authorization` header. The agent never has it."""
    headers: Annotated[list[Header], *named_list(8)] = []
    """Headers to set, such as a token. The agent never has them."""
    timeout: Timeout | None = None
    """The most that one request or tunnel may take. Default: 10m, or a policy's `max.toolTimeout` if that is less."""
    idle_timeout: Timeout | None = None
    """The most that it may go without a byte in either direction. Default: a policy's `max.toolIdleTimeout`."""
    semantics: Semantics | None = None
    """Whether a request writes, and whether it is safe to repeat. Default: by its method."""
    max_calls: Count | None = None
    """How many requests or tunnels may match this entry in the run. 0 forbids what it matches."""
    allow_during_wrap_up: Annotated[bool, Field(strict=True)] = False
    """Lets it work in the `wrapUp` time before the deadline."""
    approval: ApprovalMode | None = None
    """With `Required`, each request that matches waits for a person's approval, even if an earlier entry applies."""
    approval_timeout: Timeout | None = None
    """How long a request waits for that, before it is refused. Default: until the run's deadline."""

    rules = (
        Rule(
            "must name a host, since the entry has credentials",
            f"!self.url.matches('^{_ANY_HOST}$')"
            " || !(has(self.basicAuth) || has(self.headers) && size(self.headers) > 0)",
            lambda entry: not re.fullmatch(_ANY_HOST, entry.url) or not (entry.basic_auth or entry.headers),
            field="url",
        ),
    )


class Network(Model):
    allow: Annotated[list[NetworkEntry], Field(max_length=64)] = []
    """What the agent may reach over HTTP and HTTPS. The first entry that matches applies."""
