"""`spec.container`: the agent that a template's user brings, and `open`, by which the template allows that."""

from typing import Annotated, Any

from pydantic import Field

from curfew.api.resources.base import Model, named_list
from curfew.api.resources.values import EnvVar

_Globs = Annotated[list[Annotated[str, Field(min_length=1, max_length=512)]], Field(max_length=64)]


class Resources(Model):
    requests: dict[str, Any] | None = None
    """What the container is sure to get."""
    limits: dict[str, Any] | None = None
    """The most that it may use."""


class OwnContainer(Model):
    image: Annotated[str, Field(min_length=1, max_length=512)] | None = None
    """One of the template's `open.images`."""
    command: Annotated[list[str], Field(min_length=1, max_length=256)] | None = None
    """Replaces the template's command, and its arguments too."""
    args: Annotated[list[str], Field(max_length=256)] | None = None
    """The program's arguments."""
    env: Annotated[list[EnvVar], *named_list(128)] = []
    """Variables beside the template's. A Secret must be one of its `open.secrets`."""
    resources: Resources | None = None
    """Requests and limits, as in a pod."""


class Open(Model):
    images: _Globs = []
    """Globs, such as `registry.example.com/*`. Default: only the template's own image."""
    secrets: _Globs = []
    """Globs for the Secrets that the agent's container may read, such as `team-*`. Default: none."""
