"""The operator's settings, which the chart writes from its values."""

from pathlib import Path
from typing import BinaryIO

from curfew.api.resources.base import Duration, Model
from curfew.api.resources.manifest import read_documents, validate
from curfew.api.resources.policy import PolicySpec
from curfew.api.resources.providers import Price
from curfew.api.resources.run import GatewayOptions


class PullSecret(Model):
    name: str


class GatewayDefaults(GatewayOptions):
    image: str = ""
    image_pull_policy: str | None = None
    image_pull_secrets: list[PullSecret] = []


class Relay(Model):
    namespace: str
    service: str
    # Of its pods.
    labels: dict[str, str]
    # Given by a flag.
    key_file: Path | None = None


class Config(Model):
    relay: Relay | None = None
    gateway: GatewayDefaults = GatewayDefaults()
    policy: PolicySpec | None = None
    prices: list[Price] = []
    # Whether an admission policy sees to it that a name on a run is the writer's own.
    names_are_vouched: bool = False
    # The least `ttlAfterFinished`. An archive that restarts has that long to see a run.
    keep_finished_runs: Duration = 0


def read_config(file: BinaryIO) -> Config:
    """Raises ManifestError."""
    return validate(Config, next(iter(read_documents(file)), {}), file.name)
