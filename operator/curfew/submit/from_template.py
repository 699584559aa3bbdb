"""The run that `curfew submit --template` writes."""

from http import HTTPStatus

from curfew.api.codes import TemplateKind
from curfew.api.resources.base import API_VERSION, GROUP
from curfew.api.resources.manifest import validate
from curfew.api.resources.run import TemplateRef
from curfew.kube import CLUSTER_TEMPLATES, TEMPLATES, ApiError, Json, Kube, Resource

_ACCESS_REVIEWS = Resource("authorization.k8s.io/v1", "selfsubjectaccessreviews")


def run_from(name: str) -> Json:
    """Raises ManifestError."""
    validate(TemplateRef, {"name": name}, "--template")
    return {
        "apiVersion": API_VERSION,
        "kind": "AgentRun",
        "metadata": {"generateName": f"{name[:56].rstrip('.-')}-"},
        "spec": {"templateRef": {"name": name}},
    }


async def kind_named(kube: Kube, namespace: str, name: str) -> TemplateKind:
    """The namespace's own comes first, and is waited for if there is neither. Raises KubeError."""
    if await _is_there(kube, TEMPLATES, namespace, name):
        return TemplateKind.NAMESPACED
    is_shared = await _is_there(kube, CLUSTER_TEMPLATES, namespace, name)
    return TemplateKind.CLUSTER if is_shared else TemplateKind.NAMESPACED


async def _is_there(kube: Kube, resource: Resource, namespace: str, name: str) -> bool:
    """For someone who may not read it: whether they may use it."""
    try:
        return bool(await kube.get(resource, namespace if resource is TEMPLATES else "", name))
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
    asked = {"group": GROUP, "resource": resource.plural, "namespace": namespace, "name": name, "verb": "use"}
    review = await kube.create(_ACCESS_REVIEWS, "", {"spec": {"resourceAttributes": asked}})
    return bool(review["status"]["allowed"])
