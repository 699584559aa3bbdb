"""server-everything and server-filesystem over stdio, with the Python SDK's client in its default mode."""

import asyncio

import pytest
from mcp import Client, StdioServerParameters, types

from e2e.interop import peers
from tests.support.client import has
from tests.support.waiting import PATIENCE, until

LONG_OPERATION = "trigger-long-running-operation"
# These servers speak 2025-11-25, where subscriptions and roots are current.
pytestmark = pytest.mark.filterwarnings("ignore:.*as of 2026-07-28")


@pytest.fixture
def everything(start_gateway):
    async def start(*tools):
        server = {"name": "tools", **peers.packaged(peers.EVERYTHING, "stdio"), "tools": list(tools)}
        return await start_gateway(toolServers=[server])

    return start


async def text_from(client, tool, **arguments):
    return "\n".join(part.text for part in (await client.call_tool(tool, arguments)).content)


async def test_tools_resources_prompts_and_completions_are_what_they_are_directly(everything):
    async def survey(client):
        resources = (await client.list_resources()).resources
        prompt = types.PromptReference(type="ref/prompt", name="completable-prompt")
        answers = [
            await client.call_tool("echo", {"message": "grüß\u2028dich"}),
            await client.call_tool("get-tiny-image"),
            await client.call_tool("get-structured-content", {"location": "Chicago"}),
            await client.call_tool("get-sum", {"a": "not a number"}),
            await client.list_tools(),
            await client.list_resource_templates(),
            await client.read_resource(resources[0].uri),
            await client.get_prompt("args-prompt", {"city": "Oslo"}),
            await client.complete(prompt, {"name": "department", "value": "E"}),
        ]
        return [answer.model_dump() for answer in (*resources, *answers)]

    gateway = await everything()
    program, *arguments = peers.packaged(peers.EVERYTHING, "stdio")["stdio"]["command"]
    async with (
        Client(gateway.url()) as through,
        Client(StdioServerParameters(command=program, args=arguments)) as direct,
    ):
        assert await survey(through) == await survey(direct)


async def test_sampling_reaches_the_agents_model(everything):
    async def sample(_, request):
        reply = types.TextContent(type="text", text=request.messages[0].content.text.upper())
        return types.CreateMessageResult(role="assistant", content=reply, model="scripted")

    gateway = await everything()
    async with Client(gateway.url(), sampling_callback=sample) as client:
        assert "SAY THIS" in await text_from(client, "trigger-sampling-request", prompt="say this")


async def test_a_slow_answer_to_an_elicitation_does_not_fire_the_idle_clock(everything):
    async def fill_in(*_):
        await asyncio.sleep(4)
        return types.ElicitResult(action="accept", content={"name": "a slow typist"})

    gateway = await everything({"name": "trigger-elicitation-request", "idleTimeout": "3s"})
    async with Client(gateway.url(), elicitation_callback=fill_in) as client:
        assert "a slow typist" in await text_from(client, "trigger-elicitation-request")


async def test_progress_arrives_in_order_and_a_timeout_quotes_the_last(everything):
    steps = []

    async def note(progress, *_):
        steps.append(progress)

    gateway = await everything({"name": LONG_OPERATION, "timeout": "4s"})
    async with Client(gateway.url()) as client:
        await client.list_tools()  # The gateway learns here that the tool only reads.
        result = await client.call_tool(LONG_OPERATION, {"duration": 50, "steps": 100}, progress_callback=note)

    assert steps == list(range(1, len(steps) + 1))
    assert f"Last progress: {len(steps)} of 100" in result.content[0].text
    assert has(await gateway.line(tool=LONG_OPERATION), outcome="TimedOut", clock="Total", sideEffect="None")


async def test_updates_of_a_subscribed_resource_reach_the_agent(everything):
    updated = []

    async def note(message):
        if isinstance(message, types.ResourceUpdatedNotification):
            updated.append(str(message.params.uri))

    gateway = await everything()
    async with Client(gateway.url(), message_handler=note) as client:
        await client.subscribe_resource("demo://resource/dynamic/text/1")
        await client.call_tool("toggle-subscriber-updates")
        assert (await until(lambda: updated, "an update"))[0] == "demo://resource/dynamic/text/1"


async def test_server_filesystem_writes_and_reads_a_large_file_and_keeps_to_its_folder(start_gateway, tmp_path):
    (folder := tmp_path / "allowed").mkdir()
    content = "ein Stück Text\n" * 100_000
    gateway = await start_gateway(toolServers=[{"name": "tools", **peers.packaged(peers.FILESYSTEM, folder)}])
    async with Client(gateway.url()) as client:
        await client.list_tools()
        await client.call_tool("write_file", {"path": str(folder / "note"), "content": content})
        assert await text_from(client, "read_text_file", path=str(folder / "note")) == content
        assert "Access denied" in await text_from(client, "list_directory", path=str(tmp_path))

    assert (folder / "note").read_text() == content
    assert has(await gateway.line(tool="write_file"), outcome="Completed", sideEffect="Applied")
    assert has(await gateway.line(tool="read_text_file"), outcome="Completed", sideEffect="None")
    assert has(await gateway.line(tool="list_directory"), outcome="ToolError")


async def test_server_filesystem_follows_the_agents_roots(start_gateway, tmp_path):
    async def until_allowed(client, folder):
        async with asyncio.timeout(PATIENCE):
            while str(folder) not in await text_from(client, "list_allowed_directories"):
                await asyncio.sleep(0.1)

    async def list_roots(_):
        return types.ListRootsResult(roots=[types.Root(uri=root.as_uri())])

    (root := tmp_path / "first").mkdir()
    gateway = await start_gateway(toolServers=[{"name": "tools", **peers.packaged(peers.FILESYSTEM)}])
    async with Client(gateway.url(), list_roots_callback=list_roots) as client:
        await until_allowed(client, root)
        (root := tmp_path / "second").mkdir()
        await client.send_roots_list_changed()
        await until_allowed(client, root)
        assert "first" not in await text_from(client, "list_allowed_directories")
