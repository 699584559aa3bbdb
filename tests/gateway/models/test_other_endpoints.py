"""With no option set, the account behind a provider's key is out of the agent's reach."""

from tests.support.model_agent import request_body

OTHERS = [
    *((method, f"{base}/files/f-1") for method in ("GET", "DELETE") for base in ("openai/v1", "anthropic/v1")),
    *(("GET", f"{base}/files") for base in ("openai/v1", "anthropic/v1", "azure/openai", "gemini/v1beta")),
    ("DELETE", "gemini/v1beta/files/f-1"),
    ("DELETE", "azure/openai/v1/files/f-1"),
    ("DELETE", "vector_stores/vs_1"),
    ("DELETE", "models/ft:gpt-4o:ours"),
    ("GET", "responses/resp_of_another"),
    ("GET", "messages/batches/b-1/results"),
    ("GET", "gemini/v1beta/models/veo-3/operations/o-1"),
    ("GET", "gemini/v1beta/models/gemini-2.5-flash:generateContent"),
    ("GET", "bedrock/async-invoke"),
    ("DELETE", "bedrock/custom-models/ours"),
    ("POST", "files"),
]


async def statuses(agent, requests):
    return {(await agent.send(method, path, json={} if method == "POST" else None)).status for method, path in requests}


async def test_the_accounts_files_and_the_like_are_refused_in_every_dialect(run, mock):
    _, agent = await run(clouds=True)
    assert await statuses(agent, OTHERS) == {403} and not mock.received
    _, agent = await run(clouds=True, otherEndpoints="Pass")
    assert 403 not in await statuses(agent, OTHERS) and len(mock.received) == len(OTHERS)


async def test_model_lists_counting_and_the_runs_own_responses_pass(run, mock):
    _, agent = await run(clouds=True)
    finished = (await agent.ask("responses")).json["id"]
    running = (await agent.ask("responses", background=True)).json["id"]
    await agent.ask("responses", stream=True, how={"end_after": 2})
    *_, broken = mock.responses
    needed = [
        *(("GET", f"responses/{own}{below}") for own in (finished, running, broken) for below in ("", "/input_items")),
        *(("GET", path) for path in ("models", "anthropic/v1/models", "gemini/v1beta/models/gemini-2.5-flash")),
        ("GET", "bedrock/inference-profiles?type=SYSTEM_DEFINED"),
        ("DELETE", f"responses/{finished}"),
    ]
    assert 403 not in await statuses(agent, needed)
    assert (await agent.send("POST", "messages/count_tokens", json=request_body("messages"))).status == 200
