"""Where the stories play: a namespace whose API server comes and goes, and the records kept of it."""

import json
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from http.client import HTTPException
from pathlib import Path
from typing import TypeVar

from e2e.chaos.archive import Archive
from e2e.chaos.servers import Servers
from e2e.chaos.stories import Limits, Story
from e2e.clusters import api
from e2e.clusters.api import NotFound, Object, Refused
from e2e.clusters.cluster import Cluster
from e2e.clusters.workloads import condition, json_lines
from tests.support.polling import until
from tests.support.provider import SECRETS

T = TypeVar("T")
API_FAILURES = (Refused, OSError, HTTPException)
_API_PATIENCE = 240


@dataclass
class Act:
    """Something done to a run or the cluster. It took effect between these two times."""

    what: str
    began: float
    ended: float


@dataclass
class Edit:
    """A change of a run's budget. `in_force` is when the status said so."""

    before: Limits
    after: Limits
    began: float
    in_force: float | None = None


@dataclass
class Sighting:
    time: float
    status: Object


@dataclass
class Diary:
    """What the campaign did to one run, and what the API server showed of it."""

    story: Story
    created: float = 0
    # Of each AgentRun that was seen for the story. The first is the one that is followed.
    uids: list[str] = field(default_factory=list)
    # The controller chooses a sub-agent's.
    run_name: str = ""
    acts: list[Act] = field(default_factory=list)
    edit: Edit | None = None
    # One for each change of phase or reason; the last has the newest status.
    sightings: list[Sighting] = field(default_factory=list)
    gone: float | None = None
    # A sub-agent's, whose parent ended first.
    is_never_made: bool = False
    # Whether a read still found it after the API server had taken its deletion.
    survived_deletion: bool = False

    @property
    def status(self) -> Object:
        return self.sightings[-1].status if self.sightings else {}

    @property
    def is_over(self) -> bool:
        return self.gone is not None or condition(self.status, "Finished") == "True"

    def see(self, run: Object, *, is_gone: bool = False) -> None:
        metadata, status = run["metadata"], run.get("status", {})
        if metadata["uid"] not in self.uids:
            self.uids.append(metadata["uid"])
        if metadata["uid"] != self.uids[0]:
            return
        self.run_name, self.created = metadata["name"], created_at(run)
        if is_gone:
            self.gone = time.time()
        elif self.sightings and all(status.get(key) == self.status.get(key) for key in ("phase", "reason")):
            self.sightings[-1].status = status
        else:
            self.sightings.append(Sighting(time.time(), status))


def created_at(run: Object) -> float:
    return datetime.fromisoformat(run["metadata"]["creationTimestamp"]).timestamp()


def _story_of(run: Object) -> str:
    return run["spec"].get("templateRef", run["metadata"])["name"]


class Abandoned(Exception):
    """The campaign is over before its time."""


class Stage:
    def __init__(self, cluster: Cluster, servers: Servers, **archive_variables: str) -> None:
        self.cluster, self.servers = cluster, servers
        self.namespace = cluster.namespace("chaos")
        keys = {name.partition("/")[2]: value for name, value in SECRETS.items()}
        self.namespace.create("secrets", {"metadata": {"name": "models"}, "stringData": keys})
        self._runs_url = api.path("agentruns", namespace=self.namespace.name)
        self.records = cluster.home / "records"
        self.records.mkdir()
        self.archive = Archive(self.records, {"KUBECONFIG": str(cluster.kubeconfig), **archive_variables})
        self.diaries: dict[str, Diary] = {}
        self.outages: list[Act] = []
        self.closed = threading.Event()

    def insist(self, request: Callable[[], T]) -> T | None:
        """Repeats a request until the API server has taken it. None if there is no such object."""
        give_up = time.monotonic() + _API_PATIENCE
        while True:
            try:
                return request()
            except NotFound:
                return None
            except API_FAILURES as error:
                if "AlreadyExists" in str(error):
                    return None
                if '"Invalid"' in str(error) or time.monotonic() > give_up:
                    raise
            self.sleep(0.5)

    def sleep(self, seconds: float) -> None:
        if self.closed.wait(seconds):
            raise Abandoned

    def wait(self, holds: Callable[[], object], timeout: float) -> bool:
        """Never fails: what did not happen in time is for the checker to find."""
        with suppress(TimeoutError):
            return bool(until(lambda: self.sleep(0) or holds(), "", timeout))
        return False

    def stem(self, story: Story) -> Path:
        return self.records / story.name

    def cue(self, story: Story, cue: str) -> None:
        self.stem(story).with_suffix(f".{cue}").touch()

    def agent_noted(self, story: Story, event: str) -> bool:
        record = self.stem(story).with_suffix(".agent")
        return record.exists() and f'"event": "{event}"' in record.read_text()

    def watch_runs(self) -> None:
        while not self.closed.wait(0.5):
            with suppress(*API_FAILURES):
                version = self._list_runs()
                while version and not self.closed.is_set():
                    version = self._watch_a_second(version)

    def _list_runs(self) -> str:
        expected = {name for name, diary in list(self.diaries.items()) if diary.created and not diary.gone}
        listing = json.loads(self.cluster.request("GET", self._runs_url))
        for run in listing["items"]:
            self.diaries[_story_of(run)].see(run)
        for name in expected - set(map(_story_of, listing["items"])):
            self.diaries[name].gone = time.time()
        return listing["metadata"]["resourceVersion"]

    def _watch_a_second(self, version: str) -> str | None:
        """Returns the version to go on from, unless that is lost."""
        url = f"{self._runs_url}?watch=1&allowWatchBookmarks=1&timeoutSeconds=1&resourceVersion={version}"
        for event in json_lines(self.cluster.request("GET", url)):
            if event["type"] == "ERROR":
                return None
            run = event["object"]
            version = run["metadata"]["resourceVersion"]
            if event["type"] != "BOOKMARK":
                self.diaries[_story_of(run)].see(run, is_gone=event["type"] == "DELETED")
        return version

    def ship_logs(self) -> None:
        """As a log store does, keeps what gateways and operators wrote after their pods are gone."""
        shipped: set[Path] = set()
        while not self.closed.wait(0.2):
            with suppress(FileNotFoundError):  # a pod has just been removed
                for log in set(self.cluster.home.glob("pods/*/*.log")) - shipped:
                    (self.records / f"{log.parent.name}.{log.name}").hardlink_to(log)
                    shipped.add(log)
