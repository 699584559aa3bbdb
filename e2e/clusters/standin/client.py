"""The stand-in's connection to the API server, which may pause or restart at any time."""

import asyncio
import json
import ssl
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import aiohttp

from e2e.clusters.api import Object


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Client:
    def __init__(self, kubeconfig: Path):
        config = json.loads(kubeconfig.read_text())
        self.cluster = config["clusters"][0]["cluster"]
        trust = ssl.create_default_context(cafile=self.cluster["certificate-authority"])
        self._session = aiohttp.ClientSession(
            self.cluster["server"],
            headers={"Authorization": f"Bearer {config['users'][0]['user']['token']}"},
            connector=aiohttp.TCPConnector(ssl=trust),
            timeout=aiohttp.ClientTimeout(),
            read_bufsize=1 << 21,
        )

    async def send(self, method: str, url: str, body: Object | None = None) -> Object | None:
        """Tries until the API server has an answer. None if that is a refusal."""
        media = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        while True:
            try:
                async with self._session.request(
                    method, url, data=body and json.dumps(body), headers={"Content-Type": media}
                ) as response:
                    if response.ok:
                        return await response.json()
                    if response.status < 500 and response.status != 429:
                        print(method, url, await response.text(), file=sys.stderr)
                        return None
            except aiohttp.ClientError as error:
                print(method, url, error, file=sys.stderr)
            await asyncio.sleep(0.5)

    async def follow(self, url: str, seen: Callable[[Object], None], gone: Callable[[Object], None]) -> None:
        """Reports each object of a collection as it changes, for ever. `url` has a query."""
        known: dict[str, Object] = {}

        def report(event: str, item: Object) -> None:
            if event == "DELETED":
                known.pop(item["metadata"]["uid"], None)
                gone(item)
            else:
                known[item["metadata"]["uid"]] = item
                seen(item)

        while True:
            if listing := await self.send("GET", url):
                for uid in known.keys() - {item["metadata"]["uid"] for item in listing["items"]}:
                    report("DELETED", known[uid])
                for item in listing["items"]:
                    report("MODIFIED", item)
                version = listing["metadata"]["resourceVersion"]
                try:
                    async with self._session.get(f"{url}&watch=1&resourceVersion={version}") as response:
                        async for line in response.content:
                            if not response.ok or (event := json.loads(line))["type"] == "ERROR":
                                break
                            report(event["type"], event["object"])
                except aiohttp.ClientError as error:
                    print("watch", url, error, file=sys.stderr)
            await asyncio.sleep(0.5)
