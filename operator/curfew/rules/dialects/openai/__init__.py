"""OpenAI's API, as OpenAI, Azure and compatible servers speak it."""

from decimal import Decimal
from urllib.parse import parse_qs

from curfew.api.wire.base import encode
from curfew.api.wire.plan import ProviderPlan
from curfew.rules.dialects.anthropic import ERROR_TYPES
from curfew.rules.dialects.base import Dialect, Endpoint, Route, RouteAccess, Wording, other_route, segments_of
from curfew.rules.dialects.openai.chat import Chat, Embeddings
from curfew.rules.dialects.openai.responses import COUNTING, Compaction, Responses

# Where Codex goes with a ChatGPT login.
CHATGPT_PATH = "/backend-api/codex"
_AZURE_HOSTS = (".azure.com", ".azure.us", ".azure-api.net")
_AZURE_VERSION = "2025-04-01-preview"
# Codex's search reports no usage. This is the list price of five web searches.
_SEARCH_FEE = Decimal("0.05")


class OpenAI(Dialect):
    sellers = ("openai", "anthropic", "google")
    metered = "chat/completions, responses, responses/compact, embeddings, alpha/search"
    base = "/v1"
    query = {"api-version": r"[\w.-]+"}

    def __init__(self, provider: ProviderPlan) -> None:
        super().__init__(provider)
        host = self.url.hostname or ""
        # A URL that names one deployment is a base like any other.
        self._is_azure = (host.endswith(_AZURE_HOSTS) or bool(provider.deployments)) and self.root.endswith(
            ("/openai", "/openai/v1") if self.root else ""
        )
        if self._is_azure:
            self.root = self.root.removesuffix("/v1").removesuffix("/openai") + "/openai/v1"
        self._endpoints: dict[str, Endpoint] = {
            "chat/completions": Chat(is_openais=self._is_azure or host.endswith((".openai.com", *_AZURE_HOSTS))),
            "responses": Responses(),
            "responses/compact": Compaction(),
            "embeddings": Embeddings(),
        }

    def default_url(self) -> str:
        return "https://api.openai.com/v1"

    def variables(self, url: str, key: str) -> dict[str, str]:
        variables = {"OPENAI_BASE_URL": url + self.base, "OPENAI_API_KEY": key}
        if not self._is_azure:
            return variables
        version = parse_qs(self.url.query).get("api-version", [_AZURE_VERSION])[0]
        return variables | {"AZURE_OPENAI_ENDPOINT": url, "AZURE_OPENAI_API_KEY": key, "OPENAI_API_VERSION": version}

    def key_header(self) -> tuple[str, str]:
        return ("Api-Key", "") if self._is_azure else ("Authorization", "Bearer ")

    @property
    def takes_caps(self) -> bool:
        return not self.root.endswith(CHATGPT_PATH)

    def bills_for(self, status: int, complaint: bytes) -> bool:
        """Azure does, where its content filter stops a prompt."""
        return status == 400 and b'"content_filter"' in complaint

    def route(self, method: str, path: str) -> Route | None:
        version, _, name = path.partition("/")
        if version == "v1":
            return self._route(method, name, f"{self.root}/{name}")
        if version != "openai" or not self._is_azure:
            return None
        segments, path = segments_of(name), f"{self.root.removesuffix('/v1')}/{name}"
        if segments[0] == "deployments" and len(segments) > 2:
            return self._route(method, name.split("/", 2)[2], path, deployment=segments[1])
        return self._route(method, name.removeprefix("v1/"), path)

    def error(self, status: int, message: str, code: str | None) -> Wording:
        error = {"error": {"type": ERROR_TYPES[status], "message": message, "code": code, "param": None}}
        # The SDK raises on the `error` member, and a reader of Responses events looks at the others.
        event = encode({"type": "error", "code": code, "message": message} | error)
        return Wording(status, encode(error), b"event: error\ndata: %b\n\n" % event)

    def _route(self, method: str, name: str, path: str, deployment: str | None = None) -> Route:
        segments = segments_of(name)
        if method == "POST" and name in self._endpoints:
            return Route(name=name, path=path, endpoint=self._endpoints[name], model=deployment)
        match method, segments:
            case "POST", _ if name == "alpha/search":
                return Route(name=name, path=path, flat_fee=_SEARCH_FEE)
            case "POST", _ if name == COUNTING:
                return Route(name=name, path=path, access=RouteAccess.ESSENTIAL)
            case "POST", _ if name in ("moderations", "conversations"):
                return Route(name=name, path=path, access=RouteAccess.FREE)
            case "POST", ["conversations", _, "items"]:
                return Route(name="conversations/items", path=path, access=RouteAccess.FREE)
            case ("POST", ["responses", response_id, "cancel"]) | ("GET", ["responses", response_id]):
                name = "GET responses" if method == "GET" else "responses/cancel"
                return Route(
                    name=name, path=path, access=RouteAccess.FREE, response_id=response_id, watches_response=True
                )
            case "GET" | "DELETE", ["responses", response_id, *_]:
                return Route(name=f"{method} responses", path=path, access=RouteAccess.FREE, response_id=response_id)
        return other_route(method, segments, path)


DIALECT = OpenAI
