"""What a pod has for workload identity: tokens for its gateway, and a word to the webhooks that would hand out more."""

import re

from curfew.api.labels import GATEWAY_CONTAINER
from curfew.api.wire.plan import Cloud, Plan
from curfew.kube import Json

# The kubelet replaces a token when a fifth of this is left. Anthropic takes each only once, so it gets the shortest.
_TOKEN_SECONDS, _SHORTEST_SECONDS = 3600, 600
# Each webhook's annotation, and what stands between the names in it.
_SKIP_LISTS = {
    Cloud.AWS: ("eks.amazonaws.com/skip-containers", ","),
    Cloud.AZURE: ("azure.workload.identity/skip-containers", ";"),
}


def token_sources(plan: Plan) -> list[Json]:
    """For the volume that has the gateway's Secrets."""
    return [
        {
            "serviceAccountToken": {
                "audience": identity.audience,
                "path": f"{provider.token_file.name}/{provider.token_file.key}",
                "expirationSeconds": _SHORTEST_SECONDS if identity.cloud is Cloud.ANTHROPIC else _TOKEN_SECONDS,
            }
        }
        for provider in plan.providers
        if (identity := provider.identity)
    ]


def skip_lists(plan: Plan, pod_spec: Json, own: dict[str, str]) -> dict[str, str]:
    """Of the template's `own` lists only the names are kept, since a webhook that cannot parse one skips nothing."""
    clouds = {provider.identity.cloud for provider in plan.providers if provider.identity}
    containers = (*pod_spec["initContainers"], *pod_spec["containers"])
    others = [one["name"] for one in containers if one["name"] != GATEWAY_CONTAINER]
    return {
        key: separator.join(dict.fromkeys([*others, *re.findall("[-a-z0-9]+", own.get(key, ""))]))
        for cloud, (key, separator) in _SKIP_LISTS.items()
        if cloud in clouds
    }
