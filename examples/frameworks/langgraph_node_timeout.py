"""A LangGraph node whose own timeout comes before Curfew's. The tool is cancelled all the same."""

import asyncio

import script
from langgraph.errors import NodeTimeoutError
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph_agent import load_tools, scripted_model


async def main():
    tools = await load_tools()
    graph = StateGraph(MessagesState)
    graph.add_node("model", scripted_model)
    graph.add_node("tools", ToolNode(tools), timeout=5)
    graph.add_edge(START, "model")
    graph.add_edge("model", "tools")
    try:
        await graph.compile().ainvoke({"messages": script.PROMPT})
    except NodeTimeoutError as error:
        print(f"LangGraph gave up: {error}")
    [get_order] = (tool for tool in tools if tool.name == "get_order")
    print((await get_order.ainvoke({"order_ref": "A-1"}))[0]["text"])


asyncio.run(main())
