"""`curfew correct`, in a cluster."""

from datetime import UTC, datetime

from curfew.api.resources.quota import QuotaStatus
from curfew.api.wire.amounts import Amount
from curfew.kube import CLUSTER_QUOTAS, QUOTAS, ApiError, Kube
from curfew.rules.quotas.count import Balance
from curfew.rules.quotas.stored import view_quota
from curfew.rules.spec.limits import Rejection

# A busy quota is written many times a second.
_TRIES = 50


async def correct(kube: Kube, namespace: str, name: str, really_spent: Amount) -> tuple[QuotaStatus, QuotaStatus]:
    """A quota's status before and after. An empty namespace is the cluster. Raises Rejection and KubeError."""
    resource = QUOTAS if namespace else CLUSTER_QUOTAS
    for _ in range(_TRIES):
        if not (found := await kube.get(resource, namespace, name)):
            hint = f"AgentRunQuota in the namespace {namespace}; for a ClusterAgentRunQuota, give --cluster-quota"
            raise Rejection(f"there is no such {hint if namespace else 'ClusterAgentRunQuota'}")
        quota = view_quota(found)
        if quota.is_new:
            return quota.status, quota.status
        balance = Balance(quota, datetime.now(UTC))
        balance.correct(really_spent)
        after = balance.status(quota.status.queued)
        counts = after.model_dump(mode="json", include={"limits", "other_periods", "fullest"})
        body = {"metadata": {"resourceVersion": str(quota.version)}, "status": counts}
        try:
            await kube.patch(resource, namespace, name, body, "status")
        except ApiError as error:
            if not error.is_outdated:
                raise
        else:
            return quota.status, after
    raise Rejection("it kept changing, so nothing was corrected; try again")
