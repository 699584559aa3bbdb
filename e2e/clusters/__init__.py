"""The clusters that the end-to-end suite runs on, behind one interface."""

import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from e2e.clusters import existing, local, vm
from e2e.clusters.cluster import Cluster

LANES = {"local": local.up, "vm": vm.up, "kind": existing.kind}


@contextmanager
def up(name: str, *, install: bool = True) -> Iterator[Cluster]:
    """A cluster with the chart installed: `local`, `vm`, `kind`, or the path of a kubeconfig.

    The folder that `make cluster` printed names the cluster that it keeps up.
    """
    if (Path(name) / "cluster.json").exists():
        yield Cluster.attach(Path(name))
        return
    if name not in LANES and not Path(name).is_file():
        raise SystemExit(f"{name!r} is neither a kubeconfig file nor one of: {', '.join(LANES)}")
    for ending in signal.SIGTERM, signal.SIGHUP:
        signal.signal(ending, signal.default_int_handler)  # so that they clean up as Ctrl-C does
    with tempfile.TemporaryDirectory(prefix="curfew-") as directory:
        home = Path(directory)
        with LANES[name](home) if name in LANES else existing.up(home, Path(name)) as cluster:
            if install:
                cluster.operator.install()
            yield cluster
