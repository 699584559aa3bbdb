"""The five questions that a dialect answers.

Which route is this (`Dialect.route`), what may it cost (`Endpoint.describe` and `classify`), where is it capped
(`Endpoint.cap_places`), what did it use (`Endpoint.reading`), and how is an error worded (`Dialect.error`).
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum, auto
from typing import ClassVar
from urllib.parse import parse_qsl, unquote, urlsplit

from curfew.api.text import clip
from curfew.api.wire.plan import ProviderPlan
from curfew.rules.dialects.document import BadRequest, Document, Path, quoted
from curfew.rules.dialects.keys import fold
from curfew.rules.dialects.reading import Reading, Splitter

METHODS_WITHOUT_BODY = ("GET", "HEAD", "DELETE")
_MODEL_LISTS = ("models", "foundation-models", "inference-profiles")
_CREDENTIALS = re.compile(
    r"(^|/)(client_secrets|(admin_)?(api_)?keys|service_accounts|auth_tokens|(reveal_|rotate_)?token)(/|:|$)"
    r"|(^|/)(realtime|live|chatkit)/(\w+_)?sessions",
    re.IGNORECASE,
)
# As `fold` gives them. With these a request that looks free could do anything.
_METHOD_OVERRIDES = ("method", "httpmethod", "xhttpmethodoverride", "httpheaders")
_REFERENCE = re.compile(r"(^|_)(url|uri|file|file_data)$|(?<!call)(?<!tool_use)(?<!turn)_id$")


class RouteAccess(Enum):
    """What becomes of a route that is not metered."""

    # Counting and model lists, without which agents do not work.
    ESSENTIAL = auto()
    FREE = auto()
    UNMETERED = auto()
    MINTS_CREDENTIAL = auto()


class Content(Enum):
    """What a part of a prompt may cost beyond its bytes."""

    TEXT = auto()
    # Text, around which the provider writes a hidden prompt.
    FRAMED_TEXT = auto()
    IMAGE = auto()
    # A file, audio, or anything that is held elsewhere.
    UNSEEN = auto()
    # A tool that the provider runs, as often as the model likes.
    HOSTED_TOOL = auto()


@dataclass(frozen=True, slots=True, kw_only=True)
class Route:
    # For the ledger, so it holds no ids.
    name: str
    # At the provider, as it is sent.
    path: str
    access: RouteAccess = RouteAccess.UNMETERED
    endpoint: "Endpoint | None" = None
    # What a request is charged whose answer says nothing of its cost.
    flat_fee: Decimal | None = None
    # Where the path says so, and not the body.
    model: str | None = None
    is_streamed: bool = False
    tier: Mapping[str, str] = field(default_factory=dict)
    # The stored response that the request is about, and whether it reads or cancels that itself.
    response_id: str | None = None
    watches_response: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class CapPlaces:
    """Where a request's output is capped. `bills/caps.py` does the capping."""

    # Any one of them caps it. A request with none gets the first.
    caps: tuple[Path, ...]
    # Lowered where they are given, and never added.
    also: tuple[Path, ...] = ()
    # Those of other models that work on the request, each with the lowest that it takes. They are always written.
    always: Mapping[Path, int] = field(default_factory=dict)
    # Names of which a server may know only one.
    spellings: tuple[str, ...] = ()
    least: int = 1
    zero_is_a_cap: bool = False
    # Thinking budgets, the lowest that the API takes, and whether it refuses a cap that is not above them.
    thinking: tuple[Path, ...] = ()
    least_thinking: int = 1024
    must_fit_thinking: bool = True


@dataclass(frozen=True, slots=True, kw_only=True)
class Intent:
    """What a request asks for, apart from its prompt."""

    model: str
    # How many answers may each be as long as the cap.
    choices: int = 1
    # Those that may answer too, such as fallbacks.
    other_models: tuple[str, ...] = ()
    # The member with which it leaves the choice of a model to the provider.
    delegates_by: str = ""
    is_streamed: bool = False
    is_background: bool = False
    # Whether the provider adds tokens of its own, other ones each time, which no answer shows as they come.
    is_open_ended: bool = False
    # An earlier response that the request goes on from.
    continues: str | None = None
    # What selects a variant of the price, such as `service_tier`.
    tier: Mapping[str, str] = field(default_factory=dict)
    # Words in the names of the rates that cannot apply.
    unused_rates: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class ToolResult:
    call_id: str
    result: bytes
    is_error: bool = False


