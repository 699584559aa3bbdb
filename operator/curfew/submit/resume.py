"""`curfew resume`, in a cluster."""

import asyncio
from contextlib import suppress

import click

from curfew.api.codes import OWN_FAILURE, Reason
from curfew.api.resources.manifest import validate
from curfew.api.resources.run import AgentRun
from curfew.api.resources.status import RunStatus
from curfew.api.text import printable
from curfew.kube import RUNS, ApiError, Json, Kube
from curfew.kube.runs import read_with_successor
from curfew.rules.run.chains import successor_name
from curfew.rules.spec.resuming import CannotResume, Resumption, link_to
from curfew.submit.follow import RunFollower
from curfew.submit.logs import show_what_was_printed
from curfew.submit.signing import create_signed

# For the operator's word on the new run.
_PATIENCE = 10


async def resume(kube: Kube, namespace: str, name: str, wanted: Resumption, *, wait: bool) -> int:
    """The exit code. Raises Rejection, ManifestError and KubeError."""
    follower = RunFollower(kube)
    if wait:
        follower.catch_signals()
    created = await _create(kube, namespace, name, wanted)
    if wait:
        code = await follower.follow(created)
        if wanted.command:
            await show_what_was_printed(kube, namespace, follower.last)
        return code
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE):
            if (status := await follower.until_linked(created)) and status.reason == Reason.REJECTED:
                click.echo(printable(f"Error: {created['metadata']['name']}: {status.message}"), err=True)
                return OWN_FAILURE
    click.echo(created["metadata"]["name"])
    return 0


async def _create(kube: Kube, namespace: str, name: str, wanted: Resumption) -> Json:
    earlier, successor = await read_with_successor(kube, namespace, name)
    body = wanted.of(earlier)
    # The operator decides, but a refusal here leaves no rejected run behind.
    chain = link_to(earlier, validate(AgentRun, body, "the new run"), successor).chain
    while True:
        try:
            return await create_signed(kube, namespace, body)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
        if other := await kube.get(RUNS, namespace, body["metadata"]["name"]):
            status = RunStatus.of(other)
            if status.chain or not status.phase.is_final:
                raise CannotResume(name, f"is already resumed by {body['metadata']['name']}")
            body["metadata"]["name"] = successor_name(chain.first, chain.runs, other["metadata"]["uid"])
