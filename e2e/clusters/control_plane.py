"""A real Kubernetes control plane: four plain processes on loopback."""

import json
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.support import programs
from tests.support.daemon import Daemon, free_port


@dataclass
class ControlPlane:
    port: int
    token: str
    certificate: Path
    api_server: Daemon


def kubeconfig(token: str, namespace: str = "default", **cluster: str) -> str:
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "curfew",
            "contexts": [
                {"name": "curfew", "context": {"cluster": "curfew", "user": "curfew", "namespace": namespace}}
            ],
            "clusters": [{"name": "curfew", "cluster": cluster}],
            "users": [{"name": "curfew", "user": {"token": token}}],
        }
    )


@contextmanager
def up(home: Path, *, node_grace: str, api_flags: tuple[str, ...] = ()) -> Iterator[ControlPlane]:
    """Writes `home`/kubeconfig. A node counts as lost after `node_grace` of silence."""
    tools = programs.kubernetes()
    port, token, certificate = free_port(), secrets.token_hex(), home / "apiserver.crt"
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    key = ec.generate_private_key(ec.SECP256R1())
    (home / "accounts.key").write_bytes(
        key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    )
    (home / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    (home / "kubeconfig").touch(0o600)
    (home / "kubeconfig").write_text(
        kubeconfig(token, server=f"https://127.0.0.1:{port}", **{"certificate-authority": str(certificate)})
    )

    def answers(path: str) -> bool:
        command = [tools / "kubectl", "--kubeconfig", home / "kubeconfig", "get", "--raw", path]
        return subprocess.run(command, capture_output=True).returncode == 0

    with ExitStack() as stack:

        def start(name: str, *flags: str) -> Daemon:
            return stack.enter_context(Daemon(home / f"{name}.log", tools / name, *flags))

        start(
            "etcd",
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            f"--listen-client-urls={store}",
            f"--advertise-client-urls={store}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        api_server = start(
            "kube-apiserver",
            f"--etcd-servers={store}",
            f"--secure-port={port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--cert-dir=.",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=Node,RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--allow-privileged",
            # Some distributions turn this on, and it asks more of whoever sets an owner reference.
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            # Every node's host name is on loopback. The guest's IP address must never be dialled.
            "--kubelet-preferred-address-types=Hostname",
            # Streaming lists need a newer etcd than conda-forge has.
            "--feature-gates=WatchList=false",
            *api_flags,
        )
        api_server.until(lambda: answers("/readyz"), "the API server")
        client = "--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false"
        start("kube-scheduler", *client)
        start(
            "kube-controller-manager",
            *client,
            "--service-account-private-key-file=accounts.key",
            f"--root-ca-file={certificate}",
            f"--node-monitor-grace-period={node_grace}",
            "--flex-volume-plugin-dir=plugins",
        ).until(lambda: answers("/api/v1/namespaces/default/serviceaccounts/default"), "the controllers")
        yield ControlPlane(port, token, certificate, api_server)
