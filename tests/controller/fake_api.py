"""An API server in memory, with the preconditions and watch history that the controller relies on."""

import copy
from datetime import UTC, datetime, timedelta
from itertools import count

import msgspec

from curfew.kube import (
    CLAIMS,
    CLUSTER_QUOTAS,
    CLUSTER_TEMPLATES,
    NAMESPACES,
    NETWORK_POLICIES,
    PODS,
    POLICIES,
    QUOTAS,
    RUNS,
    SERVICES,
    TEMPLATES,
    ApiError,
)

START = datetime(2030, 1, 1, tzinfo=UTC)
CLUSTER_WIDE = CLUSTER_QUOTAS, CLUSTER_TEMPLATES, NAMESPACES


def refusal(status, message, reason=""):
    return ApiError(status, msgspec.json.encode({"message": message, "reason": reason}))


def stamp(time):
    """As Kubernetes writes times: cut to the second."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


def merged(target, patch):
    if not isinstance(patch, dict):
        return patch
    old = target if isinstance(target, dict) else {}
    both = old | {key: merged(old.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in both.items() if value is not None}


class FakeApi:
    def __init__(self):
        self.now = START
        namespaced = RUNS, PODS, CLAIMS, POLICIES, TEMPLATES, QUOTAS, SERVICES, NETWORK_POLICIES
        self.objects = {one: {} for one in (*namespaced, *CLUSTER_WIDE)}
        # Every version, as (object, whether it is gone).
        self.history = {resource: [] for resource in self.objects}
        self.pod_refusal = None
        self._numbers = count(1)

    def store(self, resource, body, *, gone=False):
        body = msgspec.json.decode(msgspec.json.encode(body))
        body["metadata"]["resourceVersion"] = str(next(self._numbers))
        self.objects[resource][body["metadata"]["name"]] = body
        if gone:
            del self.objects[resource][body["metadata"]["name"]]
        self.history[resource].append((body, gone))
        return body

    def add(self, resource, body):
        namespace = None if resource in CLUSTER_WIDE else "team"
        born = {"namespace": namespace, "uid": f"{next(self._numbers):08d}-uid", "creationTimestamp": stamp(self.now)}
        return self.store(resource, merged(body, {"metadata": born | {"generation": 1}}))

    def change(self, resource, name, patch):
        before = self.objects[resource][name]
        edited = {"metadata": {"generation": before["metadata"]["generation"] + ("spec" in patch)}}
        return self.store(resource, merged(merged(before, patch), edited))

    def remove(self, resource, name, *, force=False):
        found = self.objects[resource][name]
        is_running = "nodeName" in found["spec"] and found.get("status", {}).get("phase") not in ("Succeeded", "Failed")
        if force or not is_running:
            return self.store(resource, found, gone=True)
        grace = found["spec"]["terminationGracePeriodSeconds"]
        going = {"deletionTimestamp": stamp(self.now + timedelta(seconds=grace)), "deletionGracePeriodSeconds": grace}
        return self.change(resource, name, {"metadata": going | found["metadata"]})

    async def get(self, resource, namespace, name):
        return copy.deepcopy(self.objects[resource].get(name))

    async def list(self, resource, namespace, labels=""):
        key, _, value = labels.partition("=")
        for found in list(self.objects[resource].values()):
            if not labels or found["metadata"].get("labels", {}).get(key) == value:
                yield found

    async def create(self, resource, namespace, body, *, strict=False):
        if self.pod_refusal:
            raise self.pod_refusal
        if body["metadata"]["name"] in self.objects[resource]:
            raise refusal(409, "it exists", "AlreadyExists")
        return self.add(resource, body)

    async def patch(self, resource, namespace, name, body, subresource=""):
        self._check(resource, name, body["metadata"])
        return self.change(resource, name, body)

    async def delete(self, resource, namespace, name, **preconditions):
        self._check(resource, name, preconditions)
        return self.remove(resource, name)

    def _check(self, resource, name, wanted):
        if name not in self.objects[resource]:
            raise refusal(404, "it is gone")
        metadata = self.objects[resource][name]["metadata"]
        if any(wanted.get(key, metadata[key]) != metadata[key] for key in ("uid", "resourceVersion")):
            raise refusal(409, "it has changed")
