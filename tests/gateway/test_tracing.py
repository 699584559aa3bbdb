import socket

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from curfew.api.codes import ModelAPI
from curfew.api.wire.plan import ProviderPlan
from curfew.gateway.tracing import operation_name, provider_name
from tests.support.client import has, text_of
from tests.support.waiting import until

TRACE, AGENTS_SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE}-{AGENTS_SPAN}-01"


async def test_a_call_is_a_span_under_the_agents_trace_and_the_tool_is_under_that(run, server):
    spans = []

    async def collect(request):
        export = ExportTraceServiceRequest.FromString(await request.read())
        spans.extend(
            span for resource in export.resource_spans for scope in resource.scope_spans for span in scope.spans
        )
        return web.Response()

    async with RawTestServer(collect) as collector:
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": str(collector.make_url("")), "OTEL_BSP_SCHEDULE_DELAY": "50"}
        _, agent = await run(env=env, timeout="2s")
        await agent.call("look\nup", {"card": "4111-1111"}, id=7, meta={"traceparent": TRACEPARENT, "baggage": "a=b"})
        [span] = await until(lambda: [span for span in spans if span.name == "tools/call look\\nup"])

    assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, AGENTS_SPAN)
    assert has((await server.next()).meta, traceparent=f"00-{TRACE}-{span.span_id.hex()}-01", baggage="a=b")
    expected = {
        "mcp.method.name": "tools/call",
        "mcp.protocol.version": "2025-11-25",
        "gen_ai.tool.name": "look\\nup",
        "gen_ai.operation.name": "execute_tool",
        "jsonrpc.request.id": "7",
        "server.address": "127.0.0.1",
        "error.type": "TimedOut",
        "curfew.clock": "Total",
    }
    assert has({attribute.key: attribute.value.string_value for attribute in span.attributes}, **expected)
    assert "4111-1111" not in str(span)


@pytest.mark.parametrize(
    ("api", "url", "endpoint", "provider", "operation"),
    [
        ("OpenAI", "https://api.openai.com/v1", "responses", "openai", "chat"),
        ("OpenAI", "https://ours.openai.azure.com/openai/v1", "embeddings", "azure.ai.openai", "embeddings"),
        ("Anthropic", "https://us-east5-aiplatform.googleapis.com", "rawPredict", "gcp.vertex_ai", "chat"),
        ("Gemini", "https://generativelanguage.googleapis.com", "batchEmbedContents", "gcp.gemini", "embeddings"),
        ("Gemini", "https://us-east5-aiplatform.googleapis.com", "predict", "gcp.vertex_ai", "embeddings"),
        ("Gemini", "https://proxy.example", "streamGenerateContent", "gcp.gen_ai", "generate_content"),
        ("Bedrock", "https://proxy.example", "converse", "aws.bedrock", "chat"),
    ],
)
def test_providers_and_operations_have_the_conventions_names(api, url, endpoint, provider, operation):
    plan = ProviderPlan(name="models", api=ModelAPI(api), url=url, timeout=1)
    assert (provider_name(plan), operation_name(endpoint)) == (provider, operation)
    assert provider in {name.value for name in gen_ai_attributes.GenAiProviderNameValues}
    assert operation in {name.value for name in gen_ai_attributes.GenAiOperationNameValues}


async def test_a_collector_that_hangs_holds_up_neither_calls_nor_the_exit(run, server):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_BSP_SCHEDULE_DELAY": "1", "OTEL_EXPORTER_OTLP_TIMEOUT": "600"}
        gateway, agent = await run(env=env)
        server.answer_at_once()
        for _ in range(20):
            assert text_of(await agent.call()) == "done"
        assert await gateway.terminate() == 0


async def test_without_otel_variables_nothing_heavy_is_imported_and_the_agents_context_passes(run, server):
    gateway, agent = await run(env={"PYTHONPROFILEIMPORTTIME": "1"})
    agent.call(meta={"traceparent": TRACEPARENT})

    assert (await server.next()).meta["traceparent"] == TRACEPARENT
    imported = {line.rpartition("|")[2].strip() for line in gateway.log().splitlines()}
    assert "aiohttp" in imported
    assert not imported & {"opentelemetry", "genai_prices", "pydantic", "kopf", "kubernetes", "yaml", "rich"}
