"""Puts a run's own `container` into its template's pod, as far as the template's `open` allows."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from curfew.api.resources.container import Open, OwnContainer
from curfew.api.resources.run_template import AgentRunTemplate
from curfew.api.resources.template import secret_uses
from curfew.api.text import printable
from curfew.rules.spec.limits import Rejection

# Stands where an agent is given with no pod around it.
BARE_POD: dict[str, Any] = {"spec": {"containers": [{"name": "agent"}]}}


def with_own_container(pod: dict[str, Any] | None, own: OwnContainer, template: AgentRunTemplate) -> dict[str, Any]:
    """The pod's template, as JSON. Raises Rejection."""
    if not (allowed := template.spec.open):
        raise Rejection(f"spec.container: {template.id} has no `open`, so its users cannot change its agent")
    check_open(template)
    pod = pod or BARE_POD
    agent, *others = pod["spec"]["containers"]
    if not (own.image or agent.get("image")):
        raise Rejection(f"spec.container.image: is required, since {template.id} has none")
    if own.image not in (None, agent.get("image")) and not any(_fits(str(own.image), one) for one in allowed.images):
        raise _outside("spec.container.image", str(own.image), "images", template)
    for field, name in secret_uses(own.as_json(), "spec.container"):
        if not _is_open(name, allowed):
            raise _outside(field, f"the Secret {name}", "secrets", template)

    changes = own.as_written()
    if own.command:
        changes.setdefault("args", [])
    if own.env:
        # Its own come last, so that they can refer to the template's.
        replaced = {variable.name for variable in own.env}
        changes["env"] = [*(one for one in agent.get("env", ()) if one["name"] not in replaced), *changes["env"]]
    # The template's account is named for the gateway's sake, unless the template says otherwise.
    spec = {"automountServiceAccountToken": False} | pod["spec"] | {"containers": [agent | changes, *others]}
    return pod | {"spec": spec}


def check_open(template: AgentRunTemplate) -> None:
    """Whoever brings a command can print all that its container has. Raises Rejection."""
    for field, name in _agents_secrets(template) if template.spec.open else ():
        if not _is_open(name, template.spec.open or Open()):
            raise Rejection(
                f"{field}: {template.id} is open, so its users could read the Secret {printable(name)}; "
                "give that Secret to the gateway instead, or list it in open.secrets"
            )


def _agents_secrets(template: AgentRunTemplate) -> Iterator[tuple[str, str]]:
    pod = template.spec.template.spec
    for agent in pod.containers[:1]:
        yield from secret_uses(agent.as_json(), "spec.template.spec.containers[0]")
        mounted = {mount.name for mount in agent.volume_mounts or ()}
        for index, volume in enumerate(pod.volumes or ()):
            if volume.name in mounted:
                yield from secret_uses(volume.as_json(), f"spec.template.spec.volumes[{index}]")


def _is_open(secret: str, allowed: Open) -> bool:
    return any(fnmatchcase(secret, glob) for glob in allowed.secrets)


def _fits(image: str, glob: str) -> bool:
    """A `*` in the registry's name stays there, or `*.example.com/*` would take `other.test/a.example.com/bot`."""
    parts, globs = image.split("/", 1), glob.split("/", 1)
    return glob == "*" or (len(parts) == len(globs) and all(map(fnmatchcase, parts, globs)))


def _outside(field: str, what: str, name: str, template: AgentRunTemplate) -> Rejection:
    listed = ", ".join((template.spec.open or Open()).as_json()[name]) or "nothing"
    return Rejection(printable(f"{field}: {what} is not allowed by {template.id}, whose open.{name} lists {listed}"))
