"""Every field of the pinned official SDKs has a class, so an SDK's upgrade shows what is new.

| Class | Means |
|---|---|
| priced | Its value changes the rates or the fees that are booked |
| bounded | It can add tokens, and the reservation allows for them |
| refused | Under a limit on dollars the request is not sent |
| free | It changes no bill, or what it costs is in the counts of a bounded field |
"""

import typing
from decimal import Decimal

import botocore.session
import pytest
from anthropic.types import beta
from google.genai import types as google
from openai import types as openai
from openai.types import chat, responses
from pydantic import BaseModel
from typing_extensions import get_type_hints, is_typeddict

from curfew.api.wire.amounts import Ceilings
from curfew.rules.dialects.anthropic.messages import Messages, MessagesReading
from curfew.rules.dialects.base import Content
from curfew.rules.dialects.bedrock import Bedrock, ConverseReading
from curfew.rules.dialects.document import Document
from curfew.rules.dialects.gemini import GeminiReading
from curfew.rules.dialects.openai.chat import ChatReading
from curfew.rules.dialects.openai.responses import Responses, ResponsesReading
from tests.support.estimates import CHAT, CONVERSE, GEMINI, MESSAGES, RESPONSES, estimate_of

BEDROCK = botocore.session.get_session().get_service_model("bedrock-runtime")
PLENTY = Ceilings(cost_usd=Decimal(1000))


def leaves(annotation):
    inner = typing.get_args(annotation)
    return [leaf for one in inner for leaf in leaves(one)] if inner else [annotation]


def members(kind):
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return {field.alias or name: field.annotation for name, field in kind.model_fields.items()}
    return get_type_hints(kind) if is_typeddict(kind) else {}


def numbers_in(annotation, path=""):
    """The dotted paths of all that can hold a number."""
    for kind in leaves(annotation):
        if kind in (int, float):
            yield path
        for name, inner in members(kind).items():
            yield from numbers_in(inner, f"{path}.{name}" if path else name)


def numbers_in_shape(shape, path=""):
    if shape.type_name in ("integer", "long", "double", "float"):
        yield path
    if shape.type_name == "list":
        yield from numbers_in_shape(shape.member, path)
    for name, inner in getattr(shape, "members", {}).items():
        yield from numbers_in_shape(inner, f"{path}.{name}" if path else name)


def types_of(union):
    return {name for kind in leaves(union) for name in leaves(members(kind).get("type")) if isinstance(name, str)}


def classed(**classes):
    return {field: name for name, fields in classes.items() for field in fields.split()}


OPENAI = """model instructions input messages tools functions text response_format prediction conversation prompt n
previous_response_id context_management reasoning max_tokens max_completion_tokens max_output_tokens image"""
OPENAI_FREE = """access_programs audio background background_options dimensions encoding_format frequency_penalty
function_call include logit_bias logprobs max_tool_calls metadata moderation parallel_tool_calls presence_penalty
prompt_cache_key prompt_cache_retention reasoning_effort safety_identifier seed stop storage_routing store stream
stream_options temperature tool_choice top_logprobs top_p truncation user verbosity"""
REQUESTS = {
    "OpenAI": (
        {
            *members(chat.completion_create_params.CompletionCreateParamsStreaming),
            *members(responses.response_create_params.ResponseCreateParamsStreaming),
            *members(responses.ResponseCompactParams),
            *members(openai.EmbeddingCreateParams),
        },
        classed(
            priced="service_tier modalities prompt_cache_options web_search_options", bounded=OPENAI, free=OPENAI_FREE
        ),
    ),
    "Anthropic": (
        set(members(beta.message_create_params.MessageCreateParamsStreaming)),
        classed(
            priced="speed inference_geo cache_control",
            bounded="""model messages system tools output_config max_tokens thinking compaction container
            context_management mcp_servers resumption thread""",
            refused="fallbacks",
            free="""betas billing_policy diagnostics fallback_credit_token metadata server_timeout_minutes service_tier
            stop_sequences stream temperature tool_choice top_k top_p user_profile_id workspace_id""",
        ),
    ),
    "Gemini": (
        {*members(google.GenerateContentConfig), *members(google.EmbedContentConfig)},
        classed(
            priced="serviceTier responseModalities tools",
            bounded="""systemInstruction cachedContent continuationToken candidateCount maxOutputTokens thinkingConfig
            responseSchema responseJsonSchema title""",
            refused="routingConfig",
            free="""audioTimestamp audioTrackExtraction audioTranscriptionConfig autoTruncate automaticContinuation
            automaticFunctionCalling cacheControl documentOcr enableEnhancedCivicAnswers frequencyPenalty
            generationOutputConfig httpOptions imageConfig labels logprobs mediaResolution mimeType modelArmorConfig
            modelSelectionConfig outputDimensionality presencePenalty responseLogprobs responseMimeType safetySettings
            seed shouldReturnHttpResponse speechConfig stopSequences store taskType temperature toolConfig topK topP""",
        ),
    ),
    "Bedrock": (
        {name for verb in ("Converse", "InvokeModel") for name in BEDROCK.operation_model(verb).input_shape.members},
        classed(
            priced="serviceTier performanceConfig performanceConfigLatency",
            bounded="""modelId body messages system toolConfig outputConfig promptVariables inferenceConfig
            additionalModelRequestFields""",
            # A guardrail is billed by a service of its own, as the manual says.
            free="""accept additionalModelResponseFieldPaths contentType guardrailConfig guardrailIdentifier
            guardrailVersion projectIdentifier requestMetadata trace""",
        ),
    ),
}
# The SDK takes these three beside its typed parameters.
UNTYPED = {"temperature", "top_k", "top_p"}


