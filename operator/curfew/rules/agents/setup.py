"""Where an agent's model calls would go without Curfew, and with which credentials."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath

from curfew.api.codes import ModelAPI

# A file's text, or None if it cannot be read.
ReadFile = Callable[[PurePath], str | None]


class Unmeterable(Exception):
    """The agent is set up so that Curfew cannot meter it. The text names the setting, and says what to write."""


@dataclass(frozen=True)
class Credential:
    # The variable that it was in, or that stands for it.
    variable: str
    value: str = field(repr=False)
    # Whether a header has `Bearer` before it.
    is_bearer: bool = False


@dataclass(frozen=True)
class Setup:
    name: str
    api: ModelAPI
    # None is the API's own.
    url: str | None = None
    key: Credential | None = None
    headers: Mapping[str, Credential] = field(default_factory=dict)
    # Where requests are signed: the agent's variables that choose an identity at AWS.
    aws: Mapping[str, str] | None = field(default=None, repr=False)
    # The agent gets or keeps its credentials itself, and the gateway only passes them on.
    has_login: bool = False


def vertex_url(base: str, version: str, project: str, region: str) -> str:
    """`base` is the user's own, with its version, or empty."""
    host = (
        f"{region}-aiplatform" if "-" in region else "aiplatform" if region == "global" else f"aiplatform.{region}.rep"
    )
    base = base.rstrip("/") or f"https://{host}.googleapis.com/{version}"
    return f"{base}/projects/{project}/locations/{region}"
