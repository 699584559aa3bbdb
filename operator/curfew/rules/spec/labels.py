"""The labels by which quotas select a run, and reports group it."""

from collections.abc import Mapping

from curfew.api.resources.quota import QuotaSpec
from curfew.api.resources.run import RunSpec
from curfew.api.resources.run_template import AgentRunTemplate
from curfew.rules.spec.limits import Rejection
from curfew.rules.spec.resuming import Link
from curfew.rules.spec.templates import may_exceed


def counted_labels(
    own: Mapping[str, str],
    spec: RunSpec,
    *,
    link: Link | None,
    template: AgentRunTemplate | None,
    namespace: Mapping[str, str] | None,
    quotas: Mapping[str, QuotaSpec],
) -> dict[str, str]:
    """`spec` has what the run inherits. `quotas` are those over its namespace, by name. Raises Rejection."""
    inherited = link.inherited.labels if link and link.inherited else {}
    if not template or may_exceed(spec):
        return {**own, **inherited, **(template.metadata.labels if template else {})}
    # Its creator may have only the verb `use`, and so must not choose who pays.
    teams = {key: value for key, value in (namespace or {}).items() if "kubernetes.io/" not in key}
    given = teams | inherited | template.metadata.labels
    for name, quota in quotas.items():
        for key in sorted(quota.selector.keys & (own.keys() - given.keys())) if quota.selector else ():
            raise Rejection(
                f"metadata.labels: {name} selects by {key}, so a run that only uses a template cannot set it; "
                f"put it on {template.id} or on the namespace"
            )
    return {**own, **given}
