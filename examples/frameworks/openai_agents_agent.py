"""An agent on the OpenAI Agents SDK under Curfew. Needs openai-agents."""

import asyncio
import os

import script
from agents import Agent, Runner
from agents.mcp import MCPServerStreamableHttp
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call


def answer(call):
    outputs = [item["output"] for item in call.input if item.get("type") == "function_call_output"]
    return [assistant_message(script.answer(output[0]["text"] for output in outputs))]


async def main():
    calls = [[function_call(name, arguments, call_id=name)] for name, arguments in script.CALLS]
    model = ScriptedModel([*calls, ModelStep.respond(answer)])

    shop = MCPServerStreamableHttp(
        {"url": os.environ["CURFEW_MCP_SHOP_URL"]},
        client_session_timeout_seconds=None,  # The default is 5 s.
    )
    async with shop:
        result = await Runner.run(Agent("buyer", model=model, mcp_servers=[shop]), script.PROMPT)
    print(result.final_output)


asyncio.run(main())
