"""Anthropic's API, as Anthropic, Vertex and Foundry speak it."""

import re

from curfew.api.text import clip
from curfew.api.wire.base import encode
from curfew.api.wire.plan import ProviderPlan
from curfew.rules.dialects.anthropic.messages import COUNTING, Messages, VertexMessages
from curfew.rules.dialects.base import Dialect, Route, RouteAccess, Wording, other_route, segments_of, vertex_tier

ERROR_TYPES = {
    400: "invalid_request_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    426: "invalid_request_error",
    502: "api_error",
    503: "overloaded_error",
    504: "timeout_error",
}
_VERTEX_ROOT = re.compile(r".*/projects/(?P<project>[^/]+)/locations/(?P<region>[^/]+)")
_VERTEX_PATH = re.compile(r"v1/projects/[^/]+/locations/[^/]+/(publishers/anthropic/models/[^/]+)")


class Anthropic(Dialect):
    sellers = ("anthropic", "openai", "google")
    metered = "messages, and on Vertex rawPredict and streamRawPredict"
    query = {"beta": "true", "alt": "sse"}

    def __init__(self, provider: ProviderPlan) -> None:
        super().__init__(provider)
        self._vertex = _VERTEX_ROOT.fullmatch(self.root)

    def default_url(self) -> str:
        return "https://api.anthropic.com"

    def variables(self, url: str, key: str) -> dict[str, str]:
        if self._vertex:
            return {
                "ANTHROPIC_VERTEX_BASE_URL": f"{url}/v1",
                "ANTHROPIC_VERTEX_PROJECT_ID": self._vertex["project"],
                "CLOUD_ML_REGION": self._vertex["region"],
                # With this header the client looks for no credentials of Google's.
                "ANTHROPIC_CUSTOM_HEADERS": f"Authorization: Bearer {key}",
            }
        variables = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": key}
        if self.root.endswith("/anthropic"):
            variables |= {"ANTHROPIC_FOUNDRY_BASE_URL": url, "ANTHROPIC_FOUNDRY_API_KEY": key}
        return variables

    def key_header(self) -> tuple[str, str]:
        return ("Authorization", "Bearer ") if self._vertex else ("X-Api-Key", "")

    def route(self, method: str, path: str) -> Route | None:
        if self._vertex:
            return self._route_on_vertex(method, path)
        # Some clients take the base URL to include `/v1`.
        if not path.startswith(("v1/", "messages", "models")):
            return None
        name = path.removeprefix("v1/")
        segments, path = segments_of(name), f"{self.root}/v1/{name}"
        if (method, name) == ("POST", "messages"):
            return Route(name=name, path=path, endpoint=Messages())
        if (method, name) == ("POST", COUNTING):
            return Route(name=name, path=path, access=RouteAccess.ESSENTIAL)
        return other_route(method, segments, path)

    def _route_on_vertex(self, method: str, path: str) -> Route | None:
        """The URL's project and region stand for the agent's."""
        if method != "POST" or not (match := _VERTEX_PATH.fullmatch(path)):
            return None
        model, _, verb = segments_of(match[1])[-1].rpartition(":")
        path = f"{self.root}/{match[1]}"
        if verb not in ("rawPredict", "streamRawPredict"):
            return Route(name=clip(verb, 64), path=path)
        if model == "count-tokens":
            return Route(name=model, path=path, access=RouteAccess.ESSENTIAL)
        return Route(name=verb, path=path, endpoint=VertexMessages(), model=model, tier=vertex_tier(path))

    def error(self, status: int, message: str, code: str | None) -> Wording:
        body = encode({"type": "error", "error": {"type": ERROR_TYPES[status], "message": message, "code": code}})
        return Wording(status, body, b"event: error\ndata: %b\n\n" % body)


DIALECT = Anthropic
