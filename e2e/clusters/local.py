"""The `local` cluster: a real control plane, and a stand-in for the kubelet."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from e2e.clusters import control_plane
from e2e.clusters.cluster import Cluster
from e2e.clusters.standin import Node


@contextmanager
def up(home: Path) -> Iterator[Cluster]:
    with (
        control_plane.up(home, node_grace="20s") as plane,
        Node(home, "local"),
        Cluster("local", home, control_plane=plane).connected() as cluster,
    ):
        yield cluster