@pytest.mark.parametrize("api", REQUESTS)
def test_every_field_of_a_request_has_a_class(api):
    fields, classes = REQUESTS[api]
    assert fields - classes.keys() == set(), "class these, and teach the dialect any that are not free"
    assert classes.keys() - fields <= UNTYPED


@pytest.mark.parametrize(
    ("path", "api"),
    [(CHAT, "OpenAI"), (RESPONSES, "OpenAI"), (MESSAGES, "Anthropic"), (GEMINI, "Gemini"), (CONVERSE, "Bedrock")],
)
def test_no_bounded_field_is_left_out_of_the_reservation(path, api):
    counts = ("model", "n", "max_tokens", "max_completion_tokens", "max_output_tokens", "inferenceConfig")
    for field in (name for name, kind in REQUESTS[api][1].items() if kind == "bounded" and name not in counts):
        demand = estimate_of(path, {"model": "gpt-4o", field: "x" * 5000}).demand
        assert demand.reserve(PLENTY, PLENTY).input_tokens > 5000, field


@pytest.mark.parametrize(
    ("reading", "numbers"),
    [
        (ChatReading, [*numbers_in(openai.CompletionUsage), *numbers_in(openai.create_embedding_response.Usage)]),
        (ResponsesReading, [*numbers_in(responses.ResponseUsage)]),
        (MessagesReading, [*numbers_in(beta.BetaUsage), *numbers_in(beta.BetaMessageDeltaUsage)]),
        (GeminiReading, [*numbers_in(google.GenerateContentResponseUsageMetadata)]),
        (ConverseReading, [*numbers_in_shape(BEDROCK.shape_for("TokenUsage"))]),
    ],
)
def test_every_number_in_a_usage_block_is_known(reading, numbers):
    assert reading.fields.input in numbers and set(numbers) <= reading.fields.counts


def test_the_other_things_that_an_answer_says_of_its_bill_are_known():
    assert members(responses.response.ToolUsage).keys() == {"image_gen", "web_search"}
    words = {name for name, kind in members(beta.BetaUsage).items() if not any(numbers_in(kind, name))}
    assert words == {"speed", "inference_geo", "service_tier", "fallback_credit"}
    headers = (
        one.serialization.get("name", "")
        for one in BEDROCK.operation_model("InvokeModel").output_shape.members.values()
    )
    assert {name for name in headers if name.startswith("X-")} == Bedrock.tier_headers.keys()


TOOLS = {
    Responses: (
        types_of(responses.ToolParam),
        classed(
            agents="function custom namespace apply_patch computer computer_use_preview local_shell",
            hosted="""clock code_interpreter file_search image_generation mcp programmatic_tool_calling shell
            tool_search video_read web_search web_search_preview""",
        ),
    ),
    Messages: (
        types_of(beta.BetaToolUnionParam),
        classed(
            agents="custom bash browser_toolset computer computer_toolset memory text_editor",
            hosted="""advisor code_execution mcp_toolset tool_search_tool_bm25 tool_search_tool_regex wait web_fetch
            web_search""",
        ),
    ),
}


@pytest.mark.parametrize("endpoint", TOOLS)
def test_every_type_of_tool_has_a_class_and_the_providers_own_get_an_allowance(endpoint):
    types, classes = TOOLS[endpoint]
    for name in types:
        content = endpoint().classify_tool(Document.of_body(b'{"type": "%b"}' % name.encode()))
        assert (content is Content.HOSTED_TOOL) == (classes[name.partition("_20")[0]] == "hosted"), name


def test_every_tool_of_geminis_is_free_or_told_in_the_answer_or_pays_an_allowance():
    paid = {name for name in members(google.Tool) if estimate_of(GEMINI, {"tools": [{name: {}}]}).reading.paid_tools}
    assert paid == {"enterpriseWebSearch", "exaAiSearch", "googleMaps", "parallelAiSearch", "retrieval"}
