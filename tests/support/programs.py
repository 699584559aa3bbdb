"""Programs from conda-forge, fetched once into the checkout's .cache/."""

import asyncio
import fcntl
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
CACHE = REPO / ".cache"


@contextmanager
def cache_lock(name: str) -> Iterator[None]:
    """Lets one process at a time build the cache entry `name`."""
    CACHE.mkdir(exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def fetch(*specs: str) -> Path:
    """The bin/ folder of an environment with these packages, as in `fetch("nodejs=22")`."""
    digest = hashlib.sha256(" ".join(specs).encode()).hexdigest()[:8]
    prefix = CACHE / "programs" / f"{specs[0].partition('=')[0]}-{digest}"
    with cache_lock(prefix.name):
        if not (prefix / "complete").exists():
            asyncio.run(_install(specs, prefix))
            (prefix / "complete").touch()
    return prefix / "bin"


async def _install(specs: tuple[str, ...], prefix: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=CACHE / "rattler" / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=CACHE / "rattler" / "packages", show_progress=False)


def kubernetes() -> Path:
    """The folder with etcd, the control plane's programs, kubelet, kubectl and helm."""
    return fetch("kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "kubernetes-helm", "etcd")
