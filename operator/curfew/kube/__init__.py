"""A thin Kubernetes client: the official client's login, and objects as plain JSON."""

from curfew.kube.client import (
    CLAIMS,
    CLUSTER_QUOTAS,
    CLUSTER_TEMPLATES,
    EVENTS,
    NAMESPACES,
    NETWORK_POLICIES,
    PODS,
    POLICIES,
    QUOTAS,
    RUNS,
    SERVICES,
    TEMPLATES,
    Json,
    Kube,
    Resource,
    connect,
)
from curfew.kube.errors import ApiError, KubeError

__all__ = [
    "CLAIMS",
    "CLUSTER_QUOTAS",
    "CLUSTER_TEMPLATES",
    "EVENTS",
    "NAMESPACES",
    "NETWORK_POLICIES",
    "PODS",
    "POLICIES",
    "QUOTAS",
    "RUNS",
    "SERVICES",
    "TEMPLATES",
    "ApiError",
    "Json",
    "Kube",
    "KubeError",
    "Resource",
    "connect",
]
