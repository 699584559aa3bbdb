"""The `vm` cluster: the local control plane, and a real kubelet and containerd in a sealed guest."""

import json
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from e2e.clusters import api, control_plane
from e2e.clusters.cluster import Cluster
from e2e.clusters.control_plane import ControlPlane
from e2e.clusters.namespace import is_ready
from e2e.clusters.standin.claims import STORAGE_CLASS
from e2e.clusters.vm import debian, dockerfile, images
from e2e.clusters.vm.guest import Guest
from tests.support import programs
from tests.support.daemon import free_port

SANDBOX = "localhost/sandbox:e2e"
CONTAINERD = f"""version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{SANDBOX}"
disable_apparmor = true
cni.bin_dir = "/usr/lib/cni"
"""
BRIDGE = {"type": "bridge", "isDefaultGateway": True, "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}
VOLUMES = [f"disk-{number}" for number in range(6)]


@contextmanager
def up(home: Path) -> Iterator[Cluster]:
    debian.prepare_host()
    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=debian.FOLDER)))
        print("Building the images", flush=True)
        curfew = images.curfew(images.context(work), work)
        tagged = {Cluster.image: curfew, Cluster.agent_image: images.agent(curfew, work), SANDBOX: images.bare(work)}
        dockerfile.save(tagged, work / "images.tar")
        plane = stack.enter_context(control_plane.up(home, node_grace="120s"))
        cluster = stack.enter_context(Cluster("vm", home, control_plane=plane).connected())
        print("Booting the guest", flush=True)
        guest = stack.enter_context(_node(work, home, plane))

        def joined() -> bool:
            return any(map(is_ready, json.loads(cluster.request("GET", "/api/v1/nodes"))["items"]))

        guest.until(joined, "the guest to be a ready node", timeout=300)
        _offer_volumes(cluster)
        yield cluster


def _offer_volumes(cluster: Cluster) -> None:
    """Each serves one claim, whatever size that asks for."""
    cluster.request("POST", api.path("storageclasses"), STORAGE_CLASS)
    on_the_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["localhost"]}
    for name in VOLUMES:
        spec = {
            "capacity": {"storage": "1Ti"},
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": STORAGE_CLASS["metadata"]["name"],
            "local": {"path": f"/volumes/{name}"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_the_node]}]}},
        }
        cluster.request("POST", api.path("persistentvolumes"), {"metadata": {"name": name}, "spec": spec})


def _node(work: Path, home: Path, plane: ControlPlane) -> Guest:
    port = free_port()
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "port": port,
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "resolvConf": "",
        # No test reads statistics, and gathering them is costly under emulation.
        "localStorageCapacityIsolation": False,
        "volumeStatsAggPeriod": "1h",
    }
    api_server = {
        "server": "https://10.0.2.100:6443",
        "tls-server-name": "kubernetes",
        "certificate-authority": "/etc/kubernetes/ca.crt",
    }
    (work / "disks").mkdir()
    for name in VOLUMES:
        debian.run("mke2fs", "-t", "ext4", work / "disks" / name, "64M")
    files = {
        "/disks": work / "disks",
        "/images.tar": work / "images.tar",
        "/usr/local/bin/kubelet": programs.kubernetes() / "kubelet",
        "/etc/kubernetes/ca.crt": plane.certificate,
        "/etc/kubernetes/kubeconfig": control_plane.kubeconfig(plane.token, **api_server),
        "/etc/kubernetes/kubelet.json": json.dumps(kubelet),
        "/etc/containerd/config.toml": CONTAINERD,
        "/etc/cni/net.d/pods.conflist": json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [BRIDGE]}),
        "/etc/hosts": "127.0.0.1 localhost\n",
        "/etc/machine-id": secrets.token_hex(16),
    }
    # The seal: one way in, from loopback to the kubelet, and one way out, to the API server.
    nic = (
        f"user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:{port},"
        f"guestfwd=tcp:10.0.2.100:6443-cmd:nc 127.0.0.1 {plane.port}"
    )
    return Guest(work, home / "guest.log", Path(__file__).with_name("node.sh").read_text(), files, nic)
