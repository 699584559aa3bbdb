"""A LangGraph agent under Curfew. Needs langgraph and langchain-mcp-adapters."""

import asyncio
import json
import os

import script
from langchain_core.messages import AIMessage, ToolMessage
from langchain_mcp_adapters.client import MultiServerMCPClient
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


async def load_tools():
    servers = json.loads(os.environ["CURFEW_MCP_CONFIG_JSON"])["mcpServers"]
    # The adapter puts no limit of its own on a call, so there is none to lift.
    client = MultiServerMCPClient({name: {"transport": "http", "url": one["url"]} for name, one in servers.items()})
    return await client.get_tools()


def scripted_model(state):
    results = [message.text for message in state["messages"] if isinstance(message, ToolMessage)]
    if len(results) == len(script.CALLS):
        return {"messages": AIMessage(script.answer(results))}
    name, arguments = script.CALLS[len(results)]
    return {"messages": AIMessage("", tool_calls=[{"id": name, "name": name, "args": arguments}])}


async def main():
    graph = StateGraph(MessagesState)
    graph.add_node("model", scripted_model)
    graph.add_node("tools", ToolNode(await load_tools()))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    state = await graph.compile().ainvoke({"messages": script.PROMPT})
    print(state["messages"][-1].text)


if __name__ == "__main__":
    asyncio.run(main())
