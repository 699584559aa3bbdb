"""What is learned of runs, on its way to the database."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from curfew.api.resources.quota import PeriodCount, QuotaStatus
from curfew.api.resources.status import RunStatus
from curfew.api.wire.ledger import Record


@dataclass(frozen=True, slots=True)
class Sighting:
    """A run as the cluster has it. Its spec is left behind: it may hold what is nobody else's to read."""

    run_uid: str
    namespace: str
    run: str
    time: datetime
    labels: dict[str, str]
    template: str
    status: RunStatus

    @classmethod
    def of(cls, body: dict[str, Any]) -> Self:
        """Raises ValueError."""
        metadata, status = body["metadata"], body.get("status") or {}
        return cls(
            metadata["uid"],
            metadata["namespace"],
            metadata["name"],
            datetime.fromisoformat(metadata["creationTimestamp"]),
            metadata.get("labels") or {} if status.get("labels") is None else status["labels"],
            body["spec"].get("templateRef", {}).get("name", ""),
            RunStatus.model_validate(status | {"inherited": None}),
        )


@dataclass(frozen=True, slots=True)
class Gone:
    """The cluster no longer has the run."""

    run_uid: str


@dataclass(frozen=True, slots=True)
class Read:
    """The run's log has nothing more to give."""

    run_uid: str


@dataclass(frozen=True, slots=True)
class Adopted:
    """A quota that is younger than the run counts it."""

    run_uid: str
    quota_namespace: str
    quota_name: str


@dataclass(frozen=True, slots=True)
class Count:
    """What a quota has counted in one period. A cluster's quota has an empty namespace."""

    namespace: str
    name: str
    of_period: PeriodCount

    @classmethod
    def all_of(cls, body: dict[str, Any]) -> list[Self]:
        """Raises ValueError."""
        metadata, status = body["metadata"], QuotaStatus.model_validate((body.get("status") or {}) | {"holds": {}})
        return [cls(metadata.get("namespace", ""), metadata["name"], count) for count in status.counts.values()]

    @property
    def key(self) -> tuple[object, ...]:
        return self.namespace, self.name, self.of_period.period, self.of_period.since


Update = Record | Sighting | Gone | Read | Adopted
