"""The agent of wrap-up.yaml. It gathers until its tool calls are refused, and answers with what it has."""

import asyncio
import itertools
import os

import openai
from mcp import Client


async def main():
    findings = []
    async with Client(os.environ["CURFEW_MCP_LIBRARY_URL"], mode="legacy") as library:
        await library.list_tools()
        for page in itertools.count(1):
            result = await library.call_tool("search", {"page": page})
            print(result.content[0].text, flush=True)
            if result.is_error:
                break
            findings.append(result.content[0].text)
    async with openai.AsyncOpenAI() as client:
        prompt = "\n".join([*findings, "Write your answer."])
        completion = await client.chat.completions.create(
            model="gpt-4o", messages=[{"role": "user", "content": prompt}]
        )
    print(completion.choices[0].message.content)


asyncio.run(main())
