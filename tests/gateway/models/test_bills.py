"""What an answer's usage is booked as. Each price is worked out by hand, in dollars for a million tokens."""

import pytest

MILLION = 1_000_000
SEARCH = {"type": "web_search_call", "id": "ws_1"}
# claude-sonnet-4-5: 3 in, 15 out, 0.30 to read the cache, 3.75 and 6 to write it. gpt-4o: 2.50 in, 1.25 cached, 10 out.
BILLS = {
    "Anthropic's cache reads and writes": (
        "messages",
        {
            "usage": {
                "input_tokens": 10,
                "cache_read_input_tokens": 10_000,
                "cache_creation_input_tokens": 3000,
                "cache_creation": {"ephemeral_5m_input_tokens": 2000, "ephemeral_1h_input_tokens": 1000},
                "output_tokens": 100,
            }
        },
        (13_010, 100, 30 + 3000 + 7500 + 6000 + 1500),
    ),
    "a compaction that the totals leave out": (
        "messages",
        {
            "usage": {
                "input_tokens": 1000,
                "output_tokens": 100,
                "iterations": [
                    {"type": "compaction", "input_tokens": 50_000, "output_tokens": 2000},
                    {"type": "message", "input_tokens": 1000, "output_tokens": 100},
                ],
            }
        },
        (51_000, 2100, 153_000 + 31_500),
    ),
    "Anthropic's searches": (
        "messages",
        {"usage": {"input_tokens": 1000, "output_tokens": 100, "server_tool_use": {"web_search_requests": 3}}},
        (1000, 100, 3000 + 1500 + 30_000),
    ),
    "cache reads in a completion": (
        "chat/completions",
        {"usage": {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 800}}},
        (1000, 10, 500 + 1000 + 100),
    ),
    "cache reads and searches in a response": (
        "responses",
        {
            "usage": {"input_tokens": 1000, "output_tokens": 10, "input_tokens_details": {"cached_tokens": 800}},
            "output": [SEARCH, SEARCH, {"type": "file_search_call"}],
        },
        (1000, 10, 500 + 1000 + 100 + 20_000 + 2500),
    ),
    "an advisor's turn on a dearer model": (
        "messages",
        {
            "usage": {
                "input_tokens": 1000,
                "output_tokens": 100,
                "server_tool_use": {"web_search_requests": 1},
                "iterations": [
                    {"type": "message", "input_tokens": 1000, "output_tokens": 100},
                    {
                        "type": "advisor_message",
                        "model": "claude-opus-4-1",
                        "input_tokens": 2000,
                        "output_tokens": 1000,
                    },
                ],
            }
        },
        (3000, 1100, 4500 + 10_000 + 30_000 + 75_000),
    ),
    "another model than was asked for": (
        "chat/completions",
        {"model": "gpt-4o-2024-05-13", "usage": {"prompt_tokens": 1000, "completion_tokens": 10}},
        (1000, 10, 5000 + 150),
    ),
    "12-hour cache writes": (
        "responses",
        {
            "model": "gpt-6.1-sol",
            "usage": {
                "input_tokens": 3000,
                "output_tokens": 10,
                "input_tokens_details": {
                    "cache_write_tokens": 3000,
                    "cache_write_tokens_details": {"ttl_12h_tokens": 1000},
                },
            },
        },
        (3000, 10, 5000 + 4000 + 100),
    ),
    "a faster tier": (
        "chat/completions",
        {"service_tier": "priority", "usage": {"prompt_tokens": 1000, "completion_tokens": 10}},
        (1000, 10, 4250 + 170),
    ),
    "OpenRouter's stated cost": (
        "chat/completions",
        {"usage": {"prompt_tokens": 1000, "completion_tokens": 10, "cost": 0.02}},
        (1000, 10, 20_000),
    ),
    "OpenRouter's fee beside the user's own key": (
        "chat/completions",
        {
            "usage": {
                "prompt_tokens": 1,
                "completion_tokens": 5,
                "cost": 0.001,
                "is_byok": True,
                "cost_details": {"upstream_inference_cost": 0.02},
            }
        },
        (1, 5, 21_000),
    ),
    "Perplexity's stated cost": (
        "chat/completions",
        {"usage": {"prompt_tokens": 1, "completion_tokens": 5, "cost": {"total_cost": 0.006}}},
        (1, 5, 6000),
    ),
    "xAI's stated cost": (
        "chat/completions",
        {"usage": {"prompt_tokens": 1, "completion_tokens": 5, "cost_in_usd_ticks": 70_000_000}},
        (1, 5, 7000),
    ),
    "DeepSeek's cache hits": (
        "chat/completions",
        {"usage": {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_cache_hit_tokens": 800}},
        (1000, 10, 500 + 1000 + 100),
    ),
    "Groq's place for usage": (
        "chat/completions",
        {"usage": None, "x_groq": {"usage": {"prompt_tokens": 1000, "completion_tokens": 10}}},
        (1000, 10, 2500 + 100),
    ),
    # gemini-2.5-flash: 0.30 in, 0.03 cached, 2.50 out, and 35,000 for a grounded prompt.
    "Gemini's cache, thoughts and search": (
        "gemini",
        {
            "candidates": [{"finishReason": "STOP", "groundingMetadata": {"webSearchQueries": ["a", "b"]}}],
            "usageMetadata": {
                "promptTokenCount": 1000,
                "cachedContentTokenCount": 800,
                "toolUsePromptTokenCount": 100,
                "candidatesTokenCount": 10,
                "thoughtsTokenCount": 90,
            },
        },
        (1100, 100, 90 + 24 + 250 + 35_000),
    ),
    # Bedrock's regional prices are a tenth above Anthropic's.
    "Bedrock's cache, which inputTokens leaves out": (
        "converse",
        {"usage": {"inputTokens": 100, "cacheReadInputTokens": 1000, "cacheWriteInputTokens": 200, "outputTokens": 10}},
        (1300, 10, 330 + 330 + 825 + 165),
    ),
    "LiteLLM's cache writes, of which some last an hour": (
        "chat/completions",
        {
            "model": "claude-opus-4-6",
            "usage": {
                "prompt_tokens": 10_010,
                "completion_tokens": 1,
                "prompt_tokens_details": {
                    "cache_creation_tokens": 10_000,
                    "cache_creation_token_details": {"ephemeral_1h_input_tokens": 1000},
                },
            },
        },
        (10_010, 1, 50 + 56_250 + 10_000 + 25),
    ),
    "a proxy's cache reads, which its input leaves out": (
        "chat/completions",
        {"usage": {"prompt_tokens": 10, "completion_tokens": 10, "cache_read_input_tokens": 800}},
        (810, 10, 25 + 1000 + 100),
    ),
    "a proxy that has no price, and says zero": (
        "chat/completions",
        {"usage": {"prompt_tokens": 1000, "completion_tokens": 10, "cost": 0}},
        (1000, 10, 2500 + 100),
    ),
    # gpt-image-1: 5 in, 40 out.
    "images, and a search but not the page that it opens": (
        "responses",
        {
            "usage": {"input_tokens": 1000, "output_tokens": 10},
            "output": [{"type": "image_generation_call"}, SEARCH, SEARCH | {"action": {"type": "open_page"}}],
            "tool_usage": {
                "image_gen": {"input_tokens": 100, "output_tokens": 4000},
                "web_search": {"num_requests": 1},
            },
        },
        (1100, 4010, 2600 + 500 + 160_000 + 10_000),
    ),
    "Vertex's priority, as the answer tells it": (
        "gemini",
        {"usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 10, "trafficType": "ON_DEMAND_PRIORITY"}},
        (1000, 10, 1.8 * 325),
    ),
    "a prompt that Model Armor blocks": (
        "gemini",
        {
            "candidates": [],
            "promptFeedback": {"blockReason": "MODEL_ARMOR"},
            "usageMetadata": {"trafficType": "ON_DEMAND"},
        },
        (0, 0, 0),
    ),
    "a prompt that a guardrail blocks": (
        "converse",
        {"stopReason": "guardrail_intervened", "usage": {"inputTokens": 0, "outputTokens": 0, "totalTokens": 0}},
        (0, 0, 0),
    ),
    "the same in InvokeModel": ("invoke", {"amazon-bedrock-guardrailAction": "INTERVENED", "usage": None}, (0, 0, 0)),
    "reasoning that only the total has": (
        "chat/completions",
        {"usage": {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1510}},
        (1000, 510, 2500 + 5100),
    ),
}


async def test_every_part_of_a_bill_is_booked(run):
    gateway, agent = await run(clouds=True)
    for number, (name, (endpoint, says, (inputs, outputs, price))) in enumerate(BILLS.items(), 1):
        await agent.ask(endpoint, how={"says": says})
        line = await gateway.line(call=number)
        assert (line["inputTokens"], line["outputTokens"]) == (inputs, outputs), name
        assert line["costUSD"] == pytest.approx(price / MILLION) and "estimated" not in line, name