@dataclass(frozen=True, slots=True)
class Count:
    """A request to the provider's free counting endpoint, and the member of its answer that has the count."""

    route: Route
    body: bytes
    member: str


@dataclass(frozen=True, slots=True)
class Wording:
    """An error of Curfew's, as the API's clients expect one: as a response, and as the end of a stream."""

    status: int
    body: bytes
    frame: bytes
    headers: Mapping[str, str] = field(default_factory=dict)


class Endpoint(ABC):
    """A route that is metered."""

    # The member that holds the conversation, those that are no tokens, and those that bring a hidden prompt.
    items: ClassVar[str]
    settings: ClassVar[Collection[str]]
    framed: ClassVar[Collection[str]] = ("tools",)
    # The members of a request, or of a part, that hold further parts.
    nested: ClassVar[Collection[str]] = ("content",)
    # The tokens of output that are set aside where the endpoint takes no cap.
    fixed_output: ClassVar[int] = 0
    # Whether each item is a request of its own, with a context window of its own.
    is_batch: ClassVar[bool] = False

    @abstractmethod
    def describe(self, request: Document, route: Route, model: str, body: bytes) -> Intent:
        """`model` is the real one, where the request names a deployment."""

    @abstractmethod
    def cap_places(self, request: Document, intent: Intent) -> CapPlaces | None:
        """None where it takes no cap."""

    @abstractmethod
    def classify(self, part: Document) -> Content | str:
        """A part of the prompt. Text is the id of something that the provider stores."""

    def classify_tool(self, tool: Document) -> Content:
        return Content.TEXT

    def tools(self, request: Document) -> Iterator[Document]:
        return request.objects("tools")

    def deferred_id(self, tool: Document) -> str | None:
        """For a tool that is not in the prompt until a part loads it: what `classify` gives for that part."""
        return None

    @abstractmethod
    def reading(self, request: Document, intent: Intent) -> Reading:
        """It may change the request, so that the answer reports its usage."""

    def amend(self, sent: Document, asked: Collection[str], complaint: str) -> None:
        """Take back a change of `reading`'s that the provider complains of. `asked` has the agent's own members."""
        return

    def count(self, request: Document, route: Route) -> Count | None:
        return None

    def tool_results(self, item: Document, awaited: Collection[str]) -> Iterator[ToolResult]:
        return iter(())


