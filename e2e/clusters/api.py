"""Plain JSON requests to a cluster's API, through `kubectl proxy`: cheap enough to poll with."""

import http.client
import json
import socket
from pathlib import Path
from typing import Any

Object = dict[str, Any]
GROUPS = {
    "agentruns": "curfew.dev/v1alpha1",
    "agentrunpolicies": "curfew.dev/v1alpha1",
    "agentruntemplates": "curfew.dev/v1alpha1",
    "clusteragentruntemplates": "curfew.dev/v1alpha1",
    "agentrunquotas": "curfew.dev/v1alpha1",
    "clusteragentrunquotas": "curfew.dev/v1alpha1",
    "deployments": "apps/v1",
    "jobs": "batch/v1",
    "networkpolicies": "networking.k8s.io/v1",
    "storageclasses": "storage.k8s.io/v1",
}


class Refused(Exception):
    """The API server, kubectl or helm said no. The message is theirs."""


class NotFound(Refused):
    pass


def path(plural: str, name: str = "", namespace: str = "") -> str:
    root = f"/apis/{GROUPS[plural]}" if plural in GROUPS else "/api/v1"
    return "/".join(filter(None, [root, namespace and f"namespaces/{namespace}", plural, name]))


def request(proxy: Path, method: str, url: str, body: Object | None = None) -> str:
    connection = http.client.HTTPConnection("localhost")
    media = "application/merge-patch+json" if method == "PATCH" else "application/json"
    with socket.socket(socket.AF_UNIX) as connection.sock:
        connection.sock.settimeout(60)
        connection.sock.connect(str(proxy))
        connection.request(method, url, body and json.dumps(body), {"Content-Type": media})
        response = connection.getresponse()
        text = response.read().decode(errors="replace")
    if response.status >= 400:
        raise (NotFound if response.status == 404 else Refused)(f"{method} {url}: {text}")
    return text
