"""A span for each call, by OpenTelemetry's MCP and GenAI conventions. Imported only when `OTEL_*` asks for it."""

import threading
from fnmatch import fnmatchcase

import requests
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from yarl import URL

from curfew.api.codes import Kind, ModelAPI, Outcome
from curfew.api.text import printable
from curfew.api.wire.ledger import CallEnded, CallStarted
from curfew.api.wire.plan import HttpPlan, Plan, ProviderPlan
from curfew.rules.call.admission import CallRequest

_W3C = TraceContextTextMapPropagator()
# The conventions' names for providers: by a host's name where that tells, else by the API.
_PROVIDERS_BY_HOST = {
    "*.openai.azure.com": "azure.ai.openai",
    "*.cognitiveservices.azure.com": "azure.ai.openai",
    "*.ai.azure.com": "azure.ai.inference",
    "bedrock*.amazonaws.com": "aws.bedrock",
    "bedrock*.api.aws": "aws.bedrock",
    "*aiplatform.*googleapis.com": "gcp.vertex_ai",
    "generativelanguage.googleapis.com": "gcp.gemini",
    "api.anthropic.com": "anthropic",
    "api.deepseek.com": "deepseek",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral_ai",
    "api.perplexity.ai": "perplexity",
    "api.x.ai": "x_ai",
}
_PROVIDERS_BY_API = {ModelAPI.BEDROCK: "aws.bedrock", ModelAPI.GEMINI: "gcp.gen_ai"}


class CallSpan:
    def __init__(self, span: Span) -> None:
        self._span = span
        # `traceparent` and `tracestate`, to pass on to the server.
        self.context: dict[str, str] = {}
        _W3C.inject(self.context, set_span_in_context(span))

    def end(self, line: CallEnded) -> None:
        _describe(
            self._span,
            {
                "curfew.outcome": line.outcome,
                "curfew.clock": line.clock,
                "curfew.reason": line.reason,
                "curfew.work": line.work,
                "curfew.side_effect": line.side_effect,
                "gen_ai.usage.input_tokens": line.input_tokens,
                "gen_ai.usage.output_tokens": line.output_tokens,
                "error.type": _error_type(line.outcome),
            },
        )
        if line.outcome is not Outcome.COMPLETED:
            self._span.set_status(StatusCode.ERROR, printable(line.message or ""))
        self._span.end()


class Tracer:
    def __init__(self, plan: Plan, proxy: URL | None = None) -> None:
        resource = Resource.create({"k8s.namespace.name": plan.namespace, "curfew.run": plan.run})
        if str(resource.attributes["service.name"]).startswith("unknown_service"):
            resource = resource.merge(Resource({"service.name": "curfew-gateway"}))
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        # Exports from its own thread and drops spans when its queue is full, so a dead collector slows nothing.
        self._provider.add_span_processor(
            BatchSpanProcessor(OTLPSpanExporter(session=_through(proxy) if proxy else None))
        )
        self._tracer = self._provider.get_tracer("curfew")
        self._providers = {provider.name: provider_name(provider) for provider in plan.providers}
        self._hosts = {(Kind.MODEL, provider.name): URL(provider.url).host for provider in plan.providers}
        for server in plan.servers:
            if isinstance(server.link, HttpPlan):
                self._hosts[Kind.TOOL, server.name] = URL(server.link.url).host

    def start(self, request: CallRequest, line: CallStarted) -> CallSpan:
        attributes: dict[str, object]
        if request.kind is Kind.TOOL:
            name = f"{request.method} {request.tool or ''}"
            attributes = {
                "mcp.method.name": request.method,
                "mcp.session.id": request.handle.get("session"),
                "mcp.protocol.version": request.handle.get("revision"),
                "jsonrpc.request.id": str(request.request_id),
                "gen_ai.tool.name": request.tool,
                "gen_ai.operation.name": "execute_tool" if request.tool else None,
            }
        elif request.url:
            name, attributes = request.method, {"http.request.method": request.method, "url.full": request.url}
        else:
            operation = operation_name(request.method) if request.price else None
            name = f"{operation or request.method} {request.model or ''}"
            attributes = {
                "gen_ai.operation.name": operation,
                "gen_ai.provider.name": self._providers[request.server],
                "gen_ai.request.model": request.model,
            }
        parent = _W3C.extract(request.trace or {}, Context())
        span = self._tracer.start_span(printable(name.strip()), parent, SpanKind.CLIENT)
        address = (
            URL(request.url, encoded=True).host if request.url else self._hosts.get((request.kind, request.server))
        )
        _describe(
            span, attributes | {"server.address": address, "curfew.server": request.server, "curfew.call": line.call}
        )
        return CallSpan(span)

    def flush(self, timeout: float) -> None:
        # The SDK's own timeout does not cover an exporter that is retrying.
        flusher = threading.Thread(target=self._provider.force_flush, daemon=True)
        flusher.start()
        flusher.join(timeout)


def provider_name(provider: ProviderPlan) -> str:
    host = URL(provider.url).host or ""
    by_host = (name for pattern, name in _PROVIDERS_BY_HOST.items() if fnmatchcase(host, pattern))
    return next(by_host, _PROVIDERS_BY_API.get(provider.api, provider.api.lower()))


def operation_name(endpoint: str) -> str:
    # Of Vertex's predictions, only embeddings are metered.
    if "embed" in endpoint.lower() or endpoint == "predict":
        return "embeddings"
    return "generate_content" if "generatecontent" in endpoint.lower() else "chat"


def _through(proxy: URL) -> requests.Session:
    session = requests.Session()
    session.trust_env, session.proxies = False, dict.fromkeys(("http", "https"), str(proxy))
    return session


def _describe(span: Span, attributes: dict[str, object]) -> None:
    for key, value in attributes.items():
        if value is not None:
            span.set_attribute(key, value if isinstance(value, int) else printable(str(value)))


def _error_type(outcome: Outcome) -> str | None:
    if outcome is Outcome.COMPLETED:
        return None
    return "tool_error" if outcome is Outcome.TOOL_ERROR else outcome.value
