"""From a container's spec to a command line and an environment that work without namespaces."""

import re
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

from e2e.clusters.api import Object
from e2e.clusters.standin import BLOCKED_PORT
from e2e.clusters.standin.services import Services
from e2e.clusters.standin.volumes import Stores, field
from tests.support import workloads

# The images that can be "pulled", by the last part of their name, with their entry points.
IMAGES = {"curfew": ["curfew"], "curfew-e2e": [], "python": [], "busybox": []}
BUSYBOX = workloads.FOLDER / "busybox"
ACCOUNT_MOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


def entry_point(image: str) -> list[str] | None:
    return IMAGES.get(re.split("[:@]", image.rpartition("/")[2])[0])


def expand(text: str, env: dict[str, str]) -> str:
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda m: "$" if m[1] is None else env.get(m[1], m[0]), text)


def environment(spec: Object, pod: Object, stores: Stores) -> dict[str, str]:
    namespace, env = pod["metadata"]["namespace"], {}
    for source in spec.get("envFrom", []):
        for kind in "secret", "configMap":
            if ref := source.get(f"{kind}Ref"):
                data = stores.read(kind, namespace, ref, [])
                env |= {source.get("prefix", "") + key: value.decode() for key, value in data.items()}
    for variable in spec.get("env", []):
        name, source = variable["name"], variable.get("valueFrom", {})
        if not source:
            env[name] = expand(variable.get("value", ""), env)
        if ref := source.get("fieldRef"):
            env[name] = field(pod, ref["fieldPath"])
        for kind in "secret", "configMap":
            if ref := source.get(f"{kind}KeyRef"):
                for value in stores.read(kind, namespace, ref, [ref["key"]]).values():
                    env[name] = value.decode()
    return env


class Launch:
    def __init__(self, spec: Object, pod: Object, stores: Stores, services: Services, folder: Path, message: Path):
        self._resolve = partial(
            services.resolve,
            namespace=pod["metadata"]["namespace"],
            blocked_port=pod["metadata"].get("annotations", {}).get(BLOCKED_PORT),
        )
        self._paths = {"/usr/local/bin/busybox": BUSYBOX, spec["terminationMessagePath"]: message}
        for mount in spec.get("volumeMounts", []):
            # A claim is a link, and has the same path in every pod.
            volume = (folder / "volumes" / mount["name"]).resolve() / mount.get("subPath", "")
            if not volume.exists():
                volume.mkdir(parents=True)
            self._paths[mount["mountPath"].rstrip("/")] = volume
            self._link_from_parent(Path(mount["mountPath"]), volume, folder / f"{spec['name']}.root")
        has_token = ACCOUNT_MOUNT in self._paths and (self._paths[ACCOUNT_MOUNT] / "token").exists()
        self._address = pod["status"]["podIP"]
        self._ports = {
            str(port["containerPort"])
            for container in pod["spec"].get("initContainers", []) + pod["spec"]["containers"]
            for port in container.get("ports", [])
        }
        env = environment(spec, pod, stores)
        words = [expand(word, env) for word in spec.get("command", []) + spec.get("args", [])]
        self.argv = self.rewrite_all(words if "command" in spec else entry_point(spec["image"]) + words)
        self.cwd = Path(self.rewrite(spec.get("workingDir", "")) or folder)
        self.env = {
            "PATH": f"{Path(sys.executable).parent}:{BUSYBOX.parent}:/usr/local/bin:/usr/bin:/bin",
            "HOME": str(folder),
            "HOSTNAME": pod["metadata"]["name"],
            # Clients look for the account's token at a fixed path, so they get it as a kubeconfig.
            **({"KUBECONFIG": str(folder / "kubeconfig")} if has_token else {}),
            **{name: self.rewrite(value) for name, value in env.items()},
        }

    def _link_from_parent(self, mount: Path, volume: Path, root: Path) -> None:
        """A folder that exists only to hold mounts is rewritten too, to one with links to them."""
        if not mount.parent.exists():
            parent = root / mount.parent.relative_to("/")
            parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                (parent / mount.name).symlink_to(volume)
            self._paths.setdefault(str(mount.parent), parent)

    def rewrite(self, text: str) -> str:
        paths = "|".join(map(re.escape, sorted(self._paths, key=len, reverse=True)))
        text = re.sub(rf"(?<![\w./-])({paths})(?![\w.-])", lambda m: str(self._paths[m[1]]), text)
        return re.sub(
            r"(?<![\d.])(?:127\.0\.0\.1|0\.0\.0\.0):(\d+)",
            lambda m: f"{self._address}:{m[1]}" if m[1] in self._ports else m[0],
            self._resolve(text),
        )

    def rewrite_all(self, words: list[str]) -> list[str]:
        return [self.rewrite(word) for word in words]
