"""Requests through the fence, where they need approval."""

import asyncio
import hashlib
import json

from tests.gateway.fence.conftest import TOKEN
from tests.support.approvals import answers, waiting
from tests.support.manifests import from_secret


async def test_a_request_is_shown_whole_and_sent_as_shown_although_an_earlier_entry_applies(fenced, site):
    first = {"url": site.url, "headers": [{"name": "X-Own", "valueFrom": from_secret("github", "token")}]}
    agent = await fenced(first, {"url": f"{site.url}/pay/*", "methods": ["POST"], "approval": "Required"})

    async def chunks():
        yield b'{"cents": '
        yield b"1.50}"

    headers = {"Content-Type": "application/json", "Cookie": "a=b", "X-Own": "forged"}
    paying = asyncio.create_task(agent.ask(f"{site.url}/p%61y/7?to=ada", "POST", data=chunks(), headers=headers))
    [asked] = await waiting(agent.gateway)
    assert asked["url"] == f"{site.url}/pay/7" and asked["arguments"] == (
        f'{{"url":"{site.url}/p%61y/7?to=ada",'
        '"headers":["Content-Type: application/json","Cookie: (hidden)"],"body":{"cents":1.50}}'
    )
    assert await agent.ask(f"{site.url}/pay/7") == (200, "hello") and len(site.visits) == 1
    agent.gateway.annotate(answers(asked))
    assert await paying == (200, "hello")

    again = asyncio.create_task(agent.ask(f"{site.url}/pay/7", "POST", data="more"))
    agent.gateway.annotate(answers(asked, denied=await waiting(agent.gateway), reason="once is enough"))
    assert (await again)[0] == 403 and "a person denied it: once is enough" in (await again)[1]
    status, text = await agent.ask(f"{site.url}/pay/7", "POST", data=b"\xff")
    assert status == 403 and "cannot be shown: its body is not text" in text
    [_, paid] = site.visits
    assert (paid.target, paid.body, paid.headers["X-Own"]) == ("/p%61y/7?to=ada", b'{"cents": 1.50}', TOKEN)


async def test_a_push_is_shown_by_its_refs_and_its_packs_digest_and_gits_probe_is_never_sent(fenced, site):
    agent = await fenced({"url": site.url, "approval": "Required"})
    update, pack, url = (
        f"{'0' * 40} {'a' * 40} refs/heads/main",
        b"PACK" + b"\xff" * 500_000,
        f"{site.url}/git-receive-pack",
    )
    line = f"{update}\0 report-status".encode()
    body = b"%04x%b0000%b" % (len(line) + 4, line, pack)
    assert await agent.ask(url, "POST", data=b"0000") == (200, "")

    pushing = asyncio.create_task(agent.ask(url, "POST", data=body))
    [asked] = await waiting(agent.gateway)
    shown = json.loads(asked["arguments"])
    assert shown["updates"] == [update] and not site.visits
    assert shown["pack"] == {"bytes": len(pack), "sha256": hashlib.sha256(pack).hexdigest()}
    agent.gateway.annotate(answers(asked))
    assert await pushing == (200, "hello") and [visit.body for visit in site.visits] == [body]