class Dialect(ABC):
    # Whose prices apply, as genai-prices names them, where the URL is nobody's that it knows.
    sellers: ClassVar[tuple[str, ...]]
    # The names of the metered routes, for a refusal.
    metered: ClassVar[str]
    # What follows `/models/<provider>` in the base URL that the API's SDKs expect.
    base: ClassVar[str] = ""
    # Where streams are not server-sent events.
    splitter: ClassVar[type[Splitter] | None] = None
    # The query parameters that the API's clients send on a metered route, each with a pattern for its value.
    query: ClassVar[Mapping[str, str]] = {}
    refused_headers: ClassVar[tuple[str, ...]] = ()
    # The headers that ask for a tier or tell of one, each with its selector.
    tier_headers: ClassVar[Mapping[str, str]] = {}

    def __init__(self, provider: ProviderPlan) -> None:
        self.provider = provider
        self.url = urlsplit(provider.url or self.default_url())
        self.root = self.url.path.rstrip("/")
        self._own_query = {pair.partition("=")[0] for pair in self.url.query.split("&")}

    def check_options(self, route: Route, raw_query: str, headers: Mapping[str, str]) -> None:
        """Raises BadRequest where a query or a header could change the request or its answer unseen."""
        # The provider's `url` has the last word on these.
        pairs = [pair for pair in raw_query.split("&") if pair.partition("=")[0] not in self._own_query]
        seen = set(self._own_query)
        for name, value in parse_qsl("&".join(pairs), keep_blank_values=True):
            what = f"the query parameter {quoted(name)}"
            if fold(name).removeprefix("$") in _METHOD_OVERRIDES:
                raise BadRequest(f"{what} could change the request's method. Leave it out")
            if route.endpoint and name in seen:
                raise BadRequest(f"{what} is given twice. Send it once")
            if route.endpoint and not (name in self.query and re.fullmatch(self.query[name], value)):
                raise BadRequest(f"{what} could change the answer. Leave it out, or put it in the provider's `url`")
            seen.add(name)
        for name in self.refused_headers:
            if route.endpoint and name in headers:
                raise BadRequest(f"the header {name} could change the answer. Leave it out")

    def tier_in(self, headers: Mapping[str, str]) -> dict[str, str]:
        return tier_of(**{selector: headers.get(name) for name, selector in self.tier_headers.items()})

    @property
    def takes_caps(self) -> bool:
        return True

    def bills_for(self, status: int, complaint: bytes) -> bool:
        """Whether the prompt of a request that got this error is paid for all the same."""
        return False

    @abstractmethod
    def default_url(self) -> str:
        """Empty where the manifest must give one."""

    @abstractmethod
    def variables(self, url: str, key: str) -> dict[str, str]:
        """What points the API's clients at `url`, which ends in `/models/<provider>`, with a placeholder key."""

    @abstractmethod
    def key_header(self) -> tuple[str, str]:
        """The header that takes the key, and what stands before the key in it."""

    @abstractmethod
    def route(self, method: str, path: str) -> Route | None:
        """`path` follows `/models/<provider>/`, as it was sent. None where the API has nothing there."""

    @abstractmethod
    def error(self, status: int, message: str, code: str | None) -> Wording: ...


def segments_of(path: str) -> list[str]:
    """Raises BadRequest where a server could read the path as leaving its base."""
    segments = [unquote(segment) for segment in path.split("/")]
    plain = "/".join(segments)
    if not plain.isprintable() or set(plain) & set("%\\;") or set(plain.split("/")) & {"", ".", ".."}:
        raise BadRequest("the path must name an endpoint below the provider's URL, with no empty or dot segment")
    return segments


def other_route(method: str, segments: list[str], path: str) -> Route:
    """One that the dialect does not know. Reading and deleting cost nothing."""
    if method in METHODS_WITHOUT_BODY:
        access = RouteAccess.ESSENTIAL if segments[0] in _MODEL_LISTS and method != "DELETE" else RouteAccess.FREE
        return Route(name=clip(f"{method} {segments[0]}", 64), path=path, access=access)
    access = RouteAccess.MINTS_CREDENTIAL if _CREDENTIALS.search("/".join(segments)) else RouteAccess.UNMETERED
    words = [segments[0], *(word for word in segments[1:2] if re.fullmatch("[a-z_]+", word))]
    return Route(name=clip("/".join(words), 64), path=path, access=access)


def classify_unknown(part: Document) -> Content:
    """A part of a type that is newer than Curfew is bounded by its bytes, unless it points elsewhere."""
    names = {*part.members, *part.object("source").members}
    is_reference = ("id" in names and names <= {"type", "id", "status"}) or any(map(_REFERENCE.search, names))
    return Content.UNSEEN if is_reference else Content.TEXT


def unused_cache_rates(body: bytes, mark: bytes = b"") -> tuple[str, ...]:
    """`mark` is what a request must hold for anything to be written to the cache."""
    if mark not in body:
        return ("cache_write",)
    return () if b'"ttl"' in body and re.search(rb'"ttl"\s*:\s*"\d+h"', body) else ("cache_write_1h",)


def tier_of(**selectors: object) -> dict[str, str]:
    return {name: value[:32].lower() for name, value in selectors.items() if isinstance(value, str) and value}


def vertex_tier(path: str) -> dict[str, str]:
    """A region has a dash in its name, and a group of them, such as `eu`, has none."""
    region = found[1] if (found := re.search("/locations/([^/]+)/", path)) else "global"
    return {"platform": "vertex"} | ({} if region == "global" else {"region": "single" if "-" in region else "multi"})
