"""Reads a quota as the API server has it."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from curfew.api.resources.manifest import problems_in_spec
from curfew.api.resources.quota import ClusterQuotaSpec, QuotaStatus
from curfew.rules.quotas.count import Quota, QuotaId

CLUSTER_KIND, NAMESPACED_KIND = "ClusterAgentRunQuota", "AgentRunQuota"


def id_of(raw: Mapping[str, Any]) -> QuotaId:
    metadata = raw["metadata"]
    namespace = metadata.get("namespace", "")
    return QuotaId(NAMESPACED_KIND if namespace else CLUSTER_KIND, namespace, metadata["name"], metadata["uid"])


def view_quota(raw: Mapping[str, Any]) -> Quota:
    metadata, written, problem = raw["metadata"], raw.get("spec", {}), None
    try:
        spec = ClusterQuotaSpec.model_validate(written)
    except ValidationError as error:
        spec = ClusterQuotaSpec(suspend=bool(written.get("suspend")))
        problem = problems_in_spec(error)
        # The API server checks all but the time zone. If more is wrong, the quota selects every run.
        with suppress(ValidationError):
            spec = ClusterQuotaSpec.model_validate({**written, "timeZone": None})
    status = QuotaStatus.model_validate(raw.get("status", {}))
    created = datetime.fromisoformat(metadata["creationTimestamp"])
    return Quota(id_of(raw), int(metadata["resourceVersion"]), metadata["generation"], spec, problem, status, created)
