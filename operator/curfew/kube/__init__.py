"""A thin Kubernetes client: the official client's login, and objects as plain JSON."""

from curfew.kube.client import EVENTS, PODS, POLICIES, RUNS, Json, Kube, Resource, connect
from curfew.kube.errors import ApiError, KubeError

__all__ = ["EVENTS", "PODS", "POLICIES", "RUNS", "ApiError", "Json", "Kube", "KubeError", "Resource", "connect"]
