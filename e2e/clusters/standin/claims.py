"""A provisioner for the default StorageClass. A claim's volume is a folder that all nodes of the cluster share."""

import asyncio
import shutil
from pathlib import Path

from e2e.clusters import api
from e2e.clusters.api import Object
from e2e.clusters.standin.client import Client

STORAGE_CLASS = {
    "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    "provisioner": "e2e.curfew.dev/stand-in",
}


def claim_folder(pods: Path, namespace: str, name: str) -> Path:
    return pods / "claims" / namespace / name


async def provision(client: Client, pods: Path) -> None:
    """For ever."""
    made: set[str] = set()

    def seen(claim: Object) -> None:
        metadata, spec = claim["metadata"], claim["spec"]
        if metadata["uid"] not in made and spec.get("storageClassName") == STORAGE_CLASS["metadata"]["name"]:
            made.add(metadata["uid"])
            volume = {
                "capacity": spec["resources"]["requests"],
                "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
                "hostPath": {"path": "/unused"},
                **{key: spec[key] for key in ("accessModes", "storageClassName")},
            }
            body = {"metadata": {"name": metadata["uid"]}, "spec": volume}
            tasks.create_task(client.send("POST", api.path("persistentvolumes"), body))

    def gone(claim: Object) -> None:
        metadata = claim["metadata"]
        shutil.rmtree(claim_folder(pods, metadata["namespace"], metadata["name"]), ignore_errors=True)
        if metadata["uid"] in made:
            tasks.create_task(client.send("DELETE", api.path("persistentvolumes", metadata["uid"])))

    async with asyncio.TaskGroup() as tasks:
        await client.follow("/api/v1/persistentvolumeclaims?limit=0", seen, gone)
