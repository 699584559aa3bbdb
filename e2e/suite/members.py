"""Acting as someone who is not the cluster's admin."""

import json
import os
import subprocess
import sys

import yaml

from e2e.clusters.api import Refused


def said_no(namespace, *words, user="ada", stdin=None):
    """What kubectl was refused with, if anything."""
    try:
        namespace.kubectl(*words, f"--as={user}", stdin=stdin)
    except Refused as error:
        return str(error)
    return ""


def curfew_as(cluster, folder, user="ada", pod_uid=None, groups=()):
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"] |= {"as": user, "as-groups": list(groups)}
    if pod_uid:
        config["users"][0]["user"]["as-user-extra"] = {"authentication.kubernetes.io/pod-uid": [pod_uid]}
    (kubeconfig := folder / f"{pod_uid or user}.kubeconfig").write_text(json.dumps(config))
    env = os.environ | {"KUBECONFIG": str(kubeconfig)}
    return lambda *words: subprocess.run(
        [sys.executable, "-m", "curfew", *words], env=env, capture_output=True, text=True
    )
