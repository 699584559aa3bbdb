"""Puts the user's name to what they do."""

from curfew.api.people import CREATED, NAME_PREFIX
from curfew.kube import RUNS, ApiError, Json, Kube, Resource

_SELF_REVIEWS = Resource("authentication.k8s.io/v1", "selfsubjectreviews")


async def create_signed(kube: Kube, namespace: str, run: Json) -> Json:
    """Names that a copied manifest brings along are left out. Raises KubeError."""
    own = {
        key: value for key, value in run["metadata"].get("annotations", {}).items() if not key.startswith(NAME_PREFIX)
    }
    metadata = run["metadata"] | {"annotations": own | await signed(kube, CREATED)}
    return await kube.create(RUNS, namespace, run | {"metadata": metadata}, strict=True)


async def signed(kube: Kube, act: str) -> dict[str, str]:
    """The annotation. Where the cluster will not say who the user is, they act with no name. Raises KubeError."""
    try:
        review = await kube.create(_SELF_REVIEWS, "", {})
    except ApiError:
        return {}
    return {NAME_PREFIX + act: review["status"]["userInfo"]["username"]}
