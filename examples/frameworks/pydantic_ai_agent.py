"""A Pydantic AI agent under Curfew. Needs pydantic-ai-slim[mcp]."""

import os

import script
from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.function import FunctionModel


def respond(messages, _):
    results = [part.content for message in messages for part in message.parts if isinstance(part, ToolReturnPart)]
    if len(results) == len(script.CALLS):
        return ModelResponse([TextPart(script.answer(results))])
    return ModelResponse([ToolCallPart(*script.CALLS[len(results)])])


model = FunctionModel(respond)

shop = MCPToolset(
    os.environ["CURFEW_MCP_SHOP_URL"],
    init_timeout=None,  # The default is 5 s, and a stdio server may still be starting.
    read_timeout=None,  # The default is 5 minutes.
    tool_error_behavior="failed",  # The default asks the model to retry, and raises on a second failure.
)
result = Agent(model, toolsets=[shop]).run_sync(script.PROMPT)
print(result.output)
